"""A tag that changes while the controller runs. Without it, a gateway's good values are stale."""

import numpy as np

from offnorm.agent.pipeline.readings import LONG_AGO, Readings
from offnorm.models.rows import UNKNOWN, Flags, Ints


class Heartbeat:
    def __init__(self, item: int, timeout: int) -> None:
        self.item = item
        self.timeout = timeout
        self._label = UNKNOWN
        self._beats = [LONG_AGO]

    def add(self, readings: Readings) -> None:
        """A first value is no beat: a stopped controller has one too."""
        for row in np.flatnonzero(readings.item == self.item).tolist():
            label = readings.label(row)
            if label != UNKNOWN:
                if self._label not in (label, UNKNOWN):
                    self._beats.append(max(int(readings.time[row]), self._beats[-1]))
                self._label = label

    def alive(self, times: Ints) -> Flags:
        beats = np.array(self._beats)
        alive: Flags = times - beats[np.searchsorted(beats, times, "right") - 1] <= self.timeout
        return alive

    def forget(self, before: int) -> None:
        """No time earlier than `before` will be asked about."""
        del self._beats[1 : max(1, int(np.searchsorted(self._beats, before, "right")) - 1)]

    def restart(self) -> None:
        """The clock has jumped, so the beats so far say nothing."""
        self._label, self._beats = UNKNOWN, [LONG_AGO]
