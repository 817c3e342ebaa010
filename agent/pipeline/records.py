"""What the agent remembers. The pipeline and the trainer make these; the store keeps them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.samples import Qualities, Quality
from offnorm.models.rows import Control, Flags, Floats, Ints, Rows


@dataclass(frozen=True)
class Layout:
    """Where a unit's samples came from. Samples of unlike layouts are never pooled."""

    unit: str
    period: int
    tags: tuple[str, ...]
    nodes: tuple[str, ...]
    controls: tuple[tuple[Control, str], ...] = ()


@dataclass(frozen=True)
class Segment:
    """Samples of one layout with rising times, from the first at `start` to the last at `end`."""

    id: int
    layout: Layout
    start: int
    end: int


@dataclass(frozen=True)
class Judgement:
    """What one model made of n samples.

    index, alarm, reason: (n,), as in `models.model.Scores`.
    mode, top_tag:        (n,) the mode's id and the position in the model's tags; -1 for none.
    statistics, limits:   (n, the model's statistics)
    changed:              (n,). It is not stored, since the journal has every change.
    """

    model_id: int
    index: Floats
    alarm: Flags
    reason: NDArray[np.integer[Any]]
    mode: NDArray[np.integer[Any]]
    top_tag: NDArray[np.integer[Any]]
    statistics: Floats
    limits: Floats
    changed: Flags | None = None


@dataclass(frozen=True)
class Block:
    """Consecutive samples of one unit as they are stored, with their scores if it had a model.

    past: they come from the server's history, from before the unit first subscribed.
    """

    layout: Layout
    rows: Rows
    quality: Qualities
    judgement: Judgement | None = None
    past: bool = False

    def __getitem__(self, which: slice) -> "Block":
        """Some of the samples, without their scores."""
        return Block(self.layout, self.rows[which], self.quality[which])

    @property
    def times(self) -> Ints:
        assert self.rows.times is not None
        return self.rows.times

    @property
    def usable(self) -> Rows:
        """The rows as a model sees them: a tag out of service keeps its value only in `rows`."""
        if not self.quality.any():
            return self.rows
        values = np.where(self.quality == Quality.GOOD, self.rows.values, np.nan)
        return Rows(self.rows.tags, values, self.rows.times, self.rows.controls)


@dataclass(frozen=True)
class Event:
    """One line of the journal, which is only ever added to.

    kind: "alarm.raised", "health.cleared", "model.promoted", "action.shelve" and so on.
    unit: the unit that it concerns, if it concerns one.
    time: plant time, where the event has one. `recorded` is the wall clock.
    id:   rises with every event and is never used twice. The store sets it, and `recorded`.
    """

    kind: str
    message: str
    unit: str | None = None
    time: int | None = None
    who: str | None = None
    data: Mapping[str, Any] = field(default_factory=dict)
    id: int = 0
    recorded: int = 0


@dataclass(frozen=True)
class Blame:
    """One tag's part in an alarm, in the tag's own units. None is not known."""

    tag: str
    share: float
    actual: float | None
    expected: float | None
    spread: float | None
    units: str = ""


@dataclass(frozen=True)
class Alarm:
    """One spell of a unit outside normal. Times are plant time."""

    id: int
    unit: str
    raised: int
    onset: int
    state: AlarmState
    peak: float
    blame: tuple[Blame, ...]
    model_id: int
    batch: str | None = None
    cleared: int | None = None
    acknowledged_by: str | None = None
    verdict: Literal["fault", "normal"] | None = None
    fault: str | None = None

    @property
    def top_tags(self) -> list[str]:
        return [blame.tag for blame in self.blame]


@dataclass(frozen=True)
class Settled:
    """A tag's change that began as an alarm, and lasted from `start` to `end` in plant time.

    offset: how much higher the tag read; 0 if it was noisier instead.
    again:  an alarm on this tag had settled before.
    taken_off: the first sample that was scored with the offset taken off.
    """

    tag: str
    start: int
    end: int | None
    offset: float
    again: bool
    taken_off: int = 0


class Standing(StrEnum):
    """Where a model version stands. A unit has at most one that is active."""

    NEW = "new"
    ACTIVE = "active"
    WAITING = "waiting"
    REJECTED = "rejected"
    RETIRED = "retired"


class Origin(StrEnum):
    """How a model version came to be."""

    SUPPLIED = "supplied"
    IMPORTED = "imported"
    SETTINGS = "settings"
    LEARNED = "learned"
    RETRAINED = "retrained"
    TAUGHT = "taught"
    REBUILT = "rebuilt"
    RELEARNED = "relearned"
    REBASELINED = "rebaselined"
    ACCEPTED = "accepted"
    MODE_RETIRED = "mode retired"


@dataclass(frozen=True)
class Version:
    """One model of one unit, without its file.

    note:       why it stands where it does, in plain words.
    tags, statistics: the names that stored scores refer to by position.
    details:    what the trainer and the gate found, as JSON.
    """

    id: int
    unit: str
    created: int
    origin: Origin
    standing: Standing
    tags: tuple[str, ...]
    statistics: tuple[str, ...]
    approved_by: str | None = None
    note: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelFile:
    """The file of a version. None deletes it; the version stays, since scores name it."""

    model_id: int
    content: bytes | None


@dataclass(frozen=True)
class Mark:
    """A person's word on a period of plant time, both ends included."""

    id: int
    unit: str
    start: int
    end: int
    kind: Literal["normal", "fault", "bad"]
    who: str
    name: str | None = None


@dataclass(frozen=True)
class Memo:
    """A small JSON value that must outlive a restart. None forgets it."""

    key: str
    value: Any


class LazyMemo(Memo):
    """One that is put so often that it waits, as samples do, for the next commit."""


Record = Block | Event | Alarm | Version | ModelFile | Mark | Memo
Emit = Callable[[Record], None]
