"""Each tag's residual given the others, under a mixture of local linear models.

Gaussian mixture regression, as in Ghahramani and Jordan (1994), with Student's tails. It follows
curved relations and load states, and knows in which of them a tag is noisy.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from offnorm.models.gaussian import patterns
from offnorm.models.rows import Floats, Ints

_FREEDOM = 5.0
_LINEAR_RANGE = 3.0
"""Beyond so many deviations a residual grows as its logarithm."""
_VARIANCE_FLOOR = 1e-3
_MOST_POINTS, _ROUNDS = 2500, 12
_CACHED_PATTERNS = 16


@dataclass(frozen=True, eq=False)
class Mixture:
    """shares (k,), means (k, columns) and covariances (k, columns, columns) of the components."""

    shares: Floats
    means: Floats
    covariances: Floats

    def residuals(self, x: Floats) -> Floats:
        """In standard deviations; NaN where x (n, columns) is."""
        missing = np.isnan(x)
        if not missing.any():
            return self._residuals(x, np.zeros(0, np.int64))
        out = np.full(x.shape, np.nan)
        for gone, rows in patterns(missing):
            if len(gone) < x.shape[1]:
                kept = np.ix_(rows, np.flatnonzero(~missing[rows[0]]))
                out[kept] = self._residuals(x[kept], gone)
        return out

    @cached_property
    def _marginals(self) -> dict[bytes, tuple[Any, ...]]:
        return {}

    def _marginal(self, gone: Ints) -> tuple[Floats, ...]:
        if (found := self._marginals.get(gone.tobytes())) is None:
            if len(self._marginals) > _CACHED_PATTERNS:
                self._marginals.clear()
            kept = np.setdiff1d(np.arange(self.means.shape[1]), gone)
            precision = np.linalg.inv(self.covariances[:, kept[:, None], kept])
            variance = 1 / precision.diagonal(axis1=1, axis2=2)[:, None]
            prior = np.log(self.shares) + np.linalg.slogdet(precision)[1] / 2
            found = (
                self.means[:, None, kept],
                precision,
                variance,
                prior[:, None, None] + np.log(variance) / 2,
            )
            self._marginals[gone.tobytes()] = found
        return found

    def _residuals(self, x: Floats, gone: Ints) -> Floats:
        means, precision, variance, prior = self._marginal(gone)
        centred = x - means
        pull = centred @ precision
        errors = pull * variance
        # For each tag, the squared distance of the other tags says which component is at work.
        others = (
            np.maximum((pull * centred).sum(axis=2, keepdims=True) - pull * errors, 0) + _FREEDOM
        )
        freedom = _FREEDOM + x.shape[1] - 1
        logs = prior - freedom / 2 * np.log(others)
        weights = np.exp(logs - logs.max(axis=0))
        weights /= weights.sum(axis=0)
        error = (weights * errors).sum(axis=0)
        spread = np.sqrt(
            (weights * (others * variance / freedom + (errors - error) ** 2)).sum(axis=0)
        )
        return np.asarray(_LINEAR_RANGE * np.arcsinh(error / spread / _LINEAR_RANGE))


def fit_mixture(x: Floats, components: int) -> Mixture:
    """By expectation maximisation, from k-means."""
    x = x[:: len(x) // _MOST_POINTS + 1]
    count, columns = x.shape
    means = x[np.random.default_rng(0).choice(count, components, replace=False)]
    for _ in range(5):
        nearest = ((means * means).sum(axis=1) - 2 * x @ means.T).argmin(axis=1)
        belongs = np.eye(components)[:, nearest]
        sizes = belongs.sum(axis=1, keepdims=True)
        means = np.where(sizes > 0, belongs @ x / np.maximum(sizes, 1), means)
    # A component with few points leans on the covariance of them all.
    overall = columns * np.cov(x.T, bias=True).reshape(columns, columns)
    for _ in range(_ROUNDS if components > 1 else 1):
        sizes = belongs.sum(axis=1) + 1e-9
        means = belongs @ x / sizes[:, None]
        centred = x - means[:, None]
        scatter = (centred * belongs[:, :, None]).transpose(0, 2, 1) @ centred
        covariances = (scatter + overall) / (sizes + columns)[:, None, None]
        covariances += _VARIANCE_FLOOR * np.eye(columns)
        distances = np.einsum("knc,knc->kn", centred @ np.linalg.inv(covariances), centred)
        logs = (np.log(sizes) - np.linalg.slogdet(covariances)[1] / 2)[:, None] - distances / 2
        belongs = np.exp(logs - logs.max(axis=0))
        belongs /= belongs.sum(axis=0)
    return Mixture(sizes / count, means, covariances)
