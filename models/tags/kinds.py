"""Turns what tags read into what monitors can watch, live and from files alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.settings import Kind

LARGEST_VALUE = 1e30
"""Anything larger is an instrument's code for "no value", and counts as missing."""
USUAL_CODES = (
    *(sign * code for sign in (-1, 1) for code in (999, 999.9, 999.99, 999.25, 9999, 9999.9)),
    *(sign * code for sign in (-1, 1) for code in (9999.99, 99999, 999999, 9999999, 32767)),
    *(-32768, 65535, 2**31 - 1, -(2**31), 2**32 - 1, -99, -99.9, -99.99),
)
"""What instruments and historians write for "no value"."""
_FLOAT32_ROUNDING = 1e-7
_RESET_SHARE = 0.5
"""A counter that loses more than this share of its reading has been reset."""


@dataclass(frozen=True, eq=False)
class Kinds:
    """Each tag's kind, and what is needed to prepare it. Arrays are (tags,) unless said.

    low, high: outside these, a value that is one of the `codes` (k,) is missing.
    own_codes: (tags, k), values that a person has said are missing wherever they lie; NaN is none.
    centre:    the direction that an angle is kept within half a `turn` of. Other tags have no turn.
    nowcast:   (analysers, tags), how each analyser would move with the other tags between updates.
    """

    kinds: tuple[str, ...]
    low: Floats
    high: Floats
    codes: Floats
    own_codes: Floats
    centre: Floats
    turn: Floats
    nowcast: Floats

    def places(self, kind: Kind) -> Ints:
        return np.flatnonzero([each == kind for each in self.kinds])

    def prepare(
        self, values: Floats, slots: Ints, last: Floats | None
    ) -> tuple[Floats, bool, Floats | None]:
        """The values to watch, whether none is missing, and `last` for the next block.

        A counter becomes its rise in each period, and an angle is kept from wrapping. Between its
        updates an analyser moves with the other tags, so that only an update changes its residual.
        """
        if self._is_plain and ((values >= self.low) & (values <= self.high)).all():
            return values, True, None
        values = self.unwrapped(np.where(self.is_code(values), np.nan, values))
        if len(self._counters) or len(self._analysers):
            last = np.full((3, len(self.kinds)), np.nan) if last is None else last.copy()
            self._as_rates(values, slots, last)
            self._nowcast(values, last)
        return values, not np.isnan(values).any(), last

    def unwrapped(self, values: Floats) -> Floats:
        """Moves each angle, in place, to within half a turn of its usual direction."""
        if len(angles := self._angles):
            centre, turn = self.centre[angles], self.turn[angles]
            values[:, angles] = (values[:, angles] - centre + turn / 2) % turn + centre - turn / 2
        return values

    def is_code(self, values: Floats) -> Flags:
        """Which of the values (n, tags) mean "missing"."""
        found = (values < self.low) | (values > self.high)
        if found.any():
            odd = values[found]
            found[found] = (np.abs(odd) > LARGEST_VALUE) | is_among(odd, self.codes)
        for code in self.own_codes.T:
            found |= np.isclose(values, code, rtol=_FLOAT32_ROUNDING, atol=0)
        return found

    def _as_rates(self, values: Floats, slots: Ints, last: Floats) -> None:
        """Turns counters into rates, in place. `last` has each one's last reading and its slot."""
        if not len(counters := self._counters):
            return
        readings = values[:, counters]
        known = ~np.isnan(readings)
        before = held(readings, known, last[0, counters])
        when = held(slots[:, None] + 0.0 * readings, known, last[1, counters])
        last[0, counters], last[1, counters] = before[-1], when[-1]
        gained, periods = readings - before[:-1], slots[:, None] - when[:-1]
        # What it counted just before a reset is not known, nor when it counted across a gap.
        reset = gained < -_RESET_SHARE * np.abs(before[:-1])
        values[:, counters] = np.where(reset | (periods > 1) | (periods < 0), np.nan, gained)

    def _nowcast(self, values: Floats, last: Floats) -> None:
        """Moves the analysers with the other tags, in place.

        The rows of `last` are each analyser's reading, what the other tags implied when it was
        updated, and each tag's last value.
        """
        if not len(analysers := self._analysers):
            return
        others = held(values, ~np.isnan(values), last[2])
        implied, last[2] = np.nan_to_num(others[1:]) @ self.nowcast.T, others[-1]
        implied[np.isnan(others[1:]) @ (self.nowcast.T != 0)] = np.nan
        readings = values[:, analysers]
        before = np.vstack([last[0, analysers], readings[:-1]])
        then = held(implied, readings != before, last[1, analysers])[1:]
        last[0, analysers], last[1, analysers] = readings[-1], then[-1]
        values[:, analysers] += np.nan_to_num(implied - then)

    def under(self, places: Ints) -> Self:
        """The same for other tags. `places` has each one's place here, or -1 if it is new."""
        old = places >= 0
        rows = [np.flatnonzero(self._analysers == j).item() for j in places if j in self._analysers]
        return replace(
            self,
            kinds=tuple(self.kinds[j] if j >= 0 else Kind.MEASUREMENT for j in places.tolist()),
            low=np.where(old, self.low[places], -LARGEST_VALUE),
            high=np.where(old, self.high[places], LARGEST_VALUE),
            own_codes=np.where(old[:, None], self.own_codes[places], np.nan),
            centre=self.centre[places] * old,
            turn=self.turn[places] * old,
            nowcast=self.nowcast[rows][:, places] * old,
        )

    def shifted(self, step: Floats) -> Self:
        """The same, as if the tags had always read so much higher."""
        low, high = self.low + np.minimum(step, 0), self.high + np.maximum(step, 0)
        return replace(self, low=low, high=high, centre=self.centre + step)

    @cached_property
    def _is_plain(self) -> bool:
        special = len(self._counters) + len(self._angles) + len(self._analysers)
        return not special and not self.own_codes.size

    @cached_property
    def _counters(self) -> Ints:
        return self.places(Kind.COUNTER)

    @cached_property
    def _angles(self) -> Ints:
        return np.flatnonzero(self.turn)

    @cached_property
    def _analysers(self) -> Ints:
        return self.places(Kind.ANALYSER)


def is_among(values: Floats, codes: Floats) -> Flags:
    """Which values are one of the codes, even after a trip through a 32-bit float."""
    with np.errstate(over="ignore"):
        values, codes = values.astype(np.float32), np.sort(codes.astype(np.float32))
    # np.isin would cost as much as the rest of scoring one row.
    return np.asarray(codes.searchsorted(values) < codes.searchsorted(values, "right"))


def held(values: Floats, taken: Flags, first: Floats) -> Floats:
    """(n + 1, k): `first`, and then for each row the last of the values that were `taken`."""
    rows = np.arange(len(values) + 1)[:, None] * np.vstack([np.ones_like(taken[:1]), taken])
    stacked = np.vstack([first, values])
    return np.take_along_axis(stacked, np.maximum.accumulate(rows, axis=0), axis=0)
