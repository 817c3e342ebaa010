"""Learns a unit's stops, and how it passes from one way of running to another."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.training.clusters import median_and_spread, without_gaps
from offnorm.models.transitions import Pattern, Stop

STOPPED, NOWHERE = -1, -2
"""In place of a group's number: the unit had stopped, or the row belongs to no group."""
_APART, _UNSETTLED = 4.0, 4.5
"""In standard deviations: between two ways of running, and from one that is under way."""
_SHARE, _NEAR = 0.6, 0.25
_SETTLED_ROWS = 5
_LONGEST = 1500
_ALLOWANCE = 1.5


def is_shutdown(x: Floats, running: Floats) -> bool:
    """Whether, beside the rows `running`, many tags in x are at zero or most have gone quiet."""
    (level, _), (usual, spread) = median_and_spread(x), median_and_spread(running)
    noise, usual_noise = (np.median(np.abs(np.diff(y, axis=0)), axis=0) for y in (x, running))
    moving = usual_noise > 0
    if not moving.any():
        return False
    quiet = noise < 0.1 * usual_noise
    zero = (np.abs(level) < 0.03 * np.abs(usual)) & (np.abs(usual) > 5 * spread)
    lively = ((np.abs(usual) < 0.03 * np.abs(level)) & moving).any()
    return bool(quiet[moving].mean() > 0.5 or (zero[moving].mean() >= 0.3 and not lively))


def learn_stop(stopped: Floats, running: Floats, watched: Ints) -> Stop | None:
    """From the values (n, tags) in a kind of stop, and those of all running."""
    x, others = (without_gaps(rows[:, watched]) for rows in (stopped, running))
    (level, own), (low, high) = median_and_spread(x), np.quantile(others, [0.02, 0.98], axis=0)
    gap = np.maximum(low - level, level - high)
    seen = np.isnan(stopped[:, watched]).mean(axis=0) < 0.5
    marks = seen & (gap > np.maximum((high - low) / 2, 2 * own)) & (gap > 0)
    if not marks.any():
        return None
    near = np.maximum(_NEAR * gap, np.minimum(3 * own, gap / 2))
    at_rest = Pattern(watched[marks], (level - near)[marks], (level + near)[marks], _SHARE)
    both = np.vstack([x, others])[:, alive := seen & ~marks]
    reach = np.ptp(both, axis=0)
    return Stop(
        at_rest, Pattern(watched[alive], both.min(axis=0) - reach, both.max(axis=0) + reach, 0.5)
    )


class Passage(NamedTuple):
    """The rows `start` to `stop`, which may be none, between two groups or a group and a stop."""

    start: int
    stop: int
    before: int
    after: int


def find_passages(x: Floats, group: Ints, adjoins: Flags, after_stop: Flags) -> list[Passage]:
    """x are the watched tags less what the context explains, and `group` is each row's.

    adjoins:    the row follows on from the one before in time.
    after_stop: the running tag had the unit stopped just before the row.
    """
    boundaries = after_stop | (adjoins & (np.diff(group, prepend=group[:1]) != 0))
    if not boundaries.any():
        return []
    settled = group == STOPPED
    for number in np.unique(group[group >= 0]):
        settled[group == number] = _settled(x[group == number])
    found = []
    starts = np.flatnonzero(~adjoins | after_stop).tolist()
    for first, last in pairwise([*starts, len(x)]):
        rows = first + np.flatnonzero(settled[first:last])
        if after_stop[first] and len(rows):
            found.append(Passage(first, rows.item(0), STOPPED, group.item(rows[0])))
        for at in np.flatnonzero(np.diff(group[rows])).tolist():
            found.append(
                Passage(rows.item(at) + 1, rows.item(at + 1), *group[rows[at : at + 2]].tolist())
            )
    return [each for each in found if each.stop - each.start <= _LONGEST]


def _settled(x: Floats) -> Flags:
    """The rows of one group that lie in a run of ordinary ones."""
    centre, spread = median_and_spread(x)
    ordinary = (np.abs(x - centre) <= _UNSETTLED * np.where(spread > 0, spread, np.inf)).all(axis=1)
    inner = moving_mean(np.asarray(ordinary, np.float64), _SETTLED_ROWS // 2) == 1
    return np.asarray(
        ordinary & (moving_mean(np.asarray(inner, np.float64), _SETTLED_ROWS // 2) > 0)
    )


def allowance(passages: Sequence[Passage]) -> int:
    """The rows that such a passage may take in future."""
    return ceil(_ALLOWANCE * max(each.stop - each.start for each in passages))


def way_out(examples: Examples, leaving: Flags, arriving: Flags, watched: Ints) -> Pattern | None:
    """The first sign of it: most of the tags that differ have left their range in its direction."""
    (centre, spread), (target, _) = (
        median_and_spread(without_gaps(examples.values[rows][:, watched]))
        for rows in (leaving, arriving)
    )
    known = np.isnan(examples.values[arriving][:, watched]).mean(axis=0) < 0.5
    differs = known & (np.abs(target - centre) > _APART * spread)
    if differs.sum() < 2:
        return None
    edge = centre + np.sign(target - centre) * np.maximum(
        3 * spread, 1e-3 * np.abs(target - centre)
    )
    low, high = np.where(target > centre, edge, -np.inf), np.where(target > centre, np.inf, edge)
    return Pattern(watched[differs], low[differs], high[differs], _SHARE)
