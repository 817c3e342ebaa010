"""Learns a unit's stops, and how it passes from one way of running to another."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scoring.transition import UNSEEN_CHANGE_ROWS
from offnorm.models.training.clusters import median_and_spread, without_gaps
from offnorm.models.transitions import Pattern, Stop

STOPPED, NOWHERE = -1, -2
"""In place of a group's number: the unit had stopped, or the row belongs to no group."""
_APART, _UNSETTLED = 4.0, 4.5
"""In standard deviations: between two ways of running, and from one that is under way."""
_LEFT_SD, _LEAST_WAY = 3.0, 1e-3
"""A tag has left its level by so many deviations, and by this share of its way at least."""
_MOST_TAGS = 0.6
"""The share of a pattern's tags that must match it."""
_RUNNING_QUANTILES = (0.02, 0.98)
_NEAR = 0.25
"""A tag is at rest within this share of the gap between its rest and its running."""
_QUIET, _ZERO, _CLEAR_OF_ZERO_SD = 0.1, 0.03, 5.0
"""In a stop, shares of a tag's usual noise and level, where that level is clear of zero."""
_MANY_AT_ZERO = 0.3
_SETTLED_ROWS = 5
_ALLOWANCE = 1.5
"""How much longer than any so far a passage may take."""
_MANY_PASSAGES, _ODD_LENGTH = 4, 2
"""Among so many passages, the longest counts as no more than this multiple of the next."""


def is_shutdown(x: Floats, running: Floats) -> bool:
    """Whether, beside the rows `running`, many tags in x are at zero or most have gone quiet."""
    (level, _), (usual, spread) = median_and_spread(x), median_and_spread(running)
    noise, usual_noise = (np.median(np.abs(np.diff(y, axis=0)), axis=0) for y in (x, running))
    moving = usual_noise > 0
    if not moving.any():
        return False
    quiet = noise < _QUIET * usual_noise
    clear_of_zero = np.abs(usual) > _CLEAR_OF_ZERO_SD * spread
    zero = clear_of_zero & (np.abs(level) < _ZERO * np.abs(usual))
    # A standby pump that has started in place of another makes it a mode.
    started = (moving & (np.abs(usual) < _ZERO * np.abs(level))).any()
    many_at_zero = zero[moving].mean() >= _MANY_AT_ZERO
    return bool(quiet[moving].mean() > 0.5 or (many_at_zero and not started))


def learn_stop(stopped: Floats, running: Floats, watched: Ints) -> Stop | None:
    """A kind of stop, from the values (n, tags) in it. None if no tag tells it from running."""
    x, others = (without_gaps(rows[:, watched]) for rows in (stopped, running))
    (level, noise), (low, high) = median_and_spread(x), np.quantile(others, _RUNNING_QUANTILES, 0)
    gap = np.maximum(low - level, level - high)
    seen = np.isnan(stopped[:, watched]).mean(axis=0) < 0.5
    resting = seen & (gap > np.maximum((high - low) / 2, 2 * noise))
    if not resting.any():
        return None
    near = np.maximum(_NEAR * gap, np.minimum(_LEFT_SD * noise, gap / 2))
    at_rest = Pattern(
        watched[resting], (level - near)[resting], (level + near)[resting], _MOST_TAGS
    )
    alive = seen & ~resting
    both = np.vstack([x, others])[:, alive]
    low, high, reach = both.min(axis=0), both.max(axis=0), np.ptp(both, axis=0)
    return Stop(at_rest, Pattern(watched[alive], low - reach, high + reach, 0.5))


class Passage(NamedTuple):
    """The rows `start` to `stop`, which may be none, between two groups or a group and a stop."""

    start: int
    stop: int
    before: int
    after: int


def find_passages(group: Ints, settled: Flags, adjoins: Flags, after_stop: Flags) -> list[Passage]:
    """The unsettled rows at each boundary between groups. `group` is each row's.

    adjoins:    the row follows on from the one before in time.
    after_stop: the running tag had the unit stopped just before the row.
    """
    found = []
    starts = np.flatnonzero(~adjoins | after_stop).tolist()
    for first, last in pairwise([*starts, len(group)]):
        rows = first + np.flatnonzero(settled[first:last])
        if after_stop[first] and len(rows):
            found.append(Passage(first, rows.item(0), STOPPED, group.item(rows[0])))
        for at in np.flatnonzero(np.diff(group[rows])).tolist():
            before, after = group[rows[at : at + 2]].tolist()
            found.append(Passage(rows.item(at) + 1, rows.item(at + 1), before, after))
    return [each for each in found if each.stop - each.start <= UNSEEN_CHANGE_ROWS]


def settled_rows(x: Floats, upset: Flags) -> Flags:
    """The rows of one group that lie in a run of ordinary ones.

    x are its tags less what the context explains. A long passage stretches their spread, so the
    rows that were found `upset` beside the calm majority are not ordinary either.
    """
    centre, spread = median_and_spread(x)
    near = np.abs(x - centre) <= _UNSETTLED * np.where(spread > 0, spread, np.inf)
    ordinary = near.all(axis=1) & ~upset
    inner = moving_mean(np.asarray(ordinary, np.float64), _SETTLED_ROWS // 2) == 1
    return ordinary & (moving_mean(np.asarray(inner, np.float64), _SETTLED_ROWS // 2) > 0)


def allowance(passages: Sequence[Passage]) -> int:
    """The rows that such a passage may take in future. One with a fault in it must not set them."""
    lengths = sorted(each.stop - each.start for each in passages)
    if len(lengths) >= _MANY_PASSAGES:
        lengths[-1] = min(lengths[-1], _ODD_LENGTH * max(lengths[-2], _SETTLED_ROWS))
    return ceil(_ALLOWANCE * lengths[-1])


def way_out(examples: Examples, leaving: Flags, arriving: Flags, watched: Ints) -> Pattern | None:
    """The first sign of a passage: most of the tags that differ have set out in its direction."""
    (centre, spread), (target, _) = (
        median_and_spread(without_gaps(examples.values[rows][:, watched]))
        for rows in (leaving, arriving)
    )
    known = np.isnan(examples.values[arriving][:, watched]).mean(axis=0) < 0.5
    differs = known & (np.abs(target - centre) > _APART * spread)
    if differs.sum() < 2:
        return None
    way = target - centre
    edge = centre + np.sign(way) * np.maximum(_LEFT_SD * spread, _LEAST_WAY * np.abs(way))
    low, high = np.where(target > centre, edge, -np.inf), np.where(target > centre, np.inf, edge)
    return Pattern(watched[differs], low[differs], high[differs], _MOST_TAGS)
