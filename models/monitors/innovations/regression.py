"""Learns the predictor, with the lags and the ridge that do best on held-out rows."""

import numpy as np

from offnorm.models.gaussian import ages, with_lags
from offnorm.models.monitors.innovations.predictor import Predictor, course_so_far
from offnorm.models.monitors.protocol import VARIANCE_FLOOR, Training
from offnorm.models.rows import Floats, Ints

_LAGS = (1, 2, 3, 5)
_BATCH_LAGS = (1, 2, 3)
_RIDGES = (1e-6, 1e-4, 1e-2, 0.3)
"""Noise that is added to each tag, as a share of how much it moves from row to row."""
_MOST_INPUTS = 400
_ROWS_PER_FOLD, _MOST_FOLDS = 400, 5
_ROWS_PER_INPUT, _MOST_PHASES = 12, 24
_PARTNERS = 2


class _Sums:
    """The inputs x, and their sums of products in each fold and phase."""

    def __init__(self, data: Training) -> None:
        seen = np.hstack([data.z, data.context])
        (count, self.columns), self.tags = seen.shape, data.z.shape[1]
        age, batch = ages(data.fresh), data.length > 1
        self.choices = [
            lags
            for lags in (_BATCH_LAGS if batch else _LAGS)
            if self.columns * (lags + 1) <= min(_MOST_INPUTS, count / 4)
            and (age >= lags).mean() > 0.7
        ] or [int((age > 0).mean() > 0.5)]
        most = self.choices[-1]
        x = with_lags(np.vstack([np.zeros((most, self.columns)), seen]), most)
        x[age[:, None] < np.arange(most + 1).repeat(self.columns)] = np.nan
        if batch:
            batches = np.split(seen, np.flatnonzero(np.diff(data.part)) + 1)
            course = [course_so_far(rows, np.zeros((3, self.columns)))[0] for rows in batches]
            x = np.hstack([seen, np.vstack(course), x[:, self.columns :]])
        self.x, self.head = x, self.columns * (1 + batch)
        whole = ~np.isnan(x).any(axis=1)
        self.phase = _phases(data.places[whole], data.length, x.shape[1])
        self.folds = list(data.folds(min(max(count // _ROWS_PER_FOLD, 2), _MOST_FOLDS)))
        self.products = np.zeros((len(self.folds), self.phase[-1] + 1, x.shape[1], x.shape[1]))
        self.counts = np.zeros((*self.products.shape[:2], 1, 1))
        for fold, phase in np.ndindex(self.products.shape[:2]):
            cell = x[whole & self.folds[fold] & (self.phase[data.places] == phase)]
            self.products[fold, phase], self.counts[fold, phase] = cell.T @ cell, len(cell)
        steps = np.diff(seen, axis=0)[age[1:] >= min(most, 1)]
        self.roughness = np.mean(steps**2, axis=0) / 2 + 1e-4
        self.wander = data.drift.T @ data.drift

    def covariance(self, without: int | None, lags: int, ridge: float) -> Floats:
        """(phases, inputs, inputs), from every fold but one."""
        size = self.head + self.columns * lags
        kept = np.arange(len(self.folds)) != without
        products, counts = self.products[kept, :, :size, :size].sum(axis=0), self.counts[kept]
        # A little of the whole batch steadies a phase in which some tag stands still.
        pooled = products.sum(axis=0) / max(counts.sum(), 1)
        found = 0.99 * products / np.maximum(counts.sum(axis=0), 1) + 0.01 * pooled
        rows = size // self.columns
        found += np.diag(np.tile(ridge * self.roughness, rows)) + np.tile(self.wander, (rows, rows))
        return np.asarray(found)

    def loss(self, lags: int, ridge: float) -> float:
        """The log of each tag's held-out error, summed, so that no one wild tag decides."""
        total = 0.0
        for fold, counts in enumerate(self.counts[:, :, 0]):
            precision = np.linalg.inv(self.covariance(fold, lags, ridge))
            size = precision.shape[1]
            w = (precision / precision.diagonal(axis1=1, axis2=2)[:, None])[:, :, : self.tags]
            errors = (self.products[fold, :, :size, :size] @ w * w).sum(axis=1)
            errors = np.maximum(errors, 0) / np.maximum(counts, 1)
            total += float((np.log(errors + 1e-3 * self.roughness[: self.tags]) * counts).sum())
        return total

    def predictor(self, without: int | None, lags: int, ridge: float) -> Predictor:
        joint = self.covariance(without, lags, ridge)
        alone = joint[:, : self.head, : self.head] + VARIANCE_FLOOR * np.eye(self.head)
        ties = _partners(alone[0, : self.columns, : self.columns] - self.wander, self.tags)
        dynamic, static = (np.asarray(np.linalg.inv(c), np.float64) for c in (joint, alone))
        return Predictor(self.tags, self.columns, dynamic, static, ties, self.phase)


def fit_predictor(data: Training) -> tuple[Predictor, Floats]:
    """The predictor, and the signals of every row from one that has not seen it."""
    sums = _Sums(data)
    ridge = min(_RIDGES, key=lambda ridge: sums.loss(sums.choices[len(sums.choices) // 2], ridge))
    lags = min(sums.choices, key=lambda lags: sums.loss(lags, ridge))
    x = sums.x[:, : sums.head + sums.columns * lags]
    held_out = [
        sums.predictor(fold, lags, ridge).signals(x[rows], data.places[rows])
        for fold, rows in enumerate(sums.folds)
    ]
    return sums.predictor(None, lags, ridge), np.concatenate(held_out)


def _partners(covariance: Floats, tags: int) -> Floats:
    """Weights for each tag's residual given the others that explain it best, chosen greedily.

    A tie between a few tags stays sharp when the rest of the plant is too restless to model.
    """
    covariance = covariance + 1e-4 * np.eye(len(covariance))
    weights = np.zeros((len(covariance), tags))
    for j in range(tags):
        chosen, left = [j], covariance
        for _ in range(min(_PARTNERS, len(covariance) - 1)):
            gain = left[j] ** 2 / (left.diagonal() + 1e-12)
            gain[chosen] = -1.0
            chosen.append(k := int(gain.argmax()))
            left = left - np.outer(left[k], left[k] / left[k, k])
        precision = np.linalg.inv(covariance[np.ix_(chosen, chosen)])[0]
        weights[chosen, j] = precision / np.sqrt(precision[0])
    return weights


def _phases(places: Ints, length: int, inputs: int) -> Ints:
    """Stretches of the trajectory with equal numbers of rows, as many as those can support."""
    count = np.clip(len(places) // (_ROWS_PER_INPUT * inputs), 1, _MOST_PHASES)
    before = np.cumsum(rows := np.bincount(places, minlength=length)) - rows
    phase = np.minimum(before * count // max(len(places), 1), count - 1)
    last = places.max(initial=0)
    phase[last:] = phase[last]
    return np.unique(phase, return_inverse=True)[1]
