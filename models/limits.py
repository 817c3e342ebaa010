"""Limits from held-out rows, by kernel density estimation."""

import numpy as np

from offnorm.models.rows import Floats

_TAIL_POINTS = 4000
_PLAIN_DRIFT = 10.0
"""A residual drifts if its slow variance is this many times what chance would give."""
_DRIFT_ROOM = 3.0


def effective_rows(x: Floats) -> Floats:
    """How many independent rows each column of x (n, k) is worth, by the method of batch means."""
    count = len(x)
    worth = np.full(x.shape[1], float(count))
    variance = x.var(axis=0) + 1e-300
    for pieces in (8, 32):
        if (length := count // pieces) > 1:
            means = x[: length * pieces].reshape(pieces, length, -1).mean(axis=1)
            share = np.clip(means.var(axis=0, ddof=1) / variance, 1e-9, 0.95)
            # Solved from share = 2 tau (length - tau) / length^2, which holds for slow AR(1) too.
            worth = np.minimum(worth, pieces * (1 - share) ** 0.5 / share)
    return np.asarray(np.maximum(worth, 1.0))


def wander(x: Floats, swings: Floats, enough: int) -> Floats:
    """How far each column's level may yet stray, if its history holds too few swings."""
    return np.asarray(x.std(axis=0) * np.clip(2.5 * (enough / swings - 1), 0, 6))


def residual_drift(x: Floats) -> Floats:
    """How far each column of standardised rows may yet drift from what the others imply.

    Fouling, weather and ageing sensors move a tag too little to show in its level, but its residual
    then differs between the quarters of the history by more than its quick moves explain.
    """
    covariance = x.T @ x / len(x) + 1e-4 * np.eye(x.shape[1])
    means = x[: len(x) // 32 * 32].reshape(32, -1, x.shape[1]).mean(axis=1)
    room = np.zeros(x.shape[1])
    first = ratio, size = _slow_residuals(means, covariance)
    # One tag's drift shows in its partners too, so they are judged again once it has its room.
    while ratio.max() > _PLAIN_DRIFT:
        j = ratio.argmax()
        room[j] = _DRIFT_ROOM * size[j]
        ratio, size = np.minimum(first, _slow_residuals(means, covariance + np.diag(room**2)))
        ratio[room > 0] = 0.0
    return room


def _slow_residuals(means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """From the means of 32 stretches: how plain each residual's slow part is, and its deviation."""
    precision = np.linalg.inv(covariance)
    residuals = means @ precision / precision.diagonal()
    slow = residuals.reshape(4, 8, -1).mean(axis=1).var(axis=0, ddof=1)
    chance = np.mean(np.diff(residuals, axis=0) ** 2, axis=0) / 2 / 8 + 1e-12
    return slow / chance, np.sqrt(np.maximum(slow - chance, 0))


def kde_limit(statistic: Floats, rate: float) -> float:
    """The value that a statistic, never negative, exceeds at the given rate.

    The kernel is Gaussian on a logarithmic scale. Its width follows the number of independent
    rows, so a slow statistic that has shown little of its range gets a wider margin.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr

    logs = np.log(np.maximum(statistic, 1e-3 * statistic.mean() + 1e-12))
    middle, upper = np.quantile(logs, [0.7, 0.95])
    worth = effective_rows(np.clip(logs, middle, None)[:, None])[0]
    width = max((upper - middle) / 1.12, 0.02) * worth**-0.25 * 1.1
    tail = np.sort(logs)[-max(_TAIL_POINTS, int(5 * rate * len(logs))) :]

    def excess(limit: float) -> float:
        return float(ndtr((tail - limit) / width).sum() / len(logs) - rate)

    return float(np.exp(brentq(excess, tail[0] - 8 * width, tail[-1] + 8 * width, xtol=1e-10)))


def joint_limits(statistics: Floats, calibrated: list[bool], false_rate: float) -> Floats:
    """Limits for the columns of (n, k) such that any is exceeded at the false rate.

    Each gets an equal share of the budget, and statistics that rise together share theirs.
    """
    probe = max(false_rate, 0.02)
    high = statistics > np.quantile(statistics, 1 - probe, axis=0)
    independent = max(high.any(axis=1).mean() / probe, 1.0)
    rate = false_rate / independent
    return np.array(
        [
            max(np.quantile(column, 1 - rate), 1.0) if done else kde_limit(column, rate)
            for column, done in zip(statistics.T, calibrated, strict=True)
        ]
    )
