"""Fills the holes in a history, so that no relation between its tags is broken there."""

from itertools import product

import numpy as np

from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import moments
from offnorm.models.training.clusters import without_gaps

_ROUNDS = 8
_RIDGE = 1e-6


def filled(values: Floats, fresh: Flags) -> Floats:
    """The values (n, tags), each NaN drawn given the other tags and the rows on either side.

    This is stochastic EM: from straight lines, it in turn fits one Gaussian to every three rows
    and draws from it, tag by tag. An expectation would be calmer than the value that it stands for.
    A `fresh` row does not follow on from the one before.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    centre, spread = moments(values)
    z = without_gaps((values - centre) / np.where(spread > 0, spread, 1.0))
    missing, random = missing & (spread > 0), np.random.default_rng(0)
    has_before, has_after = np.append(False, ~fresh[1:]), np.append(~fresh[1:], False)
    for _ in range(_ROUNDS):
        for before, after in product((True, False), repeat=2):
            holes = missing & ((has_before == before) & (has_after == after))[:, None]
            alike = np.flatnonzero((has_before >= before) & (has_after >= after))
            if holes.any():
                _draw(z, holes, alike, np.array([0, -1, 1])[[True, before, after]], random)
    return np.where(np.isnan(values), z * spread + centre, values)


def _draw(z: Floats, holes: Flags, alike: Ints, shifts: Ints, random: np.random.Generator) -> None:
    """Draws the holes in place, from a Gaussian of the rows `alike` and their neighbours."""

    def windows(rows: Ints) -> Floats:
        return z[rows[:, None] + shifts].reshape(len(rows), len(shifts) * z.shape[1])

    x = windows(alike)
    precision = np.linalg.inv(x.T @ x / len(x) + _RIDGE * np.eye(x.shape[1]))
    for j in np.flatnonzero(holes.any(axis=0)):
        weights, sd = precision[j] / precision[j, j], precision[j, j] ** -0.5
        # Every other row at a time, since each is drawn given its neighbours.
        for first in (0, 1):
            rows = first + 2 * np.flatnonzero(holes[first::2, j])
            z[rows, j] += sd * random.standard_normal(len(rows)) - windows(rows) @ weights
