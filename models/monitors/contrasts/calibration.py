"""Learns the contrasts monitor, and sets each contrast's control limit on held-out rows."""

from dataclasses import replace

import numpy as np

from offnorm.models import tuning
from offnorm.models.errors import ModelError
from offnorm.models.gaussian import ages, lagged_mean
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
from offnorm.models.rows import Flags, Floats, Ints

_MEDIANS_PER_COMPONENT_AND_TAG = 20
_FOLDS = 4
_LEAST_WINDOWS = 4
"""A contrast is left unused unless the history holds so many of its windows."""
_CALM_SCALE = 0.5
"""About what a contrast is divided by after a spell in which its tag stood still."""
_UNUSED = 1e12
_GLITCH_SHARE = 0.001
_COARSE_SHARE = 0.2
"""A tag that repeats its value so often is rounded coarsely beside its noise."""


def fit(data: Training) -> Fitted:
    if data.length > 1:
        raise ModelError("the contrasts monitor is for continuous units; leave it out for batches")
    seen, stride, tags = np.hstack([data.z, data.context]), tuning.STRIDE, data.z.shape[1]
    ends = np.arange(stride, len(seen), stride)
    groups = seen[ends[:, None] + np.arange(-stride, 1)]
    monitor = _without_limits(seen, median_of(groups[:, 1:]), tags, data.turn)
    # The medians in a row, up to each one, that have no break among their rows.
    unbroken = ages(data.fresh)[ends] // stride
    monitor, signed, known = _held_out_contrasts(monitor, groups, unbroken)
    earlier = np.ones((monitor.volatility_medians + monitor.reach - 1, *monitor.usual.shape))
    sizes, _ = monitor.scaled(np.where(known[:, :, None], np.abs(signed), np.nan), earlier)
    sizes = confirmed(sizes, 0 * sizes[:1])
    limit = _limits(monitor, signed, sizes, known, data)
    statistics = np.maximum.reduceat((sizes / limit).max(axis=2), [0, KINDS, 2 * KINDS], axis=1)
    held_out = np.vstack([np.zeros((1, len(STATISTICS))), statistics])
    by_row = held_out[np.arange(len(seen)) // stride]
    return Fitted(replace(monitor, limit=limit), by_row, calibrated=True)


def _without_limits(seen: Floats, medians: Floats, tags: int, turn: Floats) -> Contrasts:
    count, columns = medians.shape
    components = count // (_MEDIANS_PER_COMPONENT_AND_TAG * columns)
    windows, ones = np.array(tuning.WINDOWS), np.ones((2 * KINDS + 1, tags))
    return Contrasts(
        stride=tuning.STRIDE,
        windows=windows,
        precision=np.tile(np.eye(columns), (len(windows), 1, 1)),
        mixture=fit_mixture(medians, min(max(components, 1), tuning.MIXTURE_COMPONENTS)),
        turn=turn,
        roughest=2 * np.quantile(np.abs(np.diff(seen, axis=0)), 1 - _GLITCH_SHARE, axis=0) + 1e-9,
        usual=ones,
        limit=ones,
        volatility_medians=tuning.VOLATILITY_MEDIANS,
        volatility_power=tuning.VOLATILITY_POWER,
    )


def _held_out_contrasts(
    monitor: Contrasts, groups: Floats, unbroken: Ints
) -> tuple[Contrasts, Floats, Flags]:
    """The monitor with its relations; each contrast (n, contrasts, tags) under relations that were
    learned without it; and where those are known (n, contrasts).
    """
    median, (contrasts, tags) = median_of(groups[:, 1:]), monitor.usual.shape
    count, columns = median.shape
    fold = np.arange(count) * _FOLDS // count
    summary = np.stack([median, median, monitor.roughness(groups)], axis=1)
    for test in (fold % 2 == 0, fold % 2 == 1):
        mixture = fit_mixture(median[~test], len(monitor.mixture.shares))
        summary[test, 1] = mixture.residuals(median[test])
    padded = np.concatenate([np.zeros((monitor.windows.sum(axis=1).max(), 3, columns)), summary])

    signed, known = np.zeros((count, contrasts, tags)), np.zeros((count, contrasts), np.bool_)
    precisions = []
    for number, window in enumerate(monitor.windows.tolist()):
        mine, whole = slice(KINDS * number, KINDS * (number + 1)), unbroken >= sum(window)
        own, curved = monitor.differences(padded, window, count)
        linear = np.zeros_like(own)
        for test in (fold == k for k in range(_FOLDS)):
            precision = _precision(own, whole & ~test, whole)
            linear[test] = own[test] @ precision / precision.diagonal()
        signed[:, mine] = np.stack([own, linear, curved], axis=1)[..., :tags]
        known[:, mine] = whole[:, None]
        precisions.append(_precision(own, whole, whole))
    signed[:, -1] = lagged_mean(padded[:, 2, :tags], NOISE_MEDIANS, 0, count)
    known[:, -1] = unbroken >= NOISE_MEDIANS
    signed *= known[:, :, None]
    usual = np.abs(signed).sum(axis=0) / np.maximum(known.sum(axis=0), 1)[:, None] + 1e-9
    return replace(monitor, precision=np.array(precisions), usual=usual), signed, known


def _limits(
    monitor: Contrasts, signed: Floats, sizes: Floats, known: Flags, data: Training
) -> Floats:
    budget = replace(data.budget, widening=1 + tuning.SHORT_CONTRAST_ROWS / len(data.z))
    least = tuning.LEAST_DIGITS * _last_digit(data.z)
    limit = np.full(monitor.usual.shape, _UNUSED)
    lengths = [*monitor.windows.sum(axis=1).tolist(), NOISE_MEDIANS]
    for first, length in zip(range(0, len(limit), KINDS), lengths, strict=True):
        mine, rows = slice(first, first + KINDS), known[:, first]
        if rows.sum() < _LEAST_WINDOWS * length:
            continue
        bound = _bound(signed[rows, mine], sizes[rows, mine], budget.false_rate)
        if len(bound) == KINDS:
            bound[:CURVED] = np.maximum(bound[:CURVED], least / _CALM_SCALE)
            bound[CURVED] = np.maximum(bound[CURVED], tuning.LEAST_CURVED_LIMIT)
        else:
            bound = np.maximum(bound, least)
        limit[mine] = control_limits(sizes[:, mine], bound, budget, monitor.stride)
    limit[-1] *= tuning.NOISE_MARGIN
    # To step is what a set point does.
    limit[:, data.set_points] = _UNUSED
    return limit


def _last_digit(z: Floats) -> Floats:
    """(tags,): a small step of each tag that is rounded coarsely; 0 for any other."""
    steps = np.sort(np.abs(np.diff(z, axis=0)), axis=0)
    still = (steps < 1e-9).sum(axis=0)
    lower_quartile = np.minimum(still + (len(steps) - still) // 4, len(steps) - 1)
    coarse = still > _COARSE_SHARE * len(steps)
    return np.asarray(steps[lower_quartile, np.arange(z.shape[1])] * coarse)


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
