"""When each value was taken, by whichever of its times can be believed."""

from collections import deque
from typing import NamedTuple

import numpy as np

from offnorm.agent.pipeline.readings import LONG_AGO
from offnorm.agent.times import SECOND
from offnorm.models.rows import Flags, Ints

_STAMP_LAG = 10 * SECOND  # how much older than the message before a new value may claim to be
_STAMP_LEAD = SECOND
_LAGGING, _MESSAGES = 3, 20  # a lag is a habit once it shows in 3 messages of the last 20


class Stamps(NamedTuple):
    times: Ints
    untimed: Ints  # the rows of changes that have only their message's time


class Stamper:
    """Gives each value its source time where believable, else its server time, else publish time.

    Only a good value with its own source time can outrank one that arrives after it. Otherwise a
    tag that recovers under its old timestamp would stay bad until it next changed.
    """

    def __init__(self, items: int) -> None:
        self.astray = np.zeros(items, bool)  # its source's clock is not the server's
        self._latest = np.full(items, LONG_AGO)
        self._source = np.full(items, LONG_AGO)  # of the last good value
        self._doubtful = np.zeros(items, bool)
        self._lags: deque[int] = deque([0] * _MESSAGES, _MESSAGES)

    @property
    def lag(self) -> int:
        """How far behind the message before them new values are usually stamped."""
        return sorted(self._lags)[-_LAGGING]

    def restart(self) -> None:
        """Every item's next value is a first one, which may be of any age."""
        self._latest[:] = self._source[:] = LONG_AGO
        self._doubtful[:] = False

    def stamp(
        self, item: Ints, source: Ints, server: Ints, good: Flags, since: int, published: int
    ) -> Stamps:
        """For values that the server took between `since` and `published`."""
        low, high = since - _STAMP_LAG, published + _STAMP_LEAD
        believed = (source >= low) & (source <= high)
        latest = self._latest[item]
        change = good & (latest != LONG_AGO)
        times, untimed = source, item[:0]
        if not believed.all():
            served = (server >= low) & (server <= high)
            times = np.where(believed, source, np.where(served, server, published))
            untimed = np.flatnonzero(change & ~believed & ~served)
        # One stamp out of order is a late value. If the next goes on from it, a clock was set back.
        set_back = (source < latest) & (source > self._source[item])
        self._judge_clocks(item[good], source[good], believed[good], high)
        times = self._order(item, times, ~(believed & good) | set_back)
        moved_on = change & (times > latest)  # waiting is of no use for a clock that is stuck
        self._lags.append(since - int(times.min(where=moved_on, initial=since)))
        np.maximum.at(self._latest, item, times)
        return Stamps(times, untimed)

    def doubt_all(self) -> None:
        """After the clock slipped back a little, each tag's next value wins whatever its stamp."""
        self._doubtful[:] = True

    def _judge_clocks(self, item: Ints, source: Ints, believed: Flags, high: int) -> None:
        """An old source time may be a constant tag's. One that moves on is a wrong clock's."""
        before = self._source[item]
        self._source[item] = source
        if not believed.all():
            moved = (source != self._source[item]) | ((source != before) & (before != LONG_AGO))
            self.astray[item[(source > high) | (moved & (source != LONG_AGO))]] = True
        if self.astray.any():
            self.astray[item[believed]] = False

    def _order(self, item: Ints, times: Ints, doubtful: Flags) -> Ints:
        """An item's values from a doubtful one on keep the order in which they arrived."""
        self._doubtful[item[doubtful]] = True
        rows = np.flatnonzero(self._doubtful[item])
        if not len(rows):
            return times
        items, ordered = item[rows].tolist(), []
        latest = dict(zip(items, self._latest[items].tolist(), strict=True))
        for each, time in zip(items, times[rows].tolist(), strict=True):
            if time > latest[each]:
                latest[each] = time
            ordered.append(latest[each])
        self._doubtful[items] = doubtful[rows]
        times = times.copy()
        times[rows] = ordered
        return times
