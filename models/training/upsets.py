"""Finds what should not be learned: standstills, upsets that did not recur, abnormal batches."""

from typing import NamedTuple

import numpy as np

from offnorm.models import tuning
from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean, spans
from offnorm.models.rows import Flags, Floats
from offnorm.models.scaling import fit_trajectory

_CORE = 0.7
"""The share of the history that is taken to be normal while the rest is judged."""
_AMPLE_ROWS, _AMPLE_CORE = 1000, 0.6
"""A longer history can spare more rows, so that a fault may fill a third of it."""
_UPSET = 30.0
"""A lasting mean square, in units of the core's variance, that marks an upset."""
_ALIKE = 4.0
"""Episodes whose mean squares are within this factor are of a size."""
_RESTLESS_SHARE = 0.15
_FEW_HOLES = 0.1
_REACH = 7
_TAGS_AT_ONCE = 100
_ROWS_TO_LEARN = 5000
_STILL_ROWS = 20


def standstills(values: Floats, blind: Flags) -> Flags:
    """Rows in a long stretch in which no tag moved, as when a historian repeats its last value."""
    same = np.append(False, ~((values[1:] > values[:-1]) | (values[1:] < values[:-1])).any(axis=1))
    stretches = spans(same & ~blind)
    # Tags that are sampled much faster than they are updated stand still all the time.
    lengths = [stop - start for start, stop in stretches]
    usual = np.median(lengths) if len(lengths) > 10 else 0
    still = np.zeros(len(values), dtype=np.bool_)
    for start, stop in stretches:
        still[start:stop] = stop - start >= max(_STILL_ROWS, 10 * usual)
    return still


class Episode(NamedTuple):
    """Rows far from the calm majority, led by the column `tag`. One that `recurs` is normal."""

    start: int
    stop: int
    tag: int
    recurs: bool


def episodes(x: Floats, holed: Flags) -> list[Episode]:
    """Of one mode, in a level or in a relation. Each takes in its lead-up and its aftermath.

    In the `holed` rows a missing value was drawn in, which would break a tight relation.
    """
    holed = holed | np.roll(holed, 1)
    trusted = ~holed if holed.mean() < _FEW_HOLES else np.ones_like(holed)
    groups = np.array_split(np.arange(x.shape[1]), -(-x.shape[1] // _TAGS_AT_ONCE))
    # A tag that is held between updates has no calm majority to speak of.
    lively, unrest = (np.diff(x, axis=0) != 0).mean(axis=0) > 0.5, np.zeros(x.shape)
    for group in (group[lively[group]] for group in groups):
        unrest[:, group] = _unrest(x[:, group], trusted) if len(group) else 0.0
    stretches = _stretches(unrest.max(axis=1))
    peaks = np.reshape(
        [unrest[start:stop].max(axis=0) for start, stop in stretches], (-1, x.shape[1])
    )
    starts, found = np.array([start for start, _ in stretches]), []
    for (start, stop), peak in zip(stretches, peaks, strict=True):
        tag = int(peak.argmax())
        alike = starts[peaks[:, tag] * _ALIKE >= peak[tag]] / len(x)
        found.append(
            Episode(start, stop, tag, len(alike) >= tuning.RECURRENCES and _throughout(alike))
        )
    lone = sorted(
        (each for each in found if not each.recurs), key=lambda each: each.stop - each.start
    )
    places = np.sort([each.start / len(x) for each in lone])
    most = _RESTLESS_SHARE if len(lone) > 3 and _throughout(places) else 1.1 - _CORE
    if sum(each.stop - each.start for each in lone) > most * len(x):
        # Some tag or other is nearly always astir. Only the briefest can be told from the rest.
        brief = np.cumsum([each.stop - each.start for each in lone]) <= 0.05 * len(x)
        return [each for each in found if each.recurs or each in lone[: brief.sum()]]
    return found


def _stretches(size: Floats) -> list[tuple[int, int]]:
    return [(a, b) for a, b in spans(size > _UPSET / 3) if size[a:b].max() > _UPSET]


def _throughout(places: Floats) -> bool:
    """Whether episodes are spread over the history. A fault that swings gives many, close by."""
    first, *between, last = places
    return bool(last - first > 0.4 and any(first + 0.1 < each < last - 0.1 for each in between))


def _unrest(x: Floats, trusted: Flags) -> Floats:
    """(n, tags): the largest smoothed square among each tag's level and residuals."""
    tags = x.shape[1]
    middle = np.median(x, axis=0)
    spread = np.median(np.abs(x - middle), axis=0) / 0.675
    z = ((x - middle) / np.where(spread > 0, spread, x.std(axis=0))).clip(-1e4, 1e4)
    before = np.vstack([z[:1], z[:-1]])
    size = moving_mean(z**2, _REACH)
    share = _CORE if len(x) < _AMPLE_ROWS else _AMPLE_CORE
    for _ in range(3):
        worst = size.max(axis=1)
        core = np.flatnonzero(worst <= np.quantile(worst, share))
        core = core[:: len(core) // _ROWS_TO_LEARN + 1]
        centre = z[core].mean(axis=0)
        pairs = np.hstack([z[core] - centre, before[core] - centre])
        covariance = pairs.T @ pairs / len(core) + (0.01 + tags / len(core)) * np.eye(2 * tags)
        static = np.linalg.inv(covariance[:tags, :tags])
        dynamic = np.linalg.inv(covariance)[:, :tags]
        size = np.zeros_like(z)
        for now, past in ((np.eye(tags), None), (static, None), (dynamic[:tags], dynamic[tags:])):
            signal = (z - centre) @ now + (0 if past is None else (before - centre) @ past)
            signal *= signal * trusted[:, None]
            # The median of a normal square is 0.455 variances.
            usual = np.median(signal[:: len(z) // _ROWS_TO_LEARN + 1], axis=0) / 0.455
            usual = np.maximum(usual, signal[core].mean(axis=0)) + 1e-12
            size = np.maximum(size, moving_mean(signal, _REACH) / usual)
    return size


def abnormal_batches(examples: Examples, least_spread: Floats) -> Flags:
    """The rows of batches in which some tag lies far from the calm majority for long."""
    _, starts, batch = np.unique(examples.batch, return_index=True, return_inverse=True)
    lengths = np.diff(starts, append=len(batch))
    core = np.ones(len(starts), dtype=np.bool_)
    for _ in range(3):
        z = fit_trajectory(examples.take(core[batch]), least_spread).standardise(examples)
        squares = np.minimum(np.nan_to_num(z) ** 2, 100.0)
        size = (np.add.reduceat(squares, starts) / lengths[:, None]).max(axis=1)
        core = size <= np.quantile(size, _CORE + 0.1, method="higher")
    # A small core knows its own spread badly.
    return np.asarray((size > 14 * (1 + 8 / core.sum()))[batch])
