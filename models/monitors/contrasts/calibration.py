"""Learns the contrasts monitor, and sets each contrast's control limit on held-out rows."""

from dataclasses import replace

import numpy as np

from offnorm.models import tuning
from offnorm.models.gaussian import ages
from offnorm.models.limits import control_limits, effective_sample_size, student_bound
from offnorm.models.monitors.contrasts.mixture import fit_mixture
from offnorm.models.monitors.contrasts.monitor import (
    CURVED,
    KINDS,
    LINEAR,
    NOISE_MEDIANS,
    OWN,
    STATISTICS,
    Contrasts,
    confirmed,
    median_of,
)
from offnorm.models.monitors.protocol import Fitted, Method, Training
from offnorm.models.rows import Flags, Floats

_MEDIANS_PER_COMPONENT_AND_TAG = 20
_FOLDS = 4
_LEAST_WINDOWS = 4
"""A contrast is left unused unless the history holds so many of its windows."""
_CALM_SCALE = 0.5
_UNUSED = 1e12


def fit(data: Training) -> Fitted:
    seen, stride, tags = np.hstack([data.z, data.context]), tuning.STRIDE, data.z.shape[1]
    ends = np.arange(stride, len(seen), stride)
    groups = seen[ends[:, None] + np.arange(-stride, 1)]
    # The medians in a row, up to each one, that have no break among their rows.
    unbroken = ages(data.fresh)[ends] // stride
    median, fold = median_of(groups[:, 1:]), np.arange(len(ends)) * _FOLDS // len(ends)
    count, columns = median.shape
    components = min(
        max(count // (_MEDIANS_PER_COMPONENT_AND_TAG * columns), 1), tuning.MIXTURE_COMPONENTS
    )
    windows, shape = np.array(tuning.WINDOWS), (2 * KINDS + 1, tags)
    monitor = Contrasts(
        stride,
        windows,
        np.tile(np.eye(columns), (len(windows), 1, 1)),
        fit_mixture(median, components),
        data.turn,
        2 * np.quantile(np.abs(np.diff(seen, axis=0)), 0.999, axis=0) + 1e-9,
        np.ones(shape),
        np.ones(shape),
        tuning.VOLATILITY_MEDIANS,
        tuning.VOLATILITY_POWER,
    )
    summary = np.stack([median, median, monitor.roughness(groups)], axis=1)
    for test in (fold % 2 == 0, fold % 2 == 1):
        summary[test, 1] = fit_mixture(median[~test], components).residuals(median[test])
    padded = np.concatenate([np.zeros((windows.sum(axis=1).max() - 1, 3, columns)), summary])

    signed, precisions, known = np.zeros((count, *shape)), [], np.zeros((count, shape[0]), np.bool_)
    for number, window in enumerate(windows.tolist()):
        own, curved = monitor.differences(padded, window, count)
        known[:, KINDS * number : KINDS * (number + 1)] = (whole := unbroken >= sum(window))[
            :, None
        ]
        linear = np.zeros_like(own)
        for test in (fold == k for k in range(_FOLDS)):
            precision = _precision(own, whole & ~test, whole)
            linear[test] = own[test] @ precision / precision.diagonal()
        signed[:, KINDS * number : KINDS * (number + 1)] = np.stack([own, linear, curved], axis=1)[
            ..., :tags
        ]
        precisions.append(_precision(own, whole, whole))
    signed[:, -1] = (
        sum(padded[-count - k : len(padded) - k, 2, :tags] for k in range(NOISE_MEDIANS))
        / NOISE_MEDIANS
    )
    known[:, -1] = unbroken >= NOISE_MEDIANS
    signed *= known[:, :, None]

    usual = np.abs(signed).sum(axis=0) / np.maximum(known.sum(axis=0), 1)[:, None] + 1e-9
    monitor = replace(monitor, precision=np.array(precisions), usual=usual)
    earlier = np.ones((tuning.VOLATILITY_MEDIANS + monitor.reach - 1, *shape))
    sizes, _ = monitor.scaled(np.where(known[:, :, None], np.abs(signed), np.nan), earlier)
    sizes = confirmed(sizes, 0 * sizes[:1])
    steps = np.sort(np.abs(np.diff(data.z, axis=0)), axis=0)
    still = (steps < 1e-9).sum(axis=0)
    digit = steps[
        np.minimum(still + (len(steps) - still) // 4, len(steps) - 1), np.arange(tags)
    ] * (still > 0.2 * len(steps))
    limit = np.full(shape, _UNUSED)
    lengths = [*windows.sum(axis=1).tolist(), NOISE_MEDIANS]
    for first, length in zip(range(0, shape[0], KINDS), lengths, strict=True):
        mine, rows = slice(first, first + KINDS), known[:, first]
        if rows.sum() >= _LEAST_WINDOWS * length:
            bound = _bound(signed[rows, mine], sizes[rows, mine], data.budget.false_rate)
            if length > NOISE_MEDIANS:
                bound[:CURVED] = np.maximum(
                    bound[:CURVED], tuning.LEAST_DIGITS * digit / _CALM_SCALE
                )
                bound[CURVED] = np.maximum(bound[CURVED], tuning.LEAST_CURVED_LIMIT)
            else:
                bound = np.maximum(bound, tuning.LEAST_DIGITS * digit)
            limit[mine] = control_limits(
                sizes[:, mine],
                bound,
                replace(data.budget, widening=1 + tuning.SHORT_CONTRAST_ROWS / len(seen)),
                stride,
            )
    statistics = np.maximum.reduceat((sizes / limit).max(axis=2), [0, KINDS, 2 * KINDS], axis=1)
    held_out = np.vstack([np.zeros((1, len(STATISTICS))), statistics])[
        np.arange(len(seen)) // stride
    ]
    return Fitted(replace(monitor, limit=limit), held_out, calibrated=True)


def _precision(contrasts: Floats, learn: Flags, whole: Flags) -> Floats:
    x, overall = contrasts[learn], (contrasts[whole] ** 2).sum(axis=0) / max(whole.sum(), 1)
    ridge = tuning.CONTRAST_RIDGE * overall + 1e-12
    return np.asarray(np.linalg.inv(x.T @ x / max(len(x), 1) + np.diag(ridge)))


def _bound(signed: Floats, sizes: Floats, false_rate: float) -> Floats:
    """(kinds, tags): Student's bound for each contrast of one window, or for the noise."""
    count, kinds, tags = signed.shape
    rate = false_rate / tuning.ROWS_PER_EVENT / (kinds * tags)
    effective = effective_sample_size(signed.reshape(count, -1)).reshape(kinds, tags)
    if kinds == 1:
        return np.asarray(sizes.mean(axis=0) + sizes.std(axis=0) * student_bound(effective, rate))
    rms = np.sqrt((sizes * sizes).mean(axis=0))
    # A tag that has gone in one straight line has shown one slope, however many rows it has.
    trend = signed[:, OWN].mean(axis=0) ** 2 / ((signed[:, OWN] ** 2).mean(axis=0) + 1e-300)
    effective[OWN] = np.minimum(effective[OWN], 1 / (trend + 1e-9) + 1)
    bound = rms * student_bound(effective, rate)
    # Nor can its relation to the others be known any better.
    doubt = bound[OWN] - 2 * rms[OWN] * student_bound(np.array([np.inf]), rate)
    bound[LINEAR] = np.maximum(bound[LINEAR], doubt)
    return np.asarray(bound + 1e-9)


CONTRASTS = Method(fit, STATISTICS)
