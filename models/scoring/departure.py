"""One tag's move away from a baseline that stands still. It holds an alarm, or makes a change."""

from typing import NamedTuple

import numpy as np

from offnorm.models.gaussian import known_mean
from offnorm.models.rows import Floats


class Departure(NamedTuple):
    """All in the tags' own units, so that it outlives the model that found it.

    tag:     a place in the model's tags.
    weights: (tags,), to the signal that moved: the tag, or its residual given the others.
    base:    (tags,), the values at which that signal is zero.
    size:    how far the signal went, and `now` where it was last seen.
    back:    nearer than this, it has come back.
    noise:   the signal is the tag's mean step from row to row, and not its level.
    """

    tag: int
    weights: Floats
    base: Floats
    size: float
    now: float
    back: float
    noise: bool = False

    def at(self, values: Floats) -> float:
        """The signal in one row. A missing partner is taken to be where it was."""
        moved = values - self.base
        return float(moved[self.tag] * 0 + self.weights.dot(np.where(moved == moved, moved, 0.0)))

    def over(self, rows: Floats) -> float:
        """Its mean over some rows; NaN if the tag has no value in them."""
        return self.at(known_mean(np.abs(np.diff(rows, axis=0)) if self.noise else rows))

    def ratio(self, signal: float) -> float:
        """Above 1 while it is still away."""
        return signal / self.back if self.size >= 0 else -signal / self.back

    def rebased(self, step: Floats) -> "Departure":
        """For a mode whose levels lie so much higher."""
        return self if self.noise else self._replace(base=self.base + step)
