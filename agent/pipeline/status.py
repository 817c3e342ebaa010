"""How things stand, in the one form that the command line, the API and every output show."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, computed_field

from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Alarm, Blame, Event
from offnorm.agent.times import format_time, from_datetime, to_datetime

_MOST_CHANGES = 3


class UnitState(StrEnum):
    """One word for a unit. Only NORMAL says that it is fully watched and well."""

    ALARM = "alarm"
    NO_DATA = "no_data"
    NOT_SCORED = "not_scored"
    LEARNING = "learning"
    SHELVED = "shelved"
    OUT_OF_SERVICE = "out_of_service"
    DEGRADED = "degraded"
    CHANGED = "changed"
    IDLE = "idle"
    NORMAL = "normal"


class AlarmView(BaseModel):
    id: int
    unit: str
    raised: datetime
    cleared: datetime | None
    onset: datetime
    state: AlarmState
    peak: float
    top_tags: list[str]
    blame: list[Blame]
    message: str
    model: int
    batch: str | None
    acknowledged_by: str | None
    verdict: Literal["fault", "normal"] | None
    fault: str | None

    @classmethod
    def of(cls, alarm: Alarm) -> Self:
        times = {"raised": alarm.raised, "cleared": alarm.cleared, "onset": alarm.onset}
        return cls.model_validate(
            vars(alarm)
            | {key: moment(time) for key, time in times.items()}
            | {"top_tags": alarm.top_tags, "message": sentence(alarm), "model": alarm.model_id}
        )


class ChangeView(BaseModel):
    """One tag that runs differently from what a person last approved, by `size` in its own units.

    what: its level, its level given the other tags, or its mean step from sample to sample.
    """

    tag: str
    since: datetime
    what: Literal["level", "relation", "noise"]
    size: float
    units: str
    was_an_alarm: bool

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        size = f"{float(f'{abs(self.size):.3g}'):g}" + (f" {self.units}" if self.units else "")
        if self.what == "noise":
            return f"{self.tag} is noisier, by {size} from sample to sample"
        beside = "the other tags imply" if self.what == "relation" else "it was"
        return f"{self.tag} is {size} {'lower' if self.size < 0 else 'higher'} than {beside}"


class EventView(BaseModel):
    id: int
    kind: str
    unit: str | None
    time: datetime | None
    recorded: datetime
    who: str | None
    message: str
    data: dict[str, Any]

    @classmethod
    def of(cls, event: Event) -> Self:
        times = {"time": moment(event.time), "recorded": moment(event.recorded)}
        return cls.model_validate(vars(event) | times)


class Statistic(BaseModel):
    value: float | None
    limit: float | None


class Learning(BaseModel):
    """How far a unit with no model has got."""

    have: int
    need: int
    what: Literal["samples", "batches"]
    note: str = ""

    @property
    def words(self) -> str:
        progress = f"{self.have:,} of {self.need:,} {self.what} collected"
        return f"{progress}; {self.note}" if self.note else progress


class UnitStatus(BaseModel):
    """The scores are those of the latest sample, and None whenever the unit is not scored."""

    name: str
    source: str
    kind: Literal["continuous", "batch"]
    state: UnitState
    detail: str
    time: datetime | None = None
    index: float | None = None
    statistics: dict[str, Statistic] = {}
    mode: int | None = None
    batch: str | None = None
    step: str | None = None
    top_tags: list[str] = []
    alarm_state: AlarmState = AlarmState.NORMAL
    alarm: AlarmView | None = None
    changes: list[ChangeView] = []
    silenced_until: datetime | None = None
    tags_out_of_service: dict[str, datetime] = {}
    model: int | None = None
    provisional: bool = False
    learning: Learning | None = None
    problems: list[Problem] = []


class SourceStatus(BaseModel):
    name: str
    url: str
    delivering: bool
    problems: list[Problem] = []


class AgentStatus(BaseModel):
    running: bool
    time: datetime
    units: list[UnitStatus]
    sources: list[SourceStatus]
    problems: list[Problem] = []


def moment(time: int | None) -> datetime | None:
    return None if time is None else to_datetime(time)


def sentence(alarm: Alarm) -> str:
    """What, since when, which tags and by how much."""
    batch = f"batch {alarm.batch} " if alarm.batch else ""
    tags = "; ".join(_deviation(blame) for blame in alarm.blame)
    # Only an overrun blames no tag.
    cause = tags or "it is taking far longer than any batch that was learned"
    return f"{batch}outside normal since {format_time(alarm.onset)}: {cause}"


def change_sentence(changes: Sequence[ChangeView]) -> str:
    since = format_time(from_datetime(min(each.since for each in changes)))
    more = f"; and {len(changes) - _MOST_CHANGES} more" if len(changes) > _MOST_CHANGES else ""
    return f"changed since {since}: {'; '.join(c.message for c in changes[:_MOST_CHANGES])}{more}"


def _deviation(blame: Blame) -> str:
    if blame.actual is None or blame.expected is None or blame.spread is None:
        return blame.tag
    band = 3 * blame.spread
    # As many decimals as the band needs: 298.02 ± 0.03 must not read as 298 ± 0.
    decimals = min(max(1 - int(f"{band:e}".partition("e")[2]), 0), 9) if band else 3
    actual, expected, width = (f"{x:.{decimals}f}" for x in (blame.actual, blame.expected, band))
    units = f" {blame.units}" if blame.units else ""
    if abs(blame.actual - blame.expected) <= band:
        return (
            f"{blame.tag} is {actual}{units}, within its usual {expected} ± {width} but out of step"
        )
    return f"{blame.tag} is {actual}{units}, expected {expected} ± {width}"
