"""What the server is to show, frame by frame: from a running plant, or from a recording."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from offnorm.sim.errors import SimError
from offnorm.sim.plant import Floats, Plant, Tag, Tripped
from offnorm.sim.recording import Recording

TICK = 1
"""The smallest step of the clock, in microseconds."""
LONG_GAP = 10
"""Values hold over a gap of up to this many periods. In a longer one they are Bad."""

_LAST_TIME = int(np.datetime64("9000", "us").astype(np.int64))  # hours away, at top speed

# OPC UA status codes.
BAD = 0x80000000
OUT_OF_SERVICE = 0x808D0000
NO_DATA = 0x809B0000


@dataclass(frozen=True)
class Frame:
    """What changes at one moment.

    values: (tags,), or None if they hold. A NaN value or a None label has the status `bad`.
    leap:   the clock does not run from here to the next frame, but jumps.
    """

    time: int
    values: Floats | None
    labels: Mapping[str, str | None] = field(default_factory=dict)
    bad: int = BAD
    leap: bool = False


class Feed(Protocol):
    name: str
    tags: tuple[Tag, ...]
    labels: tuple[str, ...]
    batch_label: str | None
    period: int
    plant: Plant | None
    ending: str  # why the frames have ended early, if they have

    @property
    def due(self) -> int | None:
        """The time of the next frame, or None after the last."""

    def take(self) -> Frame: ...


def blank(feed: Feed, time: int, bad: int, leap: bool = False) -> Frame:
    """Every tag Bad, and no batch running."""
    labels = {name: "" if name == feed.batch_label else None for name in feed.labels}
    return Frame(time, np.full(len(feed.tags), np.nan), labels, bad, leap)


class PlantFeed:
    """Steps the plant only when a row is due, so that a command acts on the very next row."""

    def __init__(self, name: str, plant: Plant, start: int) -> None:
        self.name = name
        self.plant: Plant | None = plant
        self.tags = plant.tags + plant.extra_tags
        self.labels = plant.controls
        self.batch_label = "batch" if "batch" in plant.controls else None
        self.period = plant.period
        self.due: int | None = start - start % plant.period
        self.ending = ""
        self._step = plant.step

    def take(self) -> Frame:
        assert self.due is not None
        time = self.due
        try:
            if time > _LAST_TIME:
                raise Tripped("its clock has reached the year 9000, and OPC UA's ends soon after")
            row = self._step()
        except Tripped as trip:
            self.due, self.ending = None, f"the plant has tripped: {trip}"
            return blank(self, time, OUT_OF_SERVICE)
        self.due = time + self.period
        return Frame(time, row.values, row.labels)


class RecordingFeed:
    """A recording's rows at their own times, and between them only what the gaps call for.

    A client samples a row at the first point of its grid at or after the row's time. That is less
    than a period later, so whatever ends a row is stamped a whole period after it.
    """

    def __init__(
        self, name: str, recording: Recording, batch_label: str | None, period: int | None = None
    ) -> None:
        """`period` is by default the median time from row to row."""
        steps = np.diff(recording.times)
        if (steps < 0).any():
            row = int(np.argmax(steps < 0)) + 2
            raise SimError(f"{name}: time goes back at data row {row}; sort the file by time")
        if not (steps > 0).any():
            raise SimError(f"{name}: a replay needs at least two rows at different times")
        self.name = name
        self.plant: Plant | None = None
        self.tags = recording.tags
        self.labels = tuple(recording.labels)
        self.batch_label = batch_label
        self.period = period or int(np.quantile(steps[steps > 0], 0.5, method="lower"))
        self.length = int(recording.times[-1] - recording.times[0]) + self.period
        self.ending = ""
        self._frames = self._replay(recording)
        self._next = next(self._frames, None)

    @property
    def due(self) -> int | None:
        return None if self._next is None else self._next.time

    def take(self) -> Frame:
        assert self._next is not None
        frame, self._next = self._next, next(self._frames, None)
        return frame

    def _replay(self, recording: Recording) -> Iterator[Frame]:
        previous: Frame | None = None
        for i, time in enumerate(recording.times):
            labels = {
                name: texts[i] if texts[i] or name == self.batch_label else None
                for name, texts in recording.labels.items()
            }
            frame = Frame(int(time), recording.values[i], labels)
            if previous is not None:
                yield from self._between(previous, frame)
            yield (previous := frame)
        yield blank(self, int(recording.times[-1]) + self.period, OUT_OF_SERVICE)

    def _between(self, row: Frame, following: Frame) -> Iterator[Frame]:
        gap, batch = following.time - row.time, self.batch_label or ""
        new_batch = row.labels.get(batch) != following.labels.get(batch)
        long_gap = gap > LONG_GAP * self.period
        if long_gap or (new_batch and gap >= 2 * self.period):
            frame = blank(self, row.time + self.period, NO_DATA, leap=long_gap)
            # A hole in the middle of a batch does not end the batch.
            yield frame if new_batch else Frame(frame.time, frame.values, {}, NO_DATA, long_gap)
        elif new_batch and gap:
            yield Frame(following.time - TICK, None, {batch: ""})
