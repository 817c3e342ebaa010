"""Which known faults were caught. Only an announcement inside a fault counts."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum

import numpy as np
from pydantic import BaseModel

from offnorm.agent.tables.faults import KnownFault
from offnorm.agent.times import SECOND, to_datetime
from offnorm.models.rows import Flags, Ints


class Outcome(StrEnum):
    CAUGHT = "caught"
    HIDDEN = "missed: an alarm stood already"
    MISSED = "missed"
    NOT_WATCHED = "missed: not watched"


class Catch(BaseModel):
    """The delay and the tags are those of the first announcement."""

    name: str
    start: datetime
    end: datetime
    caught: bool = False
    outcome: Outcome = Outcome.NOT_WATCHED
    delay_seconds: float | None = None
    tags: list[str] = []


class Catches:
    """Follows the scores a block at a time."""

    def __init__(self, faults: Sequence[KnownFault]) -> None:
        self._starts, self._ends = np.reshape([(f.start, f.end) for f in faults], (-1, 2)).T
        self.found = [
            Catch(name=each.name, start=to_datetime(each.start), end=to_datetime(each.end))
            for each in faults
        ]

    def add(
        self, times: Ints, scored: Flags, alarm: Flags, announced: Mapping[int, Sequence[str]]
    ) -> None:
        """`announced` has the tags that each announcement named, by its time."""
        for k in np.flatnonzero((self._starts <= times.max()) & (self._ends > times.min())):
            catch, start, end = self.found[k], int(self._starts[k]), int(self._ends[k])
            if catch.caught:
                continue
            inside = (times >= start) & (times < end)
            if within := [time for time in announced if start <= time < end]:
                catch.caught, catch.outcome = True, Outcome.CAUGHT
                catch.delay_seconds = (min(within) - start) / SECOND
                catch.tags = list(announced[min(within)])
            elif (alarm & inside).any():
                catch.outcome = Outcome.HIDDEN
            elif (scored & inside).any() and catch.outcome is Outcome.NOT_WATCHED:
                catch.outcome = Outcome.MISSED
