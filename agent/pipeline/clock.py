"""Plant time: a source's clock, read from the publish times of its messages.

The clock is compared with our own monotonic one. A simulator's clock races ahead of ours all the
time, so a long stride alone is no jump. It is one when the clock had been keeping real time.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from offnorm.agent.times import SECOND
from offnorm.models.rows import Ints

JITTER = 2 * SECOND  # a smaller step is no jump
STOPPED_AFTER = 5 * SECOND
_FIRST_WINDOW, _PACE_WINDOW = 700_000, 3 * SECOND  # over which its pace is judged
_DRIFT = 1000  # the two clocks may drift apart by one part in this many


@dataclass(frozen=True)
class Tick:
    """One move of plant time.

    step: "on" as real time explains; "race" faster, as this clock does; "jump" faster, as it does
          not; "lost" to a time that has no link with the one before.
    real: how much of the move real time explains.
    """

    before: int
    now: int
    step: Literal["on", "race", "jump", "lost"]
    real: int = 0


class PlantClock:
    """`received` is always our monotonic clock, in microseconds."""

    def __init__(self) -> None:
        self.now: int | None = None
        self.real_time = False  # it keeps our pace, as a simulator's need not
        self.stuck_at: int | None = None  # it stands while values flow, so we count on from there
        self._published = 0
        self._received = 0
        self._moved = 0  # when the publish time last changed
        self._busy = 0  # messages with values since then
        self._lead = 0  # plant time less ours, in the least delayed message
        self._anchor = (0, 0)
        self._kept_pace = False
        self._window = _FIRST_WINDOW

    @property
    def stopped(self) -> bool:
        return self.stuck_at is None and self._received - self._moved > STOPPED_AFTER

    def tick(self, published: int, received: int, has_values: bool) -> Tick:
        before, elapsed = self.now, received - self._received
        self._received = received
        if published != self._published or before is None:
            self._published, self._moved, self._busy = published, received, 0
            self.stuck_at = None
        elif self.stuck_at is None:
            self._busy += has_values
            if self.stopped and self._busy >= 3:
                self.stuck_at, before = published, None
        now = published if self.stuck_at is None else published + received - self._moved

        if before is None or now < before - JITTER:
            self.now, self._lead, self._anchor = now, now - received, (now, received)
            return Tick(now, now, "lost")

        self.now = max(now, before)
        excess = now - received - self._lead
        self._lead = max(now - received, self._lead - elapsed // _DRIFT)
        step: Literal["on", "race", "jump"] = "on"
        if excess > JITTER:
            step = "jump" if self.real_time else "race"
        self._judge_pace(now, received)
        return Tick(before, self.now, step, now - before - excess)

    def _judge_pace(self, now: int, received: int) -> None:
        moved, elapsed = now - self._anchor[0], received - self._anchor[1]
        if elapsed >= self._window:
            kept_pace = abs(moved - elapsed) <= elapsed // 3
            # One odd window is a jump or a stall; two in a row are the clock's own way.
            self.real_time = kept_pace or (self.real_time and self._kept_pace)
            self._kept_pace, self._window = kept_pace, _PACE_WINDOW
            self._anchor = (now, received)


def silences(times: Ints, start: int, end: int, longer_than: int) -> list[tuple[int, int]]:
    """The stretches between `start` and `end` in which nothing is stamped."""
    edges = np.concatenate([[start], np.sort(times[(times > start) & (times < end)]), [end]])
    wide = np.flatnonzero(np.diff(edges) > longer_than)
    return list(zip(edges[wide].tolist(), edges[wide + 1].tolist(), strict=True))
