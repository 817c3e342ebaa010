"""How far each tag is from what the past and the other tags imply.

A row and its predecessors are taken as one Gaussian with precision P. Then (Px)_j / sqrt(P_jj) is
tag j's residual given everything else, and a missing value is integrated out exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offnorm.models.gaussian import patterns
from offnorm.models.rows import Floats, Ints

RESIDUAL, STATIC, TIED, LEVEL = range(SIGNALS := 4)
"""The signals of a tag: its residual given everything; given the other tags as they are now; given
its two closest partners; and given nothing. In a batch, the second is given the tag's own course
and last value, which makes it a change of slope, and the third is given every tag's course."""

NONE_MISSING = np.zeros(0, dtype=np.int64)
_CACHED_BYTES = 2**20
_CURVED = np.array(5.0**2)
_ON_COURSE, _COVERAGE = 4.0, 0.85


@dataclass(frozen=True, eq=False)
class Predictor:
    """A batch is cut into phases, each with a Gaussian of its own; continuous running is one.

    dynamic: (phases, inputs, inputs), the precision of the inputs. They are a row of `columns`,
             the `tags` and then the context; in a batch, the mean of its earlier rows; the lags.
    static:  the precision of the inputs before the lags.
    ties:    (columns, tags), to each tag's residual given its partners; unused in a batch.
    phase:   (places,) the phase at each point of the trajectory.
    """

    tags: int
    columns: int
    dynamic: Floats
    static: Floats
    ties: Floats
    phase: Ints

    @cached_property
    def lags(self) -> int:
        return int(self.dynamic.shape[1] - self.static.shape[1]) // self.columns

    def signals(self, x: Floats, places: Ints | None) -> Floats:
        """(n, SIGNALS * tags) from inputs; 0 for a tag that is missing."""
        out = np.empty((len(x), SIGNALS * self.tags))
        for rows, known, operator in self._alike(x, places):
            out[rows] = known.dot(operator)
        return out

    def terms(self, x: Floats, places: Ints | None) -> Floats:
        """The sum of the squares of the terms that make each signal; its own tag's count less."""
        out = np.empty((len(x), SIGNALS * self.tags))
        for rows, known, operator in self._alike(x, places):
            squares = operator * operator
            squares[self._own_terms] *= 0.25
            out[rows] = (known * known).dot(squares)
        return out

    @cached_property
    def _own_terms(self) -> tuple[Ints, ...]:
        source = np.arange(self.dynamic.shape[1])[:, None] % self.columns
        return np.nonzero(source == np.arange(SIGNALS * self.tags) % self.tags)

    def _alike(
        self, x: Floats, places: Ints | None
    ) -> Iterator[tuple[Ints | slice, Floats, Floats]]:
        """Rows of one phase that lack the same inputs, with their inputs and their operator."""
        missing = np.isnan(x)
        if places is None and not np.count_nonzero(missing):
            yield slice(None), x, self.operator(0, NONE_MISSING)
            return
        x = np.where(missing, 0.0, x)
        for gone, rows in patterns(missing):
            phases = self.phase.take(0 * rows if places is None else places[rows])
            for phase in set(phases.tolist()):
                which = rows[phases == phase]
                yield which, x[which], self.operator(phase, gone)

    @cached_property
    def _operators(self) -> dict[tuple[int, bytes], Floats]:
        return {}

    def operator(self, phase: int, gone: Ints) -> Floats:
        """(inputs, SIGNALS * tags), for rows that lack the inputs `gone`."""
        key = phase, gone.tobytes()
        if (operator := self._operators.get(key)) is None:
            operator = self._operator(phase, gone)
            if len(self._operators) > len(self.dynamic) + _CACHED_BYTES // operator.nbytes:
                self._operators.clear()
            self._operators[key] = operator
        return operator

    def _operator(self, phase: int, gone: Ints) -> Floats:
        tags, size = self.tags, self.static.shape[1]
        operator = np.zeros((self.dynamic.shape[1], SIGNALS, tags))
        operator[:, RESIDUAL] = _residuals(self.dynamic[phase], tags, gone)
        operator[:tags, LEVEL] = np.eye(tags)
        if size == self.columns:
            operator[:size, STATIC] = _residuals(self.static[phase], tags, gone[gone < size])
            operator[:size, TIED] = self.ties * ~self.ties[gone[gone < size]].any(axis=0)
        else:
            self._along_course(operator, self._covariance[phase], gone)
        operator[:, :, gone[gone < tags]] = 0.0
        return operator.reshape(len(operator), -1)

    def _along_course(self, operator: Floats, covariance: Floats, gone: Ints) -> None:
        tags, columns = self.tags, self.columns
        course = np.setdiff1d(np.arange(columns, 2 * columns), gone)
        among = covariance[np.ix_(course, course)] + 0.01 * np.eye(len(course))
        weights = operator[:, TIED]
        weights[:tags] = np.eye(tags)
        weights[course] = -np.linalg.solve(among, covariance[course, :tags])
        weights /= np.sqrt((covariance @ weights * weights).sum(axis=0))
        weights *= 1.0 if len(course) == columns else 0.7
        own = np.arange(tags)[:, None] + columns * np.arange(min(self.lags, 1) + 2)
        precision = np.linalg.inv(covariance[own[:, :, None], own[:, None]])[:, 0]
        whole = ~np.isin(own, gone).any(axis=1, keepdims=True)
        operator[own, STATIC, own[:, :1]] = whole * precision / np.sqrt(precision[:, :1])
        # Without its own course, a tag's residuals carry the offset of the whole batch.
        # The others are damped alike, or they would take the blame for its faults.
        if (np.isin(own[:, 1], gone) & ~np.isin(own[:, 0], gone)).any():
            operator[:, :LEVEL] *= 0.25

    @cached_property
    def _covariance(self) -> Floats:
        return np.asarray(np.linalg.inv(self.dynamic), np.float64)


def _residuals(precision: Floats, tags: int, gone: Ints) -> Floats:
    weights = precision[:, :tags]
    if len(gone):
        ties = precision[:, gone]
        weights = weights - ties @ np.linalg.solve(ties[gone], weights[gone])
        # The limits were not set on what is left, so a residual counts less the more it changed.
        kept = weights.diagonal() / precision.diagonal()[:tags]
        weights = weights * np.maximum(kept, 0.5)
    return np.asarray(weights / np.sqrt(np.maximum(weights.diagonal(), 1e-300)))


def straighten(signals: Floats, curvature: Floats) -> Floats:
    """Takes out, in place, what a curved relation puts in; gives (n, SIGNALS, tags)."""
    shaped = signals.reshape(len(signals), SIGNALS, -1)
    level = shaped[:, LEVEL:]
    shaped -= curvature * (np.minimum(level * level, _CURVED) - 1)
    return shaped


def course_so_far(seen: Floats, before: Floats) -> tuple[Floats, Floats]:
    """The mean of each column's earlier values, and (3, columns) totals to go on from.

    They are the weighted sum, the weights in it, and the weights of all rows, missing or not. A
    value far off the trajectory weighs next to nothing, or a passing fault would haunt the whole
    batch. A mean that lacks many values is not the one that was learned, and counts as missing.
    """
    present = ~np.isnan(seen)
    totals = np.empty((len(seen) + 1, *before.shape))
    totals[0] = before
    totals[1:, 2] = weights = np.where(np.abs(seen) > _ON_COURSE, 1e-3, 1.0)
    totals[1:, 1] = weights * present
    totals[1:, 0] = np.where(present, weights * seen.clip(-_ON_COURSE, _ON_COURSE), 0.0)
    np.add.accumulate(totals, axis=0, out=totals)
    sums, counts, passed = totals[:-1].swapaxes(0, 1)
    return sums / np.where(counts > _COVERAGE * passed, counts, np.nan), totals[-1].copy()
