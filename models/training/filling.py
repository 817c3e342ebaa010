"""Fills the holes in a history, so that no relation between its tags is broken there."""

from itertools import product
from math import ceil

import numpy as np
from numpy.random import Generator

from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import moments
from offnorm.models.training.clusters import without_gaps

_LEAST_ROUNDS, _ROUNDS_PER_SHARE, _MOST_ROUNDS = 4, 200, 24
"""EM converges more slowly the larger the share that is missing."""
_ROWS_TO_LEARN = 5000
_RIDGE = 1e-6
_SHIFTS = np.array([0, -1, 1])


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
    if not len(inner := np.flatnonzero(has_before & has_after)):
        return without_gaps(values)
    inner = inner[:: len(inner) // _ROWS_TO_LEARN + 1]
    # Beside a break, a row has only one neighbour to go by, or none.
    neighbours = np.column_stack([has_before, has_after])
    cases = [
        (np.array([True, *sides]), missing & (neighbours == sides).all(axis=1, keepdims=True))
        for sides in product((True, False), repeat=2)
    ]
    for _ in range(min(_LEAST_ROUNDS + ceil(_ROUNDS_PER_SHARE * missing.mean()), _MOST_ROUNDS)):
        x = _windows(z, inner, _SHIFTS)
        covariance = x.T @ x / len(x) + _RIDGE * np.eye(x.shape[1])
        for known, holes in cases:
            if holes.any():
                kept = np.flatnonzero(known.repeat(z.shape[1]))
                _draw(z, holes, covariance[np.ix_(kept, kept)], _SHIFTS[known], random)
    return np.where(np.isnan(values), z * spread + centre, values)


def _windows(z: Floats, rows: Ints, shifts: Ints) -> Floats:
    return z.take(rows[:, None] + shifts, axis=0).reshape(len(rows), len(shifts) * z.shape[1])


def _draw(z: Floats, holes: Flags, covariance: Floats, shifts: Ints, random: Generator) -> None:
    """Draws the holes in place, given the rows that lie at these `shifts` from theirs."""
    precision = np.linalg.inv(covariance)
    for j in np.flatnonzero(holes.any(axis=0)):
        weights, sd = precision[j] / precision[j, j], precision[j, j] ** -0.5
        # Every other row at a time, since each is drawn given its neighbours.
        for first in (0, 1):
            rows = first + 2 * np.flatnonzero(holes[first::2, j])
            z[rows, j] += (
                sd * random.standard_normal(len(rows)) - _windows(z, rows, shifts) @ weights
            )
