"""Sets the control limit of every EWMA of every tag, from held-out rows.

Each tag has limits of its own, so a wild tag blinds only itself. A signal that wandered has a tiny
effective sample size, so its limits lie far out, and the contrasts monitor watches it instead.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from offnorm.models import tuning
from offnorm.models.gaussian import moving_mean
from offnorm.models.limits import (
    control_limits,
    effective_sample_size,
    pooled_limit,
    student_bound,
)
from offnorm.models.monitors.innovations import averages
from offnorm.models.monitors.innovations.averages import (
    AUTOCOVARIANCE,
    FIRSTS,
    LAMBDA,
    QUADRATIC,
    SOURCE,
    SQUARE,
)
from offnorm.models.monitors.innovations.monitor import STATISTICS, Innovations
from offnorm.models.monitors.innovations.predictor import (
    LEVEL,
    RESIDUAL,
    SIGNALS,
    STATIC,
    Predictor,
    straighten,
)
from offnorm.models.monitors.innovations.regression import fit_predictor
from offnorm.models.monitors.protocol import Fitted, Method, Training
from offnorm.models.rows import Flags, Floats

_TIME_CONSTANTS = 15
"""The history that an EWMA needs, in its own time constants."""
_ROWS_PER_LAG = 450


def fit(data: Training) -> Fitted:
    count, tags = data.z.shape
    predictor, signals = fit_predictor(data)
    scale = _scale(signals, data)
    signals /= scale[data.places]
    curvature = np.zeros((SIGNALS, tags))
    if data.length == 1 and count >= tuning.ROWS_FOR_CURVATURE:
        curvature = _curvature(signals.reshape(count, SIGNALS, tags))
    straighten(signals, curvature)
    lambdas = np.maximum(LAMBDA, min(_TIME_CONSTANTS / count, 0.2))[:, None]
    # More lags find slower disturbances, but need more history to tell them from misfit.
    lags = min(count // _ROWS_PER_LAG, 3) or 1
    inputs, _ = averages.inputs_of(signals, np.zeros((lags, tags)))
    usual = np.maximum(inputs.mean(axis=0) * QUADRATIC, SOURCE[:, None] == SQUARE)
    inputs -= usual
    budget = replace(data.budget, widening=1.0)
    bound = np.zeros(usual.shape)
    # Rows that a residual remembers. The estimate is noisy, so only a plain excess counts.
    memory = np.ones(tags)
    if data.length == 1:
        memory = np.maximum(0.35 * count / effective_sample_size(signals[:, :tags]), 1.0)
    for k, (source, weight) in enumerate(zip(SOURCE, lambdas[:, 0], strict=True)):
        inputs[:, k] = _ewma(inputs[:, k], weight, data.fresh)
        bound[k] = _bound(inputs[:, k], source, weight, memory, budget.false_rate)
    if data.length == 1:
        bound = _with_unseen(bound, _drift_of_signals(predictor, data) / scale[0], count)
    sizes, limit = averages.sizes_of(inputs), np.zeros(usual.shape)
    for mine in (slice(*ends) for ends in pairwise([*FIRSTS, len(SOURCE)])):
        limit[mine] = control_limits(sizes[:, mine], bound[mine], budget)
    # The rows just before, or a tag's closest partners, absorb most of a plant's wander.
    wander, absorbed = data.budget.widening, max(data.budget.widening * tuning.LAGGED_WANDER, 1.0)
    limit *= np.where(np.isin(SOURCE, (STATIC, LEVEL)), wander, absorbed)[:, None]
    squares = signals[:, :tags] ** 2
    shock = pooled_limit(squares.sum(axis=1), replace(budget, widening=absorbed))
    monitor = Innovations(predictor, scale, curvature, lambdas, usual, limit, shock, lags)
    return Fitted(monitor, monitor.statistics(squares, sizes / limit), calibrated=True)


def _drift_of_signals(predictor: Predictor, data: Training) -> Floats:
    """(directions, signals): how far each may yet move, as levels drift and slopes change."""
    operator = predictor.operator(0, np.zeros(0, np.int64))
    by_lag = operator.reshape(-1, predictor.columns, operator.shape[1])
    # A tag that has gone in one straight line has shown one slope, however many rows it has.
    steps = np.diff(np.hstack([data.z, data.context]), axis=0)[~data.fresh[1:]]
    slope = steps.mean(axis=0)
    straightness = slope**2 / (np.mean(steps**2, axis=0) + 1e-300)
    turns = tuning.SLOPE_DRIFT * straightness * slope
    per_slope = np.tensordot(np.arange(len(by_lag)), by_lag, axes=1)
    return np.vstack([data.drift @ by_lag.sum(axis=0), turns[:, None] * per_slope])


def _with_unseen(bound: Floats, drift: Floats, rows: int) -> Floats:
    """The bounds, widened for drift (directions, signals) and for the misfit of a short history."""
    reach = tuning.UNSEEN_SD * np.linalg.norm(drift, axis=0).reshape(SIGNALS, -1)
    linear, bound = SOURCE < SQUARE, bound.copy()
    # A lone tag has no relation to get wrong.
    misfit = (tuning.SHORT_HISTORY_ROWS / rows) ** 2 * (bound.shape[1] > 1)
    unseen = np.hypot(reach[SOURCE[linear]], tuning.UNSEEN_SD * misfit)
    bound[linear] = np.hypot(bound[linear], unseen)
    bound[~linear] += reach[RESIDUAL] ** 2 + misfit
    return bound


def _ewma(x: Floats, weight: float, fresh: Flags) -> Floats:
    """Exponentially weighted moving average of each column of x, as in Roberts (1959).

    It starts from zero at each fresh row.
    """
    from scipy.signal import lfilter

    out = np.asarray(lfilter([weight], [1, weight - 1], x, axis=0))
    starts = np.flatnonzero(fresh[1:]) + 1
    # What each fresh row would have carried over is taken off again, for as long as it shows.
    fading = (1 - weight) ** np.arange(1, 30 / weight)[:, None]
    ends = np.minimum(np.append(starts[1:], len(x)), starts + len(fading))
    for start, end, carried in zip(starts.tolist(), ends.tolist(), out[starts - 1], strict=False):
        out[start:end] -= carried * fading[: end - start]
    return out


def _scale(signals: Floats, data: Training) -> Floats:
    """Each signal's size at each place, widened for a tag whose large values are not rare."""
    sums = np.zeros((data.length, signals.shape[1]))
    np.add.at(sums, data.places, signals**2)
    counts = np.bincount(data.places, minlength=data.length)[:, None].astype(np.float64)
    # A phase's Gaussian is right only on average, so one point of it may well be calmer.
    variance = np.full(sums.shape, 0.5 if data.length > 1 else 1.0)
    for reach in (1, 8):
        rows = moving_mean(counts, reach)
        near = np.where(rows > 0, moving_mean(sums, reach) / np.maximum(rows, 1e-9), 1.0)
        variance = np.maximum(variance, near)
    scale = np.sqrt(variance)
    tail = np.quantile(np.abs(signals) / scale[data.places], 0.999, axis=0)
    return np.asarray(scale * np.maximum(tail / 4, 1.0))


def _curvature(signals: Floats) -> Floats:
    """The regression of each residual on the square of its tag's level, where it stands out.

    A slightly curved relation passes for straight until a rare, wide swing, and then cries wolf.
    """
    level = signals[:, LEVEL].clip(-3.5, 3.5)
    square = level**2 - np.mean(level**2, axis=0)
    square -= level * (square * level).sum(axis=0) / ((level**2).sum(axis=0) + 1e-9)
    curvature = np.zeros(signals.shape[1:])
    for signal in range(LEVEL):
        products = signals[:, signal].clip(-4, 4) * square
        mean, error = (
            products.mean(axis=0),
            products.std(axis=0) / effective_sample_size(products) ** 0.5,
        )
        curvature[signal] = mean / (np.mean(square**2, axis=0) + 0.1) * (np.abs(mean) > 1.5 * error)
    return curvature.clip(-0.2, 0.2)


def _bound(ewma: Floats, source: int, weight: float, memory: Floats, rate: float) -> Floats:
    """For one EWMA (n, tags), the prediction bounds that the largest tag exceeds at this rate."""
    from scipy.special import fdtri

    count, tags = ewma.shape
    window = (2 - weight) / weight
    white = np.sqrt((2 if source == SQUARE else 1) / window)
    sizes = np.abs(ewma) if source < SQUARE else np.maximum(ewma, 0)
    seen = np.sqrt((1 if source < SQUARE else 2) * np.mean(sizes**2, axis=0))
    deviation = np.maximum(seen, white)
    known = white * student_bound(np.array([np.inf]), rate / (2 * tags))
    unknown = student_bound(effective_sample_size(ewma), rate / (2 * tags))
    bound = np.hypot(known, np.sqrt(deviation**2 - white**2) * unknown)
    if source >= SQUARE:
        # This is a ratio of two variances, and a residual that follows itself gives each few terms.
        # An EWMA has a longer tail than a plain window, hence the third.
        freedom = np.maximum(window / memory, 1), np.maximum(count / memory, 5)
        excess = fdtri(*freedom, 1 - rate / tags / 3) - 1
        excess *= 0.5**0.5 if source == AUTOCOVARIANCE else 1
        bound = np.maximum(bound, excess * np.maximum(deviation / white / np.sqrt(memory), 1))
    return np.asarray(bound)


INNOVATIONS = Method(fit, STATISTICS)
