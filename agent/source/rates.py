"""How often a server reports each item: as it revised our request, and as it turns out."""

import time
from collections.abc import Sequence

import numpy as np

from offnorm.agent.times import SECOND
from offnorm.models.rows import Flags, Ints

# A message costs as much as a thousand values, so we ask for few and large. A quiet source needs
# keep-alives to close its samples, and some servers send one only every other interval.
_BUSY_INTERVAL, _QUIET_INTERVAL = 500_000, 400_000
_SHORTEST_INTERVAL = 25_000


class Rates:
    """`periods` has, for each item, that of the fastest unit that uses it."""

    def __init__(self, periods: Sequence[int]) -> None:
        self.publishing = 0  # the longest time between two messages of a subscription
        self.sampling = np.zeros(len(periods), np.int64)
        self.queue = np.ones(len(periods), np.int64)
        # A message tells of one value only: the item has no queue, or its values have no times.
        self.by_message = np.zeros(len(periods), bool)
        self._periods = np.array(periods)
        self._usual = _BUSY_INTERVAL if min(periods) < _BUSY_INTERVAL else _QUIET_INTERVAL
        self._nominal = np.zeros(len(periods), bool)
        self._counts = np.zeros(len(periods), np.int64)
        self._began = time.monotonic()
        self._judged = False

    @property
    def effective(self) -> Ints:
        return np.where(self.by_message, self.sampling.clip(self.publishing), self.sampling)

    @property
    def slow(self) -> Flags:
        """The items whose samples repeat."""
        return (self.effective > self._periods) & (self._judged | ~self._nominal)

    @property
    def wanted_interval(self) -> int:
        """The publishing interval to ask for."""
        shortest = self._periods.min(where=self.by_message, initial=2 * self._usual)
        return max(int(shortest) // 2, _SHORTEST_INTERVAL)

    def revise(self, item: int, sampling: int, queue: int) -> None:
        self.sampling[item], self.queue[item] = sampling, max(queue, 1)
        self.by_message[item] = queue <= 1
        # Some servers name the publishing interval here, and report every change all the same.
        self._nominal[item] = sampling == self.publishing > self._periods[item]

    def count(self, items: Ints) -> None:
        if self._nominal.any():
            self._counts += np.bincount(items, minlength=len(self._counts))

    def judge(self) -> None:
        """An item with more values than its sampling interval allows is reported on change."""
        elapsed = (time.monotonic() - self._began) * SECOND
        if ((self._counts - 3) * self.sampling > elapsed)[self._nominal].any():
            self.sampling[self._nominal] = 0
            self._nominal[:] = False
        self._judged = True
