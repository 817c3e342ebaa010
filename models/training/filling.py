"""Fills the holes in a history, so that no relation between its tags is broken there."""

import numpy as np

from offnorm.models.rows import Floats
from offnorm.models.scaling import moments
from offnorm.models.training.clusters import without_gaps

_ROUNDS = 8
_RIDGE = 1e-6


def filled(values: Floats) -> Floats:
    """The values (n, tags), each NaN drawn given the other tags and the rows on either side.

    This is stochastic EM: from straight lines, it in turn fits one Gaussian to every three rows
    and draws from it, tag by tag. An expectation would be calmer than the value that it stands for.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    centre, spread = moments(values)
    z = without_gaps((values - centre) / np.where(spread > 0, spread, 1.0))
    z, random = np.vstack([z[:1], z, z[-1:]]), np.random.default_rng(0)
    for _ in range(_ROUNDS):
        triples = np.hstack([z[1:-1], z[:-2], z[2:]])
        covariance = triples.T @ triples / len(triples)
        precision = np.linalg.inv(covariance + _RIDGE * np.eye(len(covariance)))
        for j in np.flatnonzero(missing.any(axis=0) & (spread > 0)):
            weights, sd = precision[j] / precision[j, j], precision[j, j] ** -0.5
            # Every other row at a time, since each is drawn given its neighbours.
            for first in (0, 1):
                rows = 1 + first + 2 * np.flatnonzero(missing[first::2, j])
                residuals = np.hstack([z[rows], z[rows - 1], z[rows + 1]]) @ weights
                z[rows, j] += sd * random.standard_normal(len(rows)) - residuals
    return np.where(missing, z[1:-1] * spread + centre, values)
