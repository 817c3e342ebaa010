"""How the agent left things, for when it is not there to ask."""

from sqlalchemy import Connection

from offnorm.agent.config.plant import Config
from offnorm.agent.pipeline import checkpoint
from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.annunciator import memo_key
from offnorm.agent.pipeline.changes import views_of
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Standing
from offnorm.agent.pipeline.status import (
    AgentStatus,
    AlarmView,
    SourceStatus,
    UnitState,
    UnitStatus,
    moment,
)
from offnorm.agent.store import queries
from offnorm.agent.store.blocks import last_segment
from offnorm.agent.store.database import Database
from offnorm.agent.times import to_datetime


def last_status(config: Config, database: Database, why: str, now: int) -> AgentStatus:
    """Nothing is watched, so no unit is normal and none has an index."""
    units = [
        UnitStatus(
            name=name,
            source=unit.source,
            kind="batch" if unit.batch_tag else "continuous",
            state=UnitState.NO_DATA,
            detail=why,
        )
        for name, unit in config.units.items()
    ]
    if database.is_ready():
        with database.read() as connection:
            _fill_in(connection, units)
    return AgentStatus(
        running=False,
        time=to_datetime(now),
        units=units,
        sources=[
            SourceStatus(name=name, url=source.url, delivering=False)
            for name, source in config.sources.items()
        ],
        problems=[Problem("agent_down", f"{why}, so nothing is being watched")],
    )


def _fill_in(connection: Connection, units: list[UnitStatus]) -> None:
    memos = queries.read_memos(connection)
    for unit in units:
        if segment := last_segment(connection, unit.name):
            unit.time = moment(segment.end)
        for version in queries.list_versions(connection, unit.name, Standing.ACTIVE):
            unit.model = version.id
        if saved := memos.get(checkpoint.memo_key(unit.name)):
            kept = checkpoint.Checkpoint.of(saved)
            changes, tags = kept.following.changes, kept.following.tags
            unit.changes = views_of(changes, tags, kept.period, kept.units)
        if memo := memos.get(memo_key(unit.name)):
            unit.alarm_state, unit.silenced_until = AlarmState(memo["state"]), moment(memo["until"])
            if memo["alarm"] and (alarm := queries.find_alarm(connection, memo["alarm"])):
                unit.alarm = AlarmView.of(alarm)
