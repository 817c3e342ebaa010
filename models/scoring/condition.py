"""What the judge of the alarm carries from one row to the next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offnorm.models.rows import Floats
from offnorm.models.scoring.holds import Hold
from offnorm.models.scoring.worsening import Known


class Standing(NamedTuple):
    """What is known of an alarm while it stands.

    onset:        the slot at which its cause began.
    announced:    the slot of its last announcement, and `news` the rows in a row that are news.
    fired:        the last slot at which a contrast was above its limit.
    steady_since: the slot at which it last grew, to `size` standard deviations. It moves on while
                  the alarm cannot be seen, since that is no sign of being steady.
    is_fault:     a person has called it a fault, so it never settles.
    """

    known: Known
    onset: int
    announced: int
    fired: int
    steady_since: int
    holds: tuple[Hold, ...] = ()
    news: int = 0
    size: float = 0.0
    is_fault: bool = False


class Condition(NamedTuple):
    """streak: rows in a row that speak for raising the alarm, or for clearing it.
    blamed:   the first and the latest tags to have led it, as places in the model's tags.
    age:      the rows since the CUSUM left zero.
    before:   the tags' values before the latest fault that a contrast saw.
    calm:     the rows since an alarm last stood.
    returning: the contrasts' present values are those of a tag that is going back.
    parked:   the alarm that a stop ended, until it is known whether its cause outlasted the stop.
    """

    standing: Standing | None = None
    streak: int = 0
    blamed: tuple[int, ...] = ()
    cusum: float = 0.0
    age: int = 0
    before: Floats | None = None
    calm: int = 10**9
    returning: bool = False
    parked: Standing | None = None

    @property
    def open(self) -> bool:
        return self.standing is not None

    def opened(self, tags: int, slot: int) -> "Condition":
        standing = Standing(Known(1.0, np.zeros(tags), ()), slot + 1 - self.age, slot, slot, slot)
        if (parked := self.parked) is not None:
            standing = standing._replace(holds=parked.holds, is_fault=parked.is_fault)
        return self._replace(standing=standing, streak=0, parked=None)

    def stopped(self) -> "Condition":
        """After a stop, no contrast could tell that a held tag is still away."""
        last = self.standing or self.parked
        if last is None or not (last.holds or last.is_fault):
            return Condition()
        away = tuple(each for each in last.holds if each.ratio > 1)
        return Condition(calm=0, parked=last._replace(holds=away))

    def mapped(self, change: Callable[[Standing], Standing]) -> "Condition":
        """With a change to the alarm, whether it stands or is parked."""
        standing, parked = (each and change(each) for each in (self.standing, self.parked))
        return self._replace(standing=standing, parked=parked)

    def unseen_for(self, rows: int) -> "Condition":
        if (standing := self.standing) is None:
            return self
        return self._replace(standing=standing._replace(steady_since=standing.steady_since + rows))
