"""Finds what should not be learned: standstills, upsets that did not recur, abnormal batches."""

from typing import NamedTuple

import numpy as np

from offnorm.models import tuning
from offnorm.models.drift import wander_factor
from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean, spans
from offnorm.models.rows import Flags, Floats
from offnorm.models.scaling import fit_trajectory
from offnorm.models.training.filling import filled

_STILL_ROWS = 20
_STILL_FACTOR = 10
"""Where rows stand still more often than this, a standstill is so many times the usual length."""

# The core is the calmest share of the history. It is taken as normal while the rest is judged.
_CORE, _BATCH_CORE, _MOST_BATCH_CORE = 0.7, 0.8, 0.95
_AMPLE_ROWS, _AMPLE_CORE = 1000, 0.6
"""A longer history can spare more rows, so that a fault may fill a third of it."""
_ROUNDS = 3
_RIDGE = 0.01
_MAD_OF_NORMAL = 0.675
_FARTHEST_SD, _FARTHEST_BATCH_SD = 1e4, 10.0
_REACH = 7
"""Squares are averaged over so many rows either way."""
_TAGS_AT_ONCE, _ROWS_TO_LEARN = 100, 5000

_UPSET, _STIRRED = 30.0, 10.0
"""Mean squares, in the core's variance: one that marks an upset, and one that is part of it."""
_ABNORMAL_BATCH, _FEW_BATCHES = 14.0, 8
"""The same for a batch. It is doubled with a core of so few, which knows its own spread badly."""
_ALIKE = 4.0
"""Episodes whose mean squares are within this factor are of a size."""
_WIDESPREAD, _APART = 0.4, 0.1
"""Shares of the history: what recurring episodes span, and how far one lies from both ends."""
_MOST_ASIDE, _RESTLESS_ASIDE, _BRIEF_ASIDE = 0.4, 0.15, 0.05
"""The share that upsets may take, less if `_RESTLESS_EPISODES` are widespread, and else."""
_RESTLESS_EPISODES = 4
_LASTING_SHARE, _PLAIN_WANDER = 0.1, 2.0


def standstills(values: Floats, blind: Flags) -> Flags:
    """Rows in a long stretch in which no tag moved, as when a historian repeats its last value."""
    same = np.append(False, ~((values[1:] > values[:-1]) | (values[1:] < values[:-1])).any(axis=1))
    stretches = spans(same & ~blind)
    # Tags that are sampled much faster than they are updated stand still all the time.
    lengths = [stop - start for start, stop in stretches]
    usual = np.median(lengths) if len(lengths) > _STILL_FACTOR else 0
    still = np.zeros(len(values), dtype=np.bool_)
    for start, stop in stretches:
        still[start:stop] = stop - start >= max(_STILL_ROWS, _STILL_FACTOR * usual)
    return still


class Episode(NamedTuple):
    """Rows far from the calm majority, led by the column `tag`. One that `recurs` is normal."""

    start: int
    stop: int
    tag: int
    recurs: bool

    @property
    def rows(self) -> int:
        return self.stop - self.start

    def middle(self, fresh: Flags) -> slice:
        """Its rows, less those that the averaging may have added at an end that is no break."""
        start = self.start if not self.start or fresh[self.start] else self.start + _REACH
        stop = self.stop if self.stop == len(fresh) or fresh[self.stop] else self.stop - _REACH
        return slice(start, max(start, stop))


def episodes(x: Floats, missing: Flags, fresh: Flags) -> list[Episode]:
    """The episodes of one mode, in a level or a relation, with their lead-up and aftermath.

    x is (n, tags), with straight lines where values were `missing`. A `fresh` row does not follow
    on from the one before.
    """
    # A tag that is held between updates has no calm majority to speak of.
    lively, unrest = (np.diff(x, axis=0) != 0).mean(axis=0) > 0.5, np.zeros(x.shape)
    for part in np.array_split(np.arange(x.shape[1]), -(-x.shape[1] // _TAGS_AT_ONCE)):
        if len(tags := part[lively[part]]):
            unrest[:, tags] = _unrest(filled(np.where(missing[:, tags], np.nan, x[:, tags]), fresh))
    size = unrest.max(axis=1)
    stretches = [(a, b) for a, b in spans(size > _STIRRED) if size[a:b].max() > _UPSET]
    peaks = np.reshape([unrest[a:b].max(axis=0) for a, b in stretches], (-1, x.shape[1]))
    places, found = np.array([start / len(x) for start, _ in stretches]), []
    for (start, stop), peak in zip(stretches, peaks, strict=True):
        tag = int(peak.argmax())
        alike = places[peaks[:, tag] * _ALIKE >= peak[tag]]
        recurs = len(alike) >= tuning.RECURRENCES and _widespread(alike)
        found.append(Episode(*_unbroken(start, stop, fresh), tag, recurs))
    # An upset or two may seem to recur because those of other tags spill over into their residual.
    if sum(each.recurs for each in found) < tuning.RECURRENCES:
        found = [each._replace(recurs=False) for each in found]
    return _unless_restless(found, len(x))


def is_present_state(episode: Episode, x: Floats) -> bool:
    """Whether a plant that wanders has moved on for good. In a steady one, that is a fault."""
    if episode.stop < len(x) or episode.rows < _LASTING_SHARE * len(x):
        return False
    earlier = x[: episode.start]
    earlier = earlier[:, earlier.std(axis=0) > 0]
    return bool(earlier.size) and wander_factor(earlier / earlier.std(axis=0)) > _PLAIN_WANDER


def _unbroken(start: int, stop: int, fresh: Flags) -> tuple[int, int]:
    """The rows without any that the averaging alone has carried across a break in time."""
    breaks = start + 1 + np.flatnonzero(fresh[start + 1 : stop])
    first = int(breaks[breaks <= start + _REACH].max(initial=start))
    last = int(breaks[breaks >= stop - _REACH].min(initial=stop))
    return (first, last) if first < last else (start, stop)


def _unless_restless(found: list[Episode], rows: int) -> list[Episode]:
    """If some tag or other is nearly always astir, only the briefest upsets can be told."""
    upsets = [each for each in found if not each.recurs]
    places = np.array([each.start / rows for each in upsets])
    restless = len(upsets) >= _RESTLESS_EPISODES and _widespread(places)
    if sum(each.rows for each in upsets) <= (_RESTLESS_ASIDE if restless else _MOST_ASIDE) * rows:
        return found
    upsets.sort(key=lambda each: each.rows)
    brief = upsets[: (np.cumsum([each.rows for each in upsets]) <= _BRIEF_ASIDE * rows).sum()]
    return [each for each in found if each.recurs or each in brief]


def _widespread(places: Floats) -> bool:
    """Whether episodes are spread over the history. A fault that swings gives many, close by."""
    first, *between, last = places
    inside = any(first + _APART < each < last - _APART for each in between)
    return bool(last - first > _WIDESPREAD and inside)


def _unrest(x: Floats) -> Floats:
    """(n, tags): the largest mean square among each tag's level and residuals.

    The core is found by concentration steps: fit to the calmest rows, and choose those again.
    """
    tags = x.shape[1]
    middle = np.median(x, axis=0)
    spread = np.median(np.abs(x - middle), axis=0) / _MAD_OF_NORMAL
    z = (x - middle) / np.where(spread > 0, spread, x.std(axis=0))
    z = z.clip(-_FARTHEST_SD, _FARTHEST_SD)
    before = np.vstack([z[:1], z[:-1]])
    size = moving_mean(z**2, _REACH)
    for _ in range(_ROUNDS):
        worst = size.max(axis=1)
        share = _CORE if len(x) < _AMPLE_ROWS else _AMPLE_CORE
        core = np.flatnonzero(worst <= np.quantile(worst, share))
        core = core[:: len(core) // _ROWS_TO_LEARN + 1]
        centre = z[core].mean(axis=0)
        pairs = np.hstack([z[core] - centre, before[core] - centre])
        covariance = pairs.T @ pairs / len(core) + (_RIDGE + tags / len(core)) * np.eye(2 * tags)
        static = np.linalg.inv(covariance[:tags, :tags])
        dynamic = np.linalg.inv(covariance)[:, :tags]
        size = np.zeros_like(z)
        for now, past in ((np.eye(tags), None), (static, None), (dynamic[:tags], dynamic[tags:])):
            squares = ((z - centre) @ now + (0 if past is None else (before - centre) @ past)) ** 2
            usual = np.median(squares[:: len(z) // _ROWS_TO_LEARN + 1], axis=0) / _MAD_OF_NORMAL**2
            usual = np.maximum(usual, squares[core].mean(axis=0)) + 1e-12
            size = np.maximum(size, moving_mean(squares, _REACH) / usual)
    return size


def abnormal_batches(examples: Examples, least_spread: Floats, unlike_rows: int) -> Flags:
    """The rows of batches in which some tag lies far from the calm majority for long.

    The core is a share of the whole history, so the `unlike_rows` that are set aside count too.
    """
    share = min(_BATCH_CORE * (1 + unlike_rows / len(examples)), _MOST_BATCH_CORE)
    _, starts, batch = np.unique(examples.batch, return_index=True, return_inverse=True)
    lengths = np.diff(starts, append=len(batch))
    core = np.ones(len(starts), dtype=np.bool_)
    for _ in range(_ROUNDS):
        z = fit_trajectory(examples.take(core[batch]), least_spread).standardise(examples)
        squares = np.minimum(np.nan_to_num(z) ** 2, _FARTHEST_BATCH_SD**2)
        size = (np.add.reduceat(squares, starts) / lengths[:, None]).max(axis=1)
        core = size <= np.quantile(size, share, method="higher")
    return np.asarray((size > _ABNORMAL_BATCH * (1 + _FEW_BATCHES / core.sum()))[batch])
