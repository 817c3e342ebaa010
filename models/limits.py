"""Control limits. One principle sets them all: a limit must have held on rows that came later.

Each statistic is taken on held-out rows. Its limit is the wider of Student's prediction bound for
the effective sample size, and a margin beyond the highest peak that recurred. Then the history is
run forward, with limits from the part already seen. If that raises more events than `false_rate`
allows, the limits widen until it does not.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from offnorm.models import tuning
from offnorm.models.rows import Floats, Ints
from offnorm.models.settings import Settings

_TAIL_POINTS = 4000


def effective_sample_size(x: Floats) -> Floats:
    """How many independent rows each column of x (n, k) is worth, by the method of batch means."""
    count = len(x)
    size = np.full(x.shape[1], float(count))
    variance = x.var(axis=0) + 1e-20 * x[:1].sum(axis=0) ** 2 + 1e-300
    for pieces in (8, 32):
        if (length := count // pieces) > 1:
            means = x[: length * pieces].reshape(pieces, length, -1).mean(axis=1)
            share = np.clip(means.var(axis=0, ddof=1) / variance, 1e-9, 0.99)
            # Solved from share = 2 tau (length - tau) / length^2, which holds for slow AR(1) too.
            size = np.minimum(size, pieces * (1 - share) ** 0.5 / share)
    return np.asarray(np.maximum(size, 1.0))


def student_bound(sample_size: Floats, rate: float) -> Floats:
    """In standard deviations, what a new value exceeds on one side at this rate."""
    from scipy.special import stdtrit

    freedom = np.maximum(tuning.DEGREES_OF_FREEDOM * (sample_size - 1), 0.5)
    return np.asarray(-stdtrit(freedom, rate) * np.sqrt(1 + 1 / sample_size))


@dataclass(frozen=True)
class Budget:
    """What a unit's statistics may do in normal running.

    blocks:     (n,) numbers the stretches or batches, rising from 0. Each is at most one event.
    false_rate: the share of rows that may exceed one statistic's limits.
    margin:     how far beyond a recurring peak a limit lies.
    on_delay:   the rows for which a peak must last to be an event.
    widening:   for what the history has not shown, such as `drift.wander_factor`.
    """

    blocks: Ints
    false_rate: float
    margin: float
    on_delay: int
    widening: float = 1.0

    @classmethod
    def of(cls, batch: Ints | None, rows: int, settings: Settings, share: float) -> "Budget":
        """`share` is one statistic's part of the unit's `false_rate`."""
        from scipy.special import ndtri

        length = min(tuning.BLOCK_ROWS, rows // 8)
        blocks = np.arange(rows) * (rows // length) // rows if batch is None else batch
        margin = tuning.MARGIN if batch is None else 1 + tuning.FEW_BATCHES / (batch.max() + 1)
        margin *= float(ndtri(settings.false_rate) / ndtri(Settings.false_rate))
        return cls(blocks, settings.false_rate * share, margin, settings.on_delay)


def control_limits(excess: Floats, bound: Floats, budget: Budget, stride: int = 1) -> Floats:
    """Limits (averages, tags) for one statistic, which is the largest of its averages.

    excess: (n, averages, tags), how far each lay from its usual value on held-out rows. With a
            `stride`, there is one for every so many rows.
    bound:  (averages, tags), the least limits, from `student_bound`.
    """
    rows = len(budget.blocks)
    blocks = budget.blocks[::stride][: len(excess)]
    starts = np.flatnonzero(np.diff(blocks, prepend=-1))
    peaks = np.maximum.reduceat(_lasting(excess, -(-budget.on_delay // stride)), starts)

    def limits(seen: slice) -> Floats:
        ordered = np.sort(peaks[seen], axis=0)
        once = len(ordered) // tuning.RECURRENCE_BLOCKS
        recurring = ordered[-1 - min(once, tuning.MOST_RECURRENCES, len(ordered) // 4)]
        return np.asarray(np.maximum(bound, budget.margin * recurring))

    # The first half is run backwards from the second, so that every block is tried once.
    edges = np.linspace(0, len(peaks), tuning.FORWARD_FOLDS + 1).astype(int)
    surprise = [
        peaks[start:stop]
        / limits(slice(start) if 2 * start >= len(peaks) - 1 else slice(stop, None))
        for start, stop in pairwise(edges)
    ]
    by_tag = np.concatenate(surprise).max(axis=1)
    events = rows * budget.false_rate / tuning.ROWS_PER_EVENT
    allowed = min(int(events + len(peaks) / tuning.RECURRENCE_BLOCKS), len(peaks) // 4)
    # One wild tag widens only its own limits, which its peaks have done already.
    if by_tag.shape[1] > 2:
        by_tag[:, np.sort(by_tag, axis=0)[-1 - allowed].argmax()] = 0.0
    widening = np.sort(by_tag.max(axis=1))[-1 - allowed]
    return np.asarray(
        limits(slice(None)) * budget.widening * np.clip(widening, 1.0, tuning.MOST_WIDENING)
    )


def _lasting(x: Floats, rows: int) -> Floats:
    """The least of each row and those before it, so many in all."""
    out, done = x, 1
    while done < rows and (step := min(done, rows - done)) < len(x):
        out = np.concatenate([0 * out[:step], np.minimum(out[step:], out[:-step])])
        done += step
    return out


def pooled_limit(statistic: Floats, budget: Budget) -> float:
    """The control limit of a sum of squares over the tags, such as T² or SPE."""
    usual = float(np.sqrt(np.median(statistic)))
    bound = np.sqrt(kde_limit(statistic, budget.false_rate)) - usual
    excess = np.maximum(np.sqrt(statistic) - usual, 0.0)[:, None, None]
    return (usual + control_limits(excess, np.array([[max(bound, 1e-9)]]), budget).item()) ** 2


def kde_limit(statistic: Floats, rate: float) -> float:
    """The value that a statistic, never negative, exceeds at the given rate.

    The kernel is Gaussian on a logarithmic scale. Its width follows the number of independent
    rows, so a slow statistic that has shown little of its range gets a wider margin.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr

    logs = np.log(np.maximum(statistic, 1e-3 * statistic.mean() + 1e-12))
    middle, upper = np.quantile(logs, [0.7, 0.95])
    size = effective_sample_size(np.clip(logs, middle, None)[:, None])[0]
    width = max((upper - middle) / 1.12, 0.02) * size**-0.25 * 1.1
    tail = np.sort(logs)[-max(_TAIL_POINTS, int(5 * rate * len(logs))) :]

    def excess(limit: float) -> float:
        return float(ndtr((tail - limit) / width).sum() / len(logs) - rate)

    return float(np.exp(brentq(excess, tail[0] - 8 * width, tail[-1] + 8 * width, xtol=1e-10)))
