"""One run or many, from the same arithmetic.

A quantity is a float for one run and a (runs,) array for a batch. A vector of quantities is (n,) or
(n, runs). Operators serve both alike; `Runs` supplies the few functions that do not.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from offnorm.sim.plant import Floats

Value: TypeAlias = Any
"""A float, or an array with one entry for each run."""


class Runs:
    def __init__(self, count: int) -> None:
        self.count = count
        alone = count == 1
        self.shape = () if alone else (count,)
        self.exp: Callable[..., Value] = math.exp if alone else np.exp
        self.sqrt: Callable[..., Value] = math.sqrt if alone else np.sqrt
        self.maximum: Callable[..., Value] = max if alone else np.maximum
        self.minimum: Callable[..., Value] = min if alone else np.minimum
        self.where: Callable[..., Value] = _choose if alone else np.where
        self.any: Callable[..., Value] = bool if alone else np.count_nonzero
        self.split: Callable[[Floats], list[Value]] = np.ndarray.tolist if alone else list
        self.one = self.spread(1.0)

    def clip(self, value: Value, low: float, high: float) -> Value:
        return self.minimum(self.maximum(value, low), high)

    def gather(self, each: Sequence[Any]) -> Value:
        """A quantity or a vector, from what it is in each run."""
        stacked = np.stack(each, axis=-1)
        stacked = stacked.reshape(stacked.shape[:-1] + self.shape)
        return stacked if stacked.ndim else stacked.item()

    def spread(self, constant: Any) -> Value:
        """The same in every run. NumPy is twice as quick when it need not broadcast."""
        return self.gather([constant] * self.count)

    def columns(self, vector: Floats) -> Floats:
        """A view of a vector as (n, runs), even for one run."""
        return vector.reshape(-1, self.count)


def _choose(condition: bool, if_true: Value, if_false: Value) -> Value:
    return if_true if condition else if_false
