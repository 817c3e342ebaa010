"""The fitted innovations monitor."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offnorm.models.gaussian import with_lags
from offnorm.models.monitors.innovations import averages
from offnorm.models.monitors.innovations.averages import BANK, FIRSTS, QUADRATIC, Episode
from offnorm.models.monitors.innovations.predictor import (
    RESIDUAL,
    Predictor,
    course_so_far,
    straighten,
)
from offnorm.models.monitors.protocol import Blame, Block
from offnorm.models.rows import Floats

STATISTICS = ("shock", *BANK)
"""The root mean square of a row's residuals, then each kind's largest average. Limits are 1."""

_CEILING, _FLOOR = np.array(1.6), np.array(-1.6)
"""An average stops at this multiple of its limit, so that an alarm ends soon after its fault."""
_PASSED = np.array([[0.0], [0.0], [1.0]])
_RELATION_ERROR = 0.015
_BLAME = np.array([0.3, 1.0, 1.0, 0.1])[:, None] / 25
"""By signal. A broken relation points at its cause, whereas levels move with every consequence."""


class Memory(NamedTuple):
    rows: Floats
    residual: Floats
    averages: Floats
    course: Floats
    episode: Episode


@dataclass(frozen=True, eq=False)
class Innovations:
    """scale: (places, SIGNALS * tags), the size of each signal on held-out rows.
    curvature:  (SIGNALS, tags), how each signal follows the square of its own tag's level.
    lambdas: (averages, 1), the weight of the newest row.
    usual: (averages, tags), the mean of each average's input, and `limit` the average's limit.
    shock: the limit of the sum of squares of a row's residuals.
    span:  the predecessors that a residual's echo is sought in.
    """

    predictor: Predictor
    scale: Floats
    curvature: Floats
    lambdas: Floats
    usual: Floats
    limit: Floats
    shock: float
    lags: int

    def score(self, block: Block, memory: Memory | None) -> tuple[Floats, Blame, Memory]:
        _, seen, whole, places, _, lost = block
        predictor, count = self.predictor, len(seen)
        lags, tags = predictor.lags, predictor.tags
        if memory is None:
            memory, lost = self._blank, 0 if places is None else places.item(0)
        rows, residual, last, course, episode = memory
        rows = np.concatenate([rows * np.nan if lost else rows, seen])
        x, scale = with_lags(rows, lags), self.scale
        if places is not None:
            means, course = course_so_far(seen, course + lost * _PASSED if lost else course)
            x = np.concatenate([seen, means, x[:, seen.shape[1] :]], axis=1)
            scale = scale.take(places, axis=0)
        signals = predictor.signals(x, places)
        signals /= scale
        squares = np.square(straighten(signals, self.curvature))
        dropped, recovered, episode = averages.follow_episode(squares, lags, episode)
        if dropped:
            signals[dropped, :tags] = squares[dropped, RESIDUAL] = 0.0

        inputs, residual = averages.inputs_of(signals, residual)
        inputs -= self.usual
        inputs *= self._gain
        np.maximum(np.minimum(inputs, self._most, out=inputs), self._least, out=inputs)
        decays = [self._decay] * count
        # A batch does not recover from what has happened to it.
        for row in recovered if places is None else ():
            decays[row] = 0 * self._decay
        if whole:
            last = averages.average(inputs, last, decays, _FLOOR, _CEILING, None)
        else:
            gone = np.isnan(seen[:, :tags])
            inputs *= ~gone[:, None]
            last = averages.average(inputs, last, decays, _FLOOR, _CEILING, gone)
            inputs *= ~gone[:, None]
        sizes = averages.sizes_of(inputs)

        def blame() -> Floats:
            # Far from normal every linear relation fails a little, and the tightest would take
            # the blame. So a signal is also held against the size of the terms that it sums.
            terms = predictor.terms(x, places) / scale**2
            doubt = 1 + _RELATION_ERROR**2 * terms.reshape(squares.shape)
            lasting = 2 * np.maximum(sizes - 0.5, 0) ** 2
            return np.asarray(lasting.sum(axis=1) + (_BLAME * squares / doubt).sum(axis=1))

        memory = Memory(rows[count:].copy(), residual, last, course, episode)
        return self.statistics(squares[:, RESIDUAL], sizes), blame, memory

    def settled(self, z: Floats, place: int) -> Floats:
        predictor = self.predictor
        seen = np.pad(z, ((0, 0), (0, predictor.columns - predictor.tags)))
        x = np.tile(seen, predictor.dynamic.shape[1] // predictor.columns)
        signals = predictor.signals(x, np.full(len(z), place)) / self.scale[place]
        straighten(signals, self.curvature)
        inputs, _ = averages.inputs_of(signals, np.zeros_like(z[:1]))
        sizes = np.abs(inputs) / self.limit * ~QUADRATIC
        return self.statistics(signals[:, : predictor.tags] ** 2, sizes)

    def statistics(self, squares: Floats, sizes: Floats) -> Floats:
        """From the squared residuals (n, tags) and the averages over their limits."""
        shock = np.sqrt(squares.dot(self._shock_weights))
        largest = np.maximum.reduceat(sizes.reshape(len(sizes), -1), self._firsts, axis=1)
        return np.concatenate([shock, largest], axis=1)

    @cached_property
    def _blank(self) -> Memory:
        columns = self.predictor.columns
        return Memory(
            np.full((self.predictor.lags, columns), np.nan),
            np.zeros((self.lags, self.predictor.tags)),
            np.zeros(self.limit.shape),
            np.zeros((3, columns)),
            Episode(),
        )

    @cached_property
    def _shock_weights(self) -> Floats:
        return np.full((self.predictor.tags, 1), 1 / self.shock)

    @cached_property
    def _firsts(self) -> list[int]:
        return [int(first) * self.predictor.tags for first in FIRSTS]

    @cached_property
    def _gain(self) -> Floats:
        return self.lambdas / self.limit

    @cached_property
    def _most(self) -> Floats:
        """No one row takes an average far. Squares and echoes are clipped already."""
        return np.where(QUADRATIC, np.inf, np.maximum(5 / self.limit, 4) * self.lambdas)

    @cached_property
    def _least(self) -> Floats:
        return -self._most

    @cached_property
    def _decay(self) -> Floats:
        return np.broadcast_to(1 - self.lambdas, self.limit.shape).copy()
