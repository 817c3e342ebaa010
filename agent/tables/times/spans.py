"""Stretches of time as users type them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.tables.times.stamps import NO_TIME, to_utc
from offnorm.agent.times import parse_time
from offnorm.models.rows import Flags, Ints


@dataclass(frozen=True)
class Span:
    """From `start` until just before `end`. None is open."""

    start: int | None = None
    end: int | None = None

    @classmethod
    def between(cls, start: str | None, end: str | None, zone: str | None) -> Self:
        """Times that name no zone are in `zone`, as they are in the file."""
        first, last = (_moment(text.strip(), zone) if text else None for text in (start, end))
        if first is not None and last is not None and first >= last:
            raise InputError(f"{end!r} is not later than {start!r}")
        return cls(first, last)

    @classmethod
    def parse(cls, text: str, zone: str | None) -> Self:
        ends = text.split("/")
        if len(ends) != 2 or not any(ends):
            raise InputError(f"{text!r} is not START/END, such as 2026-03-01T06:00/2026-03-02")
        return cls.between(ends[0], ends[1], zone)

    def overlaps(self, start: int, end: int) -> bool:
        """Whether it shares any time with that from `start` until just before `end`."""
        return (self.start is None or self.start < end) and (self.end is None or start < self.end)

    def holds(self, times: Ints | None, count: int) -> Flags:
        inside = np.ones(count, dtype=bool)
        if self == Span():
            return inside
        if times is None:
            raise InputError("it has no times, so no stretch of time can be picked from it")
        if self.start is not None:
            inside &= times >= self.start
        if self.end is not None:
            inside &= times < self.end
        return inside


def _moment(text: str, zone: str | None) -> int:
    moment = parse_time(text)
    if zone and datetime.fromisoformat(text).tzinfo is None:
        moment = int(to_utc(np.array([moment]), zone)[0])
        if moment == NO_TIME:
            raise InputError(f"{text!r} never came in {zone}, where the clocks went forward")
    return moment
