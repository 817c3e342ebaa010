"""Finds the values in a history that are no measurements: missing-value codes and wild values.

Distances are in multiples of a tag's usual range, which no such value can stretch.
"""

import numpy as np

from offnorm.models.gaussian import known_mean, spans
from offnorm.models.rows import Flags, Floats
from offnorm.models.tags.kinds import USUAL_CODES, is_among

_LEAST_DISTINCT = 10
"""A tag with fewer distinct values has states, and no range."""
_ISOLATED, _ABSURD = 10.0, 1000.0
_BELOW_ZERO = 2.5
"""A code is known at this distance if it is the only negative value of its tag."""
_GLITCH_ROWS = 3
"""A real excursion lasts at least so long."""
_ERRATIC = 0.1
"""The share of its distance by which no real excursion jumps from row to row."""
_MOVED_SD = 3.0
_BEYOND = 0.25
"""The share of its whole range by which a tag may go further than in the history."""


def usual_range(column: Floats) -> tuple[float, float] | None:
    """The middle 80 % of the distinct values, so that a code has no say however often it comes."""
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) < _LEAST_DISTINCT:
        return None
    low, lower, upper, high = np.quantile(distinct, [0.1, 0.25, 0.75, 0.9]).tolist()
    # More than a tenth of them may be wild.
    return (low, high) if high - low < _ABSURD * (upper - lower) else (lower, upper)


def _distance(values: Floats, low: float, high: float) -> Floats:
    return np.asarray(np.maximum(low - values, values - high) / (high - low))


def unusual_codes(values: Floats, searched: Flags) -> list[float]:
    """Values that come again and again, exactly, far from all else that a `searched` tag reads.

    Zero is never one. Nor is a value that other tags move with, such as the speed of a pump that
    runs only now and then.
    """
    values = values.compress(searched, axis=1)
    values[np.isin(values, USUAL_CODES)] = np.nan
    candidates = [(j, code) for j, column in enumerate(values.T) for code in _isolated(column)]
    if not candidates:
        return []
    others = values.copy()
    for j, code in candidates:
        others[values[:, j] == code, j] = np.nan
    return sorted({code for j, code in candidates if not _moved(others, values[:, j] == code)})


def _isolated(column: Floats) -> list[float]:
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(distinct) < 2:
        return []
    only_negative = (distinct < 0) & (distinct[1] >= 0)
    if (usual := usual_range(column)) is None:
        found = only_negative & (-distinct > _ISOLATED * distinct[-1]) & (distinct[-1] > 0)
    else:
        far = _distance(distinct, *usual) > np.where(only_negative, _BELOW_ZERO, _ISOLATED)
        # A tag that passes through such values on its way has really gone there.
        gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
        found = far & (np.minimum(gaps[:-1], gaps[1:]) > usual[1] - usual[0])
    return [float(code) for code in distinct[found & (counts > 1) & (distinct != 0)]]


def _moved(values: Floats, rows: Flags) -> bool:
    """Whether any tag lies elsewhere in these rows. Two rows must lie twice as far as many."""
    centre = known_mean(values[~rows])
    spread = np.sqrt(known_mean((values[~rows] - centre) ** 2))
    far = _MOVED_SD * (1 + 2 / rows.sum()) * spread
    return bool((np.abs(known_mean(values[rows]) - centre) > far).any())


def plausible(values: Floats, codes: Floats) -> tuple[Floats, Floats]:
    """For each tag, the bounds outside which a code cannot be a reading."""
    rest = values.copy()
    for column in rest.T:
        column[is_among(column, codes)] = np.nan
    rest[wild(rest)] = np.nan
    low = np.nan_to_num(np.fmin.reduce(rest, initial=np.nan))
    high = np.nan_to_num(np.fmax.reduce(rest, initial=np.nan))
    return low - _BEYOND * (high - low), high + _BEYOND * (high - low)


def wild(values: Floats) -> Flags:
    """(n, tags): glitches far outside a tag's range, dropouts to zero, and absurd values.

    Learning one would stretch its tag's scale, and so blind the model to it.
    """
    found = np.zeros(values.shape, np.bool_)
    for j, column in enumerate(values.T):
        if (usual := usual_range(column)) is None:
            continue
        distance = _distance(column, *usual)
        far = distance > _ISOLATED
        if np.fmin.reduce(np.abs(column[column != 0])) > usual[1] - usual[0]:
            far |= (column == 0) & (distance > 1)
        for start, stop in spans(far):
            brief = stop - start < _GLITCH_ROWS
            found[start:stop, j] = brief or _is_absurd(distance[start:stop], column[start])
    return found


def _is_absurd(distance: Floats, first: float) -> bool:
    """Very far off, and stuck or erratic. A pump that seldom runs is far off too, but steady."""
    if distance.min() <= _ABSURD or first == 0:
        return False
    stuck = distance.min() == distance.max()
    return bool(stuck or np.median(np.abs(np.diff(distance))) > _ERRATIC * np.median(distance))
