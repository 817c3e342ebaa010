"""Finds the values in a history that are no measurements: missing-value codes and wild glitches."""

import numpy as np

from offnorm.models.gaussian import known_mean, spans
from offnorm.models.rows import Flags, Floats
from offnorm.models.tags.kinds import USUAL_CODES

_LEAST_DISTINCT = 10
_ISOLATED, _ABSURD = 10.0, 1000.0
"""How many times a tag's range a value must lie beyond it."""
_GLITCH_ROWS = 3
_BEYOND = 0.25


def unusual_codes(values: Floats) -> list[float]:
    """Values that come again and again, exactly, far from all else that their tag reads.

    Zero is never one. Nor is a value that other tags move with, such as the speed of a pump that
    runs only now and then.
    """
    values = np.where(np.isin(values, USUAL_CODES), np.nan, values)
    candidates = [(j, code) for j, column in enumerate(values.T) for code in _isolated(column)]
    others = values.copy()
    for j, code in candidates:
        others[values[:, j] == code, j] = np.nan
    return sorted({code for j, code in candidates if not _is_a_state(values[:, j] == code, others)})


def _isolated(column: Floats) -> list[float]:
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(distinct) < _LEAST_DISTINCT:
        return []
    # Of the distinct values, so that a code has no say however often it comes.
    low, high = np.quantile(distinct, [0.1, 0.9])
    gap = np.maximum(low - distinct, distinct - high) / (high - low)
    negative = (distinct < 0) & (distinct[1] >= 0) & (gap > _ISOLATED / 4)
    found = ((gap > _ISOLATED) | negative) & (counts > 1) & (distinct != 0)
    # A tag that passes through such values on its way has really gone there.
    neighbours = np.diff(distinct, prepend=-np.inf, append=np.inf)
    alone = np.minimum(neighbours[:-1], neighbours[1:]) > high - low
    return [float(code) for code in distinct[found & alone]]


def _is_a_state(rows: Flags, others: Floats) -> bool:
    centre = known_mean(others[~rows])
    spread = np.sqrt(known_mean((others[~rows] - centre) ** 2))
    return bool((np.abs(known_mean(others[rows]) - centre) > (3 + 6 / rows.sum()) * spread).any())


def plausible(values: Floats, codes: Floats) -> tuple[Floats, Floats]:
    """For each tag, the bounds outside which a code cannot be a reading."""
    with np.errstate(over="ignore"):
        rest = np.where(
            np.isin(values.astype(np.float32), codes.astype(np.float32)), np.nan, values
        )
    rest[wild(rest)] = np.nan
    low, high = (
        np.nan_to_num(extreme.reduce(rest, initial=np.nan)) for extreme in (np.fmin, np.fmax)
    )
    return low - _BEYOND * (high - low), high + _BEYOND * (high - low)


def wild(values: Floats) -> Flags:
    """(n, tags): brief values far outside a tag's range, and absurd ones however long they last.

    Learning one would stretch its tag's scale, and so blind the model to it.
    """
    found = np.zeros(values.shape, np.bool_)
    for j, column in enumerate(values.T):
        if len(distinct := np.unique(column[~np.isnan(column)])) >= _LEAST_DISTINCT:
            low, high = np.quantile(distinct, [0.1, 0.9])
            gap = np.maximum(low - column, column - high) / (high - low)
            for start, stop in spans(gap > _ISOLATED):
                found[start:stop, j] = stop - start < _GLITCH_ROWS or (
                    gap[start:stop].min() > _ABSURD and column[start] != 0
                )
    return found
