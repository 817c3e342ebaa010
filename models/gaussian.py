"""Lagged rows, and what a Gaussian says of the values that are missing from them."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offnorm.models.rows import Flags, Floats, Ints


def with_lags(rows: Floats, lags: int) -> Floats:
    """Each row after the first `lags`, joined to its predecessors: [x(t), x(t-1), ...]."""
    if not lags:
        return rows
    count = len(rows)
    return np.concatenate([rows[lags - k : count - k] for k in range(lags + 1)], axis=1)


def ages(fresh: Flags) -> Ints:
    """For each row, how many rows precede it without a break."""
    row = np.arange(len(fresh))
    return row - np.maximum.accumulate(np.where(fresh, row, 0))


def spans(flags: Flags) -> list[tuple[int, int]]:
    """Start and stop of each run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def patterns(missing: Flags) -> Iterator[tuple[Ints, Ints]]:
    """Each pattern of missing columns that occurs, with the rows that have it."""
    if len(missing) == 1:
        yield missing[0].nonzero()[0], np.zeros(1, np.int64)
        return
    holed = np.flatnonzero(missing.any(axis=1))
    if len(holed) < len(missing):
        yield holed[:0], np.delete(np.arange(len(missing)), holed)
    rows: dict[bytes, list[int]] = {}
    for row, pattern in zip(holed.tolist(), np.packbits(missing[holed], axis=1), strict=True):
        rows.setdefault(pattern.tobytes(), []).append(row)
    for alike in rows.values():
        yield missing[alike[0]].nonzero()[0], np.array(alike)


def fill(z: Floats, precision: Floats) -> Floats:
    """Centred rows with each NaN replaced by its expectation given the rest of its row."""
    missing = np.isnan(z)
    filled = np.where(missing, 0.0, z)
    for gone, rows in patterns(missing):
        if len(gone):
            ties = precision[gone]
            pull = ties @ filled[rows].T
            filled[np.ix_(rows, gone)] = -np.linalg.solve(ties[:, gone], pull).T
    return filled


def principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Variances, largest first, and their directions as columns."""
    variances, axes = np.linalg.eigh(covariance)
    return np.maximum(variances[::-1], 0.0), axes[:, ::-1]


def rank_for(variances: Floats, share: float = 0.85) -> int:
    """How many of the leading axes hold this share of the variance."""
    return int(np.searchsorted(np.cumsum(variances), share * variances.sum())) + 1


def moving_mean(x: Floats, reach: int) -> Floats:
    """The mean over `reach` rows either way, or as many as there are."""
    sums = np.concatenate([np.zeros_like(x[:1]), np.cumsum(x, axis=0)])
    row = np.arange(len(x))
    low, high = np.maximum(row - reach, 0), np.minimum(row + reach + 1, len(x))
    return np.asarray(((sums[high] - sums[low]).T / (high - low)).T)


def lagged_mean(x: Floats, length: int, lag: int, count: int) -> Floats:
    """For each of the last `count` rows, the mean of the `length` rows that end `lag` before it."""
    stop = len(x) - lag
    if count == 1:
        return np.asarray(np.add.reduce(x[stop - length : stop], keepdims=True) / length)
    windows = sliding_window_view(x[stop - count - length + 1 : stop], length, axis=0)
    return np.asarray(np.add.reduce(np.moveaxis(windows, -1, 0)) / length)


def known_mean(x: Floats) -> Floats:
    """The mean over the first axis without its NaNs; NaN where there is no value."""
    if not (missing := np.isnan(x)).any() and len(x):
        return np.asarray(x.mean(axis=0))
    count = len(x) - missing.sum(axis=0)
    return np.asarray(np.sum(x, axis=0, where=~missing) / np.where(count, count, np.nan))


def first_order_lag(x: Floats, poles: Floats, fresh: Flags) -> Floats:
    """y[t] = pole * y[t - 1] + (1 - pole) * x[t] for each column, and y = x at a fresh row."""
    decay = np.where(fresh[:, None], 0.0, poles)
    out, step = x * (1 - decay), 1
    # A parallel scan: each round doubles the rows that have been summed.
    while step < len(x) and decay.max() > 1e-17:
        out[step:] += decay[step:] * out[:-step]
        decay[step:], step = decay[step:] * decay[:-step], 2 * step
    return np.asarray(out)
