"""Every random draw, so that a run depends on its own seed and not on the rest of its batch."""

from collections.abc import Sequence

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.runs import Runs

_BLOCK = 8192  # Gaussian draws fetched at a time, for each run


class Randomness:
    def __init__(self, runs: Runs, seeds: Sequence[int]) -> None:
        self._runs = runs
        # Two streams, so that a fault's own draws leave the instruments' noise as it was.
        streams = [np.random.default_rng(seed).spawn(2) for seed in seeds]
        self._noise, self._disturbances = zip(*streams, strict=True)
        self._unused: Floats = np.empty(0)

    def gaussian(self, count: int) -> Floats:
        """A vector of standard normal draws."""
        if len(self._unused) < count:
            self._unused = self._runs.gather([rng.standard_normal(_BLOCK) for rng in self._noise])
        draws, self._unused = self._unused[:count], self._unused[count:]
        return draws

    def uniform(self, run: int, count: int) -> list[float]:
        """Draws between -1 and 1, for one run."""
        draws: list[float] = self._disturbances[run].uniform(-1, 1, count).tolist()
        return draws
