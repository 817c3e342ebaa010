"""Principal component analysis, the baseline. On a batch unit it is multiway PCA."""

from dataclasses import dataclass

import numpy as np

from offnorm.models.gaussian import principal_axes, rank_for
from offnorm.models.monitors.protocol import (
    Blame,
    Block,
    Fitted,
    Method,
    Training,
    reconstruction_blame,
)
from offnorm.models.rows import Flags, Floats


@dataclass(frozen=True, eq=False)
class Pca:
    """axes: (tags, tags). weights: (tags, 2), from squared scores to T² and SPE."""

    axes: Floats
    weights: Floats

    def score(self, block: Block, memory: None) -> tuple[Floats, Blame, None]:
        return self.settled(block.z), lambda: self._blame(block.z), None

    def settled(self, z: Floats, place: int = 0) -> Floats:
        scores = z.dot(self.axes)
        return np.asarray((scores * scores).dot(self.weights))

    def _blame(self, z: Floats) -> Floats:
        return reconstruction_blame(z, self.axes * np.sqrt(self.weights.sum(axis=1)))


def learn(covariance: Floats, rank: int) -> Pca:
    variances, axes = principal_axes(covariance)
    kept = np.arange(len(axes)) < rank
    return Pca(np.ascontiguousarray(axes), np.column_stack([kept / variances, ~kept]))


def fit(data: Training) -> Fitted:
    _, covariance = data.moments(np.ones(len(data.z), dtype=np.bool_))
    rank = max(min(rank_for(principal_axes(covariance)[0]), len(covariance) - 1), 1)

    def trial(rows: Flags, test: Flags) -> Floats:
        centre, covariance = data.moments(rows)
        return learn(covariance, rank).settled(data.z[test] - centre)

    return Fitted(learn(covariance, rank), data.held_out(trial))


PCA = Method(fit, ("t2", "spe"))
