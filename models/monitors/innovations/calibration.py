"""Sets the limit of every average of every tag, from held-out rows.

Each tag has limits of its own, so a wild tag blinds only itself. White noise gives the least
limits; the held-out rows, and doubt about how much they have shown, can only widen them.
"""

from dataclasses import replace
from itertools import repeat

import numpy as np

from offnorm.models.gaussian import moving_mean
from offnorm.models.limits import effective_rows, kde_limit, residual_drift, wander
from offnorm.models.monitors.innovations import averages
from offnorm.models.monitors.innovations.averages import (
    ECHO,
    FIRSTS,
    QUADRATIC,
    RATE,
    SOURCE,
    SQUARE,
)
from offnorm.models.monitors.innovations.monitor import STATISTICS, Innovations
from offnorm.models.monitors.innovations.predictor import (
    LEVEL,
    NONE_MISSING,
    RESIDUAL,
    SIGNALS,
    STATIC,
    TIED,
    Predictor,
    straighten,
)
from offnorm.models.monitors.innovations.regression import fit_predictor
from offnorm.models.monitors.protocol import Fitted, Method, Training
from offnorm.models.rows import Floats

SWINGS = 16
"""Slow averages see so small a drift that a level must have swung this often to be trusted."""
_TIME_CONSTANTS = 15
"""The history that an average needs, in its own time constants."""
_ROWS_PER_ECHO, _ROWS_TO_BEND = 450, 900
_FEW_ROWS, _FEW_BATCHES = 250, 8
"""A history this short doubles the limits. One six times as long adds a tenth."""
_HIDDEN_ROOM, _HIDDEN_ROWS = 2.4, 500
"""The most that a residual may yet drift, in its deviations, after a history of so few rows."""
_TIGHT = 2.0
"""A tag is in a relation if the others tell its value this many times better than its mean does."""
_BRIEF = (SOURCE >= SQUARE) | (np.isin(SOURCE, (RESIDUAL, STATIC)) & (RATE > 0.05))
"""The averages that one brief stage of a batch can raise. Each batch gives just one look at that
stage, so the history has shown little of their tails, and they get this margin."""
_BRIEF_MARGIN = 1.3


def fit(data: Training) -> Fitted:
    count, tags = data.z.shape
    if data.length == 1:
        drift = residual_drift(np.hstack([data.z, data.context]))[:tags]
        data = replace(data, wander=np.maximum(data.wander, drift))
    predictor, signals = fit_predictor(data)
    scale = _scale(signals, data)
    signals /= scale[data.places]
    bend = _bend(signals.reshape(count, SIGNALS, tags)) * (
        data.length == 1 and count >= _ROWS_TO_BEND
    )
    straighten(signals, bend)
    rates = np.maximum(RATE, min(_TIME_CONSTANTS / count, 0.2))[:, None]
    # A longer echo finds slower disturbances, but needs more history to tell them from misfit.
    span = min(count // _ROWS_PER_ECHO, 3) or 1
    means, _ = averages.inputs_of(signals, np.zeros((span, tags)))
    usual = np.maximum(means.mean(axis=0) * QUADRATIC, SOURCE[:, None] == SQUARE)
    means -= usual
    means *= rates
    for stretch in np.split(means, np.flatnonzero(data.fresh)[1:]):
        averages.average(stretch, 0 * usual, repeat(1 - rates), np.array(-np.inf), np.array(np.inf))

    rate = data.false_rate / (len(RATE) + 1)
    # Rows that a residual remembers. The estimate is noisy, so only a plain excess counts.
    memory = np.ones(tags)
    if data.length == 1:
        memory = np.maximum(0.35 * count / effective_rows(signals[:, :tags]), 1.0)
    each = zip(means.swapaxes(0, 1), SOURCE, rates[:, 0], strict=True)
    limit = np.array([_limit(mine, source, weight, memory, rate) for mine, source, weight in each])
    limit[SOURCE == ECHO] *= 1 + 0.1 * (span - 1)
    strays = 3 * _strays(predictor, signals, scale, data)
    limit = np.hypot(limit, strays[SOURCE]) + _swelling(strays[RESIDUAL] ** 2, span)
    if data.length > 1:
        limit[_BRIEF] *= _BRIEF_MARGIN
    else:
        limit = _with_hidden_drift(limit, _lasting(predictor) / scale, count, span)
    shortness = _FEW_BATCHES / len(np.unique(data.part)) if data.length > 1 else _FEW_ROWS / count
    limit *= 1 + shortness**1.3
    sizes = averages.sizes_of(means)
    sizes /= limit
    # Real tags have heavier tails than the formulas allow, which shows in the largest of them.
    for first, stop in zip(FIRSTS, [*FIRSTS[1:], None], strict=True):
        margin = max(kde_limit(sizes[:, first:stop].max(axis=(1, 2)), 2 * rate), 1.0)
        limit[first:stop] *= margin
        sizes[:, first:stop] /= margin
    squares = signals[:, :tags] ** 2
    shock = kde_limit(squares.sum(axis=1), rate)
    monitor = Innovations(predictor, scale, bend, rates, usual, limit, shock, span)
    return Fitted(monitor, monitor.statistics(squares, sizes), calibrated=True)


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


def _bend(signals: Floats) -> Floats:
    """The regression of each residual on the square of its tag's level, where it stands out.

    A slightly curved relation passes for straight until a rare, wide swing, and then cries wolf.
    """
    level = signals[:, LEVEL].clip(-3.5, 3.5)
    square = level**2 - np.mean(level**2, axis=0)
    square -= level * (square * level).sum(axis=0) / ((level**2).sum(axis=0) + 1e-9)
    bend = np.zeros(signals.shape[1:])
    for signal in range(LEVEL):
        products = signals[:, signal].clip(-4, 4) * square
        mean, error = products.mean(axis=0), products.std(axis=0) / effective_rows(products) ** 0.5
        bend[signal] = mean / (np.mean(square**2, axis=0) + 0.1) * (np.abs(mean) > 1.5 * error)
    return bend.clip(-0.2, 0.2)


def _limit(means: Floats, source: int, weight: float, memory: Floats, rate: float) -> Floats:
    """For one average (n, tags), limits that the largest tag exceeds at the given rate."""
    from scipy.special import fdtri, stdtrit

    count, tags = means.shape
    window = (2 - weight) / weight
    white = np.sqrt((2 if source == SQUARE else 1) / window)
    sizes = np.abs(means) if source < SQUARE else np.maximum(means, 0)
    seen = np.sqrt((1 if source < SQUARE else 2) * np.mean(sizes**2, axis=0))
    deviation = np.maximum(seen, white)
    limit = deviation * -stdtrit(2 * effective_rows(means) + 8, rate / (2 * tags))
    if source >= SQUARE:
        # This is a ratio of two variances, and a residual that follows itself gives each few terms.
        # An average has a longer tail than a plain window, hence the third.
        freedom = np.maximum(window / memory, 1), np.maximum(count / memory, 5)
        excess = (fdtri(*freedom, 1 - rate / tags / 3) - 1) * (0.5**0.5 if source == ECHO else 1)
        limit = np.maximum(limit, excess * np.maximum(deviation / white / np.sqrt(memory), 1))
    return np.asarray(np.maximum(limit, 1.1 * np.quantile(sizes, 1 - rate, axis=0)))


def _strays(predictor: Predictor, signals: Floats, scale: Floats, data: Training) -> Floats:
    """(sources, tags): how far each signal moves when the levels wander as far as they may."""
    tags = predictor.tags
    strays = np.zeros((ECHO + 1, tags))
    if data.length > 1:
        return strays
    lasting = _lasting(predictor)
    strays[:SIGNALS] = (np.sqrt(data.wander**2 @ lasting**2) / scale[0]).reshape(SIGNALS, tags)
    # Partners may wander together. But two tags that drift can look tied by chance, so a tie is
    # trusted only a little more than its tag.
    tied = signals[:, TIED * tags : (TIED + 1) * tags]
    swings = np.minimum(effective_rows(tied), 1.5 * data.swings)
    doubt = np.clip(SWINGS / swings - 1, 0, 1) ** 4
    strays[TIED] = np.maximum(doubt * strays[TIED], wander(tied, swings, SWINGS))
    return strays


def _lasting(predictor: Predictor) -> Floats:
    """(tags, SIGNALS * tags): where each signal settles under a lasting bias on each tag."""
    operator = predictor.operator(0, NONE_MISSING)
    by_lag = operator.reshape(-1, predictor.columns, operator.shape[1])
    return np.asarray(by_lag.sum(axis=0)[: predictor.tags])


def _with_hidden_drift(limit: Floats, lasting: Floats, count: int, span: int) -> Floats:
    """The limits with room for a slow swing in a relation, of which a short history shows little.

    Quick tags can hide one, as a controller's integral hides between its error and its valve. It
    shows as lags that absorb part of a lasting bias: if they absorb none there is no such swing,
    and if they absorb all the residual is safe from it.
    """
    own = lasting.reshape(len(lasting), SIGNALS, -1).diagonal(axis1=0, axis2=2)
    left = np.minimum(np.abs(own[RESIDUAL]) / own[STATIC], 1)
    tight = np.maximum(1 - (_TIGHT / own[STATIC]) ** 2, 0)
    room = _HIDDEN_ROOM * tight * 4 * left * (1 - left) * min(_HIDDEN_ROWS / count, 1) ** 2
    limit = np.hypot(limit, np.outer((SOURCE == RESIDUAL) + 2 * (SOURCE == STATIC), room))
    return np.asarray(limit + _swelling(2 * room**2, span))


def _swelling(square: Floats, span: int) -> Floats:
    """(averages, tags): what a drift of this square adds to a residual's square and echo."""
    return np.outer((SOURCE == SQUARE) + span**0.5 * (SOURCE == ECHO), square)


INNOVATIONS = Method(fit, STATISTICS, SWINGS)
