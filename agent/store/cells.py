"""Many samples as few cells, for a trend. Merging keeps the highest value, so no peak is lost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from offnorm.models.rows import Floats, Ints


@dataclass(frozen=True)
class Cells:
    """n stretches of time.

    start, end:  the first sample's time, and a period after the last one's.
    held:        how much of that time has samples. Less than all of it means a gap.
    scored:      how much of it has an index.
    mode, model: the ids at its end; -1 for none.
    peaks:       (n, series) the highest values; NaN for none. A lowest is kept as its negative.
    """

    start: Ints
    end: Ints
    held: Ints
    scored: Ints
    mode: Ints
    model: Ints
    peaks: Floats

    def __len__(self) -> int:
        return len(self.start)

    @classmethod
    def of_samples(
        cls,
        times: Ints,
        period: int,
        peaks: Floats,
        mode: NDArray[Any] | int = -1,
        model: int = -1,
    ) -> Self:
        """A cell for each. One counts as scored if its first series has a value."""
        each = np.ones(len(times), np.int64)
        scored = period * ~np.isnan(peaks[:, 0])
        return cls(times, times + period, period * each, scored, mode * each, model * each, peaks)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def merged(self, width: int) -> Self:
        """One for each `width` of time since 1970, so that cells keep still as a trend moves on."""
        if not len(self):
            return self
        order = np.argsort(self.start, kind="stable")
        slots = self.start[order] // width
        first = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
        last = order[np.append(first[1:], len(order)) - 1]
        return type(self)(
            self.start[order[first]],
            np.maximum.reduceat(self.end[order], first),
            np.add.reduceat(self.held[order], first),
            np.add.reduceat(self.scored[order], first),
            self.mode[last],
            self.model[last],
            np.fmax.reduceat(self.peaks[order], first),
        )


def gather(pieces: Iterable[Cells], width: int, series: int) -> Cells:
    """Each piece is merged as it comes, so memory does not grow with the length of the trend."""
    none = Cells.of_samples(np.empty(0, np.int64), 1, np.empty((0, series)))
    return Cells.join([none, *(piece.merged(width) for piece in pieces)]).merged(width)


def cell_width(span: int, points: int, period: int) -> int:
    """The fewest whole periods that cover `span` in `points` cells."""
    return max(-(-span // (points * period)), 1) * period


def score_peaks(index: Floats, statistics: Floats, limits: Floats) -> Floats:
    """The index, then each statistic over its limit."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.column_stack((index, statistics / limits))


def range_peaks(low: Floats, high: Floats) -> Floats:
    return np.hstack((high, -low))


def take(values: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The wanted columns, with NaN for one that is not among `names`."""
    taken = np.full((len(values), len(wanted)), np.nan)
    for j, name in enumerate(wanted):
        if name in names:
            taken[:, j] = values[:, names.index(name)]
    return taken
