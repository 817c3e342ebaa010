"""Finds what should not be learned: standstills, shutdowns, upsets and abnormal batches."""

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean, spans
from offnorm.models.rows import Flags, Floats
from offnorm.models.scaling import fit_trajectory
from offnorm.models.training.bursts import burst_noise, throughout
from offnorm.models.training.clusters import median_and_spread

_CORE = 0.7
"""The share of the history that is taken to be normal while the rest is judged."""
_AMPLE_ROWS, _AMPLE_CORE = 1000, 0.6
"""A longer history can spare more rows, so that a fault may fill a third of it."""
_UPSET = 30.0
"""A lasting mean square, in units of the core's variance, that marks an upset."""
_MANY_UPSETS = 5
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


def is_shutdown(x: Floats, running: Floats) -> bool:
    """Whether, beside the rows `running`, many tags in x are at zero or most have gone quiet."""
    (level, _), (usual, spread) = median_and_spread(x), median_and_spread(running)
    noise, usual_noise = (np.median(np.abs(np.diff(y, axis=0)), axis=0) for y in (x, running))
    moving = usual_noise > 0
    if not moving.any():
        return False
    quiet = noise < 0.1 * usual_noise
    zero = (np.abs(level) < 0.03 * np.abs(usual)) & (np.abs(usual) > 5 * spread)
    lively = (np.abs(usual) < 0.03 * np.abs(level)).any()
    return bool(quiet[moving].mean() > 0.5 or (zero[moving].mean() >= 0.3 and not lively))


def upsets(x: Floats) -> Flags:
    """Rows of one mode that lie far from its calm majority, in a level or in a relation."""
    groups = np.array_split(np.arange(x.shape[1]), -(-x.shape[1] // _TAGS_AT_ONCE))
    unrest = np.hstack([_unrest(x[:, group] + burst_noise(x[:, group])) for group in groups])
    if not unrest.shape[1]:
        return np.zeros(len(x), dtype=np.bool_)
    upset = np.zeros(len(x), dtype=np.bool_)
    episodes = _episodes(unrest.max(axis=1))
    # What came many times and filled much of the history will come again.
    habitual = len(episodes) >= _MANY_UPSETS and throughout(episodes, len(x))
    room = (1.1 - _CORE) * len(x) / (2 if habitual else 1)
    if sum(stop - start for start, stop in episodes) > room:
        # Some tag or other is nearly always astir. Only what briefly stirs many is an upset.
        episodes, room = _episodes(np.quantile(unrest, 0.6, axis=1)), 0.05 * len(x)
    for start, stop in sorted(episodes, key=lambda episode: episode[1] - episode[0]):
        upset[start:stop] = (room := room - (stop - start)) >= 0
    return upset


def _episodes(size: Floats) -> list[tuple[int, int]]:
    """An upset takes in its lead-up and its aftermath."""
    return [(a, b) for a, b in spans(size > _UPSET / 3) if size[a:b].max() > _UPSET]


def _unrest(x: Floats) -> Floats:
    """(n, tags): the largest smoothed square among each tag's level and residuals."""
    # A tag that is held between updates has no calm majority to speak of.
    x = x[:, (np.diff(x, axis=0) != 0).mean(axis=0) > 0.5]
    if not (tags := x.shape[1]):
        return x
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
            signal **= 2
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
