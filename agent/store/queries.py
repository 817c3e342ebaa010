"""Reading the small tables back into records."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, func, or_, select

from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.records import Alarm, Blame, Event, Mark, Origin, Standing, Version
from offnorm.agent.store import schema


def list_alarms(
    connection: Connection,
    unit: str | None = None,
    *,
    since: int | None = None,
    until: int | None = None,
    newest: int | None = None,
) -> list[Alarm]:
    """The alarms that stood at any time from `since` to `until`, oldest first."""
    table = schema.alarms.c
    query = select(schema.alarms).order_by(table.id.desc()).limit(newest)
    if unit is not None:
        query = query.where(table.unit == unit)
    if since is not None:
        query = query.where(or_(table.cleared.is_(None), table.cleared >= since))
    if until is not None:
        query = query.where(table.raised <= until)
    return [_alarm(row) for row in connection.execute(query)][::-1]


def find_alarm(connection: Connection, alarm_id: int) -> Alarm | None:
    row = connection.execute(select(schema.alarms).where(schema.alarms.c.id == alarm_id)).first()
    return None if row is None else _alarm(row)


def _alarm(row: Row[Any]) -> Alarm:
    blame = tuple(Blame(**each) for each in row.blame)
    return Alarm(**{**row._asdict(), "state": AlarmState(row.state), "blame": blame})


def events_after(connection: Connection, event_id: int, most: int) -> list[Event]:
    query = select(schema.events).where(schema.events.c.id > event_id)
    rows = connection.execute(query.order_by(schema.events.c.id).limit(most))
    return [Event(**row._asdict()) for row in rows]


def list_events(
    connection: Connection,
    unit: str | None = None,
    *,
    kind: str = "",
    newest: int | None = None,
) -> list[Event]:
    """The journal, oldest first. `kind` is a kind or its beginning, such as "health."."""
    table = schema.events.c
    query = select(schema.events).where(table.kind.startswith(kind, autoescape=True))
    if unit is not None:
        query = query.where(table.unit == unit)
    rows = connection.execute(query.order_by(table.id.desc()).limit(newest))
    return [Event(**row._asdict()) for row in rows][::-1]


def event_times(connection: Connection, unit: str, kinds: Collection[str]) -> list[int]:
    table = schema.events.c
    of_kind = table.unit == unit, table.kind.in_(kinds), table.time.is_not(None)
    return list(connection.scalars(select(table.time).where(*of_kind)))


def events_of_kinds(
    connection: Connection, unit: str, kinds: Collection[str], newest: int
) -> list[Event]:
    """Oldest first."""
    table = schema.events.c
    query = select(schema.events).where(table.unit == unit, table.kind.in_(kinds))
    rows = connection.execute(query.order_by(table.id.desc()).limit(newest))
    return [Event(**row._asdict()) for row in rows][::-1]


def alarm_events(connection: Connection, alarm: Alarm, newest: int) -> list[Event]:
    """Oldest first. No index names the alarm, so the search ends at the unit's alarm before it."""
    table = schema.events.c
    about = table.data["alarm"]["id"].as_integer()
    of_unit = select(schema.events).where(table.unit == alarm.unit).order_by(table.id.desc())
    earlier = of_unit.where(table.kind.in_(("alarm.raised", "alarm.silenced")), about < alarm.id)
    after = connection.scalar(earlier.with_only_columns(table.id).limit(1)) or 0
    own = of_unit.where(table.id > after, table.kind.startswith("alarm."), about == alarm.id)
    return [Event(**row._asdict()) for row in connection.execute(own.limit(newest))][::-1]


def list_versions(
    connection: Connection, unit: str, standing: Standing | None = None
) -> list[Version]:
    query = select(schema.models).where(schema.models.c.unit == unit)
    if standing is not None:
        query = query.where(schema.models.c.standing == standing)
    return [_version(row) for row in connection.execute(query.order_by(schema.models.c.id))]


def find_version(connection: Connection, model_id: int) -> Version | None:
    row = connection.execute(select(schema.models).where(schema.models.c.id == model_id)).first()
    return None if row is None else _version(row)


def _version(row: Row[Any]) -> Version:
    names = {"tags": tuple(row.tags), "statistics": tuple(row.statistics)}
    kinds = {"origin": Origin(row.origin), "standing": Standing(row.standing)}
    return Version(**{**row._asdict(), **names, **kinds})


def model_file(connection: Connection, model_id: int) -> bytes | None:
    """None once the version has been pruned."""
    table = schema.model_files.c
    content: bytes | None = connection.scalar(
        select(table.content).where(table.model_id == model_id)
    )
    return content


def list_marks(connection: Connection, unit: str) -> list[Mark]:
    """In the order they were made: where two overlap, the later one holds."""
    query = select(schema.marks).where(schema.marks.c.unit == unit).order_by(schema.marks.c.id)
    return [Mark(**row._asdict()) for row in connection.execute(query)]


def read_memos(connection: Connection) -> dict[str, Any]:
    return {row.key: row.value for row in connection.execute(select(schema.memos))}


def last_ids(connection: Connection) -> dict[str, int]:
    """The highest id in each table whose ids the agent gives out."""
    tables = (schema.alarms, schema.events, schema.marks, schema.models)
    return {table.name: connection.scalar(select(func.max(table.c.id))) or 0 for table in tables}
