"""How far a plant may yet wander, judged by how little of its range the history has shown."""

import numpy as np

from offnorm.models import tuning
from offnorm.models.limits import effective_sample_size
from offnorm.models.rows import Flags, Floats

_RIDGE = 1e-4
_PLAIN_F_RATIO = 10.0
"""Chance makes the quarters of a history differ this much less than once in 5,000 times."""


def unseen_drift(x: Floats, wanders: Flags) -> Floats:
    """(directions, columns): one standard deviation of how the levels of x may yet drift.

    x is (n, tags + context tags), standardised. `wanders` is (tags,).
    """
    together, tags = drift_directions(x), len(wanders)
    # In a plant with a long memory, tags that have drifted together may have done so by chance.
    chance = np.clip(2 * plant_memory(x[:, :tags]) / tuning.STEADY_MEMORY - 1, 0, 1)
    alone = np.linalg.norm(together, axis=0) * chance * tuning.LONE_DRIFT
    # But a relation that has held through so many independent samples is no chance.
    residuals = _residuals(x)
    alone *= effective_sample_size(residuals) < tuning.PROVEN_SAMPLE_SIZE
    alone[:tags] = np.maximum(alone[:tags] * wanders, _residual_drift(residuals)[:tags])
    return np.vstack([together, np.diag(alone)[alone > 0]])


def _residuals(x: Floats) -> Floats:
    """Of each standardised column, given the others."""
    x = x - x.mean(axis=0)
    precision = np.linalg.inv(x.T @ x / len(x) + _RIDGE * np.eye(x.shape[1]))
    return np.asarray(x @ precision / precision.diagonal())


def _residual_drift(residuals: Floats) -> Floats:
    """(columns,): a drift that hides under a tag's quick moves, and shows only beside the others.

    It is found by an analysis of variance of each residual over the quarters of the history.
    """
    count, columns = residuals.shape
    means = residuals[: count // 32 * 32].reshape(4, 8, -1, columns).mean(axis=2)
    between = means.mean(axis=1).var(axis=0, ddof=1)
    chance = means.var(axis=1, ddof=1).mean(axis=0) / 8
    return np.asarray(
        tuning.RESIDUAL_DRIFT_SD * np.sqrt(between) * (between > _PLAIN_F_RATIO * chance)
    )


def drift_multiple(sample_size: Floats) -> Floats:
    """How far a level may yet drift, in its standard deviations so far. 0 if it is steady."""
    further = tuning.DRIFT_SD * (tuning.STEADY_SAMPLE_SIZE / sample_size - 1)
    return np.clip(further, 0.0, tuning.MOST_DRIFT_SD)


def drift_directions(x: Floats) -> Floats:
    """(directions, columns): the drifts that columns may make together.

    A column with a small effective sample size has not shown its range. It may go much further,
    and take along the columns that have moved with it. What is left of those is judged next.
    """
    pieces = min(32, len(x) // 4)
    x = x[: len(x) // pieces * pieces]
    means = x.reshape(pieces, -1, x.shape[1]).mean(axis=1)
    means, found = means - means.mean(axis=0), []
    left = x[:: len(x) // 2048 + 1] - x.mean(axis=0)
    for _ in range(min(x.shape[1], pieces // 2)):
        size = effective_sample_size(left + 1e-6 * np.sin(np.arange(len(left)))[:, None])
        if size[j := int(size.argmin())] >= tuning.STEADY_SAMPLE_SIZE:
            break
        along = means[:, j] @ means / (means[:, j] @ means[:, j] + 1e-300)
        # A column is taken along only as far as it has been correlated with the one that drifts.
        correlation = np.minimum(np.abs(along) * left[:, j].std() / (x.std(axis=0) + 1e-9), 1)
        found.append(drift_multiple(size)[j] * means[:, j].std() * along * correlation)
        means, left = means - np.outer(means[:, j], along), left - np.outer(left[:, j], along)
    return np.reshape(found, (-1, x.shape[1]))


def wander_factor(z: Floats) -> float:
    """How much wider the limits about a fixed baseline must be in this plant. z is (n, tags).

    Where relations hold but for noise, their residuals forget within a row or two. Where they
    remember for hundreds, something slow moves them, and it has not yet shown how far it can go.
    """
    memory = max(plant_memory(z) / tuning.STEADY_MEMORY, 1.0)
    return float(min(np.sqrt(memory), tuning.MOST_WANDER))


def plant_memory(z: Floats) -> float:
    """The autocorrelation time in rows of a typical tag and of a typical relation, averaged."""
    sizes = [np.median(effective_sample_size(x)) for x in (z, _residuals(z))]
    return float(len(z) / np.sqrt(np.prod(sizes)))
