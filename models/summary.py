"""What training found, for the person who asked for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Why(StrEnum):
    """Why training did not learn some rows."""

    NOT_RUNNING = "the unit was not running"
    CONTROL_UNKNOWN = "a control tag was unknown"
    START_NOT_SEEN = "the start of the batch or step was not seen"
    MOSTLY_MISSING = "most tags were missing"
    STOOD_STILL = "the plant stood still"
    STOP = "a stop"
    TRANSITION = "a start-up, a shutdown or a change of mode"
    UPSET = "an upset"
    ABNORMAL_BATCH = "an abnormal batch"
    UNLIKE_BATCHES = "unlike the other batches"
    TOO_LITTLE = "too little history of a mode so far"


@dataclass(frozen=True)
class SetAside:
    """Rows that were not learned from, and why.

    `history` counts the histories given to `fit`; `first` and `last` count that history's rows
    from 0, and are both included. `start` and `end` are their times, if they have any.
    """

    why: str
    history: int
    first: int
    last: int
    start: int | None
    end: int | None

    @property
    def rows(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True)
class Recurrence:
    """Something that was learned as normal because it came `count` times, or is the newest.

    `times` has the start and the end of the first few, if the rows have times.
    """

    what: str
    count: int
    times: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Forecast:
    """How a model of the earlier part of the history did on the rest, with nothing set aside.

    rows:     those that it scored, in so many `batches`.
    in_alarm: those among them that were in alarm.
    """

    rows: int
    batches: int
    alarms: int
    in_alarm: int


@dataclass(frozen=True)
class Summary:
    """What a model was learned from, and what to expect of it.

    rows, batches: how many were learned from.
    false_rate:   the share of held-out rows whose index was above 1.
    notes:        sentences about odd tags, gaps and the length of the history.
    sensitivity:  for each watched tag, the smallest lasting bias that is caught in every mode, in
                  the tag's own units; infinite if there is none.
    long_enough:  whether more history would change little.
    recurring:    the stops, states, bursts, modes and campaigns that count as normal.
    forecast:     None unless the model was run forward through its history.
    """

    rows: int
    batches: int
    false_rate: float
    set_aside: tuple[SetAside, ...]
    notes: tuple[str, ...]
    sensitivity: Mapping[str, float]
    long_enough: bool
    recurring: tuple[Recurrence, ...] = ()
    forecast: Forecast | None = None
