"""Finds the distinct ways in which a plant ran, in history that has no labels.

Rows are split wherever some direction shows an empty valley between two clusters. Clusters that
differ in too few tags to be more than one moved set point are then joined again.
"""

from itertools import combinations

import numpy as np

from offnorm.models.drift import drift_multiple
from offnorm.models.examples import Examples
from offnorm.models.limits import effective_sample_size
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import moments

_VALLEY = 10.0
"""How much emptier a valley is than the thinner cluster. Two normal curves must be 5 sd apart."""
_APART = 4.0
"""Standard deviations between two clusters, in a tag that tells them apart."""
_CHANCE = 6
"""A few points show valleys by chance, so a cluster of this many must lie twice as far apart."""
_SAMPLE = 4000
_MOST_CLUSTERS = 64
_POINTS_PER_BATCH = 20
_LEAST_STAY = 10
"""The rows that a visit to a cluster lasts on average. Less is noise on a coarse tag."""
_AXES, _AXIS_ROUNDS = 4, 8
_MOST_STATES, _TWO_STATES = 8, 0.05
"""Kurtosis less squared skewness is 1 for two values alone, and within this of 1 for two states."""
_DIFFERING_SHARE, _LEAST_DIFFERING = 0.1, 2
_WINDOWS = 100
"""Density is measured over windows of points, at most so many side by side."""


def median_and_spread(x: Floats) -> tuple[Floats, Floats]:
    """Each column's median and standard deviation by quantiles, so wild rows have little say."""
    low, middle, high = np.quantile(x, [0.16, 0.5, 0.84], axis=0)
    return middle, (high - low) / 2


def without_gaps(values: Floats) -> Floats:
    """Missing values drawn in as straight lines; 0 in a column that has none."""
    holed = np.flatnonzero(np.isnan(values).any(axis=0))
    out = values.copy() if len(holed) else values
    for j in holed:
        seen = np.flatnonzero(~np.isnan(values[:, j]))
        out[:, j] = np.interp(np.arange(len(out)), seen, values[seen, j]) if len(seen) else 0.0
    return out


def outlines(examples: Examples, values: Floats) -> tuple[Floats, Ints]:
    """Each batch as one row of a few points per tag, and each row's batch among those."""
    _, starts, batch = np.unique(examples.batch, return_index=True, return_inverse=True)
    lengths = np.diff(starts, append=len(values))
    points = starts[:, None] + np.linspace(0, lengths - 1, _POINTS_PER_BATCH).T.astype(np.int64)
    return values[points].reshape(len(starts), -1), batch


def clusters(x: Floats, least: int, in_time: bool) -> Ints:
    """A cluster number for each row of x. No cluster has fewer than `least` rows."""
    found: list[Ints] = []
    pending = [np.arange(len(x))]
    while pending:
        rows = pending.pop(0)
        room = len(found) + len(pending) < _MOST_CLUSTERS
        side = _split(x, rows, least, in_time) if room and len(rows) >= 2 * least else None
        if side is None:
            found.append(rows)
        else:
            pending += [rows[side], rows[~side]]
    shapes = [median_and_spread(x[_sample(rows)]) for rows in found]
    needed = min(tags_to_differ((np.array(shapes)[:, 1] > 0).any(axis=0).sum()), x.shape[1])
    if in_time and len(found) > 1:
        shapes = [
            (centre, spread * np.hypot(1, _drift(x[_sample(rows)])))
            for (centre, spread), rows in zip(shapes, found, strict=True)
        ]
    number = np.arange(len(found))
    for a, b in combinations(range(len(found)), 2):
        far = _APART * (1 + _CHANCE / min(len(found[a]), len(found[b])))
        if (apart(shapes[a], shapes[b]) > far).sum() < needed:
            number[number == number[b]] = number[a]
    out = np.empty(len(x), dtype=np.int64)
    for rows, cluster in zip(found, number, strict=True):
        out[rows] = cluster
    return out


def _drift(x: Floats) -> Floats:
    """How far each tag of a cluster may have wandered on to the next, in standard deviations.

    One that is steady through half of the cluster does not wander: it has a ramp at one end.
    """
    whole, *halves = (drift_multiple(effective_sample_size(y)) for y in (x, *np.array_split(x, 2)))
    return np.asarray(whole * (np.min(halves, axis=0) > 0))


def tags_to_differ(tags: int) -> float:
    """How many tags must tell two modes apart. Fewer may be no more than one moved set point."""
    return max(_DIFFERING_SHARE * tags, _LEAST_DIFFERING)


def apart(a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> Floats:
    """For each column, the standard deviations between two clusters' medians."""
    return np.asarray(np.abs(a[0] - b[0]) / (np.hypot(a[1], b[1]) / 2**0.5 + 1e-300).clip(1e-150))


def _sample(rows: Ints) -> Ints:
    if len(rows) <= _SAMPLE:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, replace=False))


def _axes(z: Floats) -> Floats:
    """The directions to look along: the leading principal axes, by subspace iteration.

    Tags with two states are added, since those axes may have mixed them with all else that moves.
    """
    axes = np.random.default_rng(0).standard_normal((z.shape[1], min(_AXES, *z.shape)))
    for _ in range(_AXIS_ROUNDS):
        axes = np.linalg.qr(z.T @ (z @ axes))[0]
    excess = np.mean(z**4, axis=0) - np.mean(z**3, axis=0) ** 2 - 1
    two_states = np.flatnonzero(np.abs(excess) < _TWO_STATES)[:_MOST_STATES]
    return np.hstack([axes, 1.0 * (np.arange(z.shape[1])[:, None] == two_states)])


def _split(x: Floats, rows: Ints, least: int, in_time: bool) -> Flags | None:
    """The rows on one side of the deepest valley, if there is one."""
    sample = x[_sample(rows)]
    mean, spread = moments(sample)
    spread[spread <= 1e-12 * np.abs(mean)] = np.inf
    z = (sample - mean) / spread
    axes = _axes(z)
    k = max(least * len(z) // len(rows) // 2, len(z) // _WINDOWS, 3)
    ordered = np.sort(z @ axes, axis=0)
    widths = ordered[k:] - ordered[:-k] + 1e-9
    if len(widths) <= 2 * k:
        return None
    left, right = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    depth = widths[k:-k] / np.maximum(left[: -2 * k], right[2 * k :])
    for axis in np.argsort(-depth.max(axis=0)):
        if depth[:, axis].max() < _VALLEY:
            break
        start = int(depth[:, axis].argmax()) + k
        window = ordered[start : start + k + 1, axis]
        widest = np.diff(window).argmax()
        weights = axes[:, axis] / spread
        side = (x @ weights)[rows] - mean @ weights > window[widest : widest + 2].mean()
        smaller = min(side.sum(), (~side).sum())
        stays = not in_time or smaller >= _LEAST_STAY * np.diff(side).sum() / 2
        if smaller >= least and stays:
            return np.asarray(side)
    return None
