"""Recognises each tag's kind, and its missing-value codes, from its history."""

from dataclasses import replace

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.gaussian import known_mean
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.settings import Kind, Settings
from offnorm.models.tags.codes import plausible, unusual_codes, wild
from offnorm.models.tags.kinds import LARGEST_VALUE, USUAL_CODES, Kinds, is_among
from offnorm.models.tags.survey import is_interpolated

# Counters.
_LEAST_RISES = 7
"""So many moves one way are no chance."""
_RISES_PER_RESET = 30
_RESET_FROM, _RESET_TO = 4, 2
"""In multiples of the largest rise: a reset falls from above the one to below the other."""
_MOST_COUNTS = 3600
"""A clock that counts seconds, sampled hourly."""
_EVEN = 0.01
"""Rises that differ by less than this share are one straight line."""

# Angles. Distances are shares of a turn.
_DEGREES, _RADIANS = 360.0, 2 * np.pi
_ROUNDING, _NEAR_THE_END, _WRAP = 0.001, 0.02, 0.8
_HALFWAY = (0.4, 0.6)

# Analysers and set points. Times are in rows.
_LEAST_UPDATES = 8
_CYCLES = range(3, 151)
_JITTERY_CYCLE = 10
"""In a cycle as long as this, an update may come a row early or late."""
_REGULAR_SHARE = 0.9
_MANY_VALUES, _UPDATES_PER_VALUE = 10, 4
"""A timer switches regularly too, but keeps returning to a few values."""
_LEAST_STEPS, _LEAST_HOLD = 4, 50
_MOST_PARTNERS = 3
_MOST_MISSING = 0.2
_SIGNIFICANT = 12.0
"""The F statistic that a partner needs. It is high because the best of many is taken."""


def recognise(
    tags: tuple[str, ...],
    values: Floats,
    fresh: Flags,
    settings: Settings,
    earlier: Kinds | None,
    was_watched: Flags,
    is_batch: bool,
) -> Kinds:
    """The kinds of the tags in `values` (n, tags). What the settings say overrides the data.

    `earlier` is what a previous model knew, under these tags, and its findings stand. A spell of
    rising does not turn a tag that it watched into a counter.
    """
    named, own = dict(settings.kinds), dict(settings.codes)
    for tag in (*named, *own):
        if tag not in tags:
            raise ModelError(
                f"{tag!r} is given a kind or missing values, but is not among the tags"
            )
    found = _with_codes(tags, values, own, earlier)
    values = np.where(found.is_code(values), np.nan, values)
    values[wild(values)] = np.nan
    kinds, (centre, turn) = [], np.zeros((2, len(tags)))
    for j, (tag, column) in enumerate(zip(tags, values.T, strict=True)):
        kind = was = Kind.MEASUREMENT if earlier is None else Kind(earlier.kinds[j])
        if tag in named:
            kind = Kind(named[tag])
        elif was in (Kind.MEASUREMENT, Kind.STATE):
            # A code may lie within a counter's range, where it would look like a reset.
            uncoded = _known(column[~is_among(column, found.codes)])
            counts = not was_watched[j] and _counts(uncoded, is_batch)
            kind = Kind.COUNTER if counts else _kind(column, fresh, is_batch)
        kinds.append(kind)
        if kind is Kind.ANGLE and was is Kind.ANGLE and earlier is not None:
            centre[j], turn[j] = earlier.centre[j], earlier.turn[j]
        elif kind is Kind.ANGLE:
            centre[j], turn[j] = _direction(_known(column))
    # A counter has no range. Should it really land on a code, little is lost.
    boundless = np.equal(kinds, Kind.COUNTER) & ~np.isin(tags, list(own))
    low, high = (np.where(boundless, 0.0, bound) for bound in (found.low, found.high))
    found = replace(found, kinds=tuple(kinds), low=low, high=high, centre=centre, turn=turn)
    return replace(found, nowcast=_nowcasts(found, values, earlier))


def _known(column: Floats) -> Floats:
    return column[~np.isnan(column)]


def _with_codes(
    tags: tuple[str, ...], values: Floats, own: dict[str, tuple[float, ...]], earlier: Kinds | None
) -> Kinds:
    """Measurements all, with their codes. A tag that has its `own` has no others."""
    count, free = len(tags), ~np.isin(tags, list(own))
    own_codes = np.full((count, max(map(len, own.values()), default=0)), np.nan)
    for tag, listed in own.items():
        own_codes[tags.index(tag), : len(listed)] = listed
    before = [] if earlier is None else earlier.codes.tolist()
    codes = np.unique([*USUAL_CODES, *before, *unusual_codes(values, free)])
    low, high = plausible(values, codes)
    low, high = np.where(free, low, -LARGEST_VALUE), np.where(free, high, LARGEST_VALUE)
    kinds, none = (Kind.MEASUREMENT,) * count, np.zeros(count)
    return Kinds(kinds, low, high, codes, own_codes, none, none, np.zeros((0, count)))


def _counts(x: Floats, is_batch: bool) -> bool:
    """Whether it only rises, but for resets to near zero. In a batch, a reset makes it a profile.

    A tank falls as it drains, and a slow tag that a historian drew as straight lines has no rate
    to speak of. So neither is a counter, unless the lines are whole counts.
    """
    steps = np.diff(x)
    rises, resets = steps[steps > 0], np.flatnonzero(steps < 0)
    most_resets = 0 if is_batch else len(rises) // _RISES_PER_RESET
    if len(rises) < _LEAST_RISES or len(resets) > most_resets:
        return False
    if len(resets):
        before, after = x[resets] / rises.max(), np.abs(x[resets + 1]) / rises.max()
        return bool((before > _RESET_FROM).all() and (after <= _RESET_TO).all())
    whole = (rises == rises.round()).all() and rises.max() <= _MOST_COUNTS
    drawn = is_interpolated(x) or np.ptp(rises) < _EVEN * rises.max()
    return bool(is_batch or whole or not drawn)


def _kind(column: Floats, fresh: Flags, is_batch: bool) -> Kind:
    """The kind of a tag that is no counter."""
    distinct = len(np.unique(x := _known(column)))
    if distinct == 2:
        return Kind.STATE
    if is_batch or distinct < 2:
        return Kind.MEASUREMENT
    if _wraps(x):
        return Kind.ANGLE
    updates = _updates(column)
    # Only the waits between two updates that were both seen.
    breaks = np.cumsum(fresh | np.isnan(column))[updates]
    varied = distinct > min(len(updates) / _UPDATES_PER_VALUE, _MANY_VALUES)
    if varied and _is_regular(np.diff(updates)[np.diff(breaks) == 0]):
        return Kind.ANALYSER
    if len(updates) >= _LEAST_STEPS and np.quantile(np.diff(updates), 0.25) >= _LEAST_HOLD:
        return Kind.SET_POINT
    return Kind.MEASUREMENT


def _updates(column: Floats) -> Ints:
    return np.flatnonzero(np.abs(np.diff(column)) > 0) + 1


def _is_regular(waits: Ints) -> bool:
    """Whether the waits are whole cycles. One that repeats its last result seems to skip one."""
    if len(waits) < _LEAST_UPDATES or (cycle := int(np.median(waits))) not in _CYCLES:
        return False
    lateness = np.abs((waits + 1) % cycle - 1)
    return bool((lateness <= (cycle >= _JITTERY_CYCLE)).mean() > _REGULAR_SHARE)


def _wraps(x: Floats) -> bool:
    """Whether it reaches both ends of a circle, and jumps between them at varying values."""
    for turn in (_DEGREES, _RADIANS):
        for start in (0.0, -0.5):
            short = (x.min() / turn - start, start + 1 - x.max() / turn)
            if min(short) >= -_ROUNDING and max(short) < _NEAR_THE_END:
                steps = np.abs(np.diff(x)) / turn
                jumps = np.flatnonzero(steps > _WRAP)
                ends = np.sort([x[jumps], x[jumps + 1]], axis=0)
                varying = len(jumps) == 1 or all(len(np.unique(end)) > 1 for end in ends)
                halfway = ((steps > _HALFWAY[0]) & (steps < _HALFWAY[1])).sum()
                return bool(len(jumps) > halfway and varying)
    return False


def _direction(x: Floats) -> tuple[float, float]:
    """The circular mean, and a full turn: 360, unless the values stay within one of radians."""
    in_radians = len(x) and np.ptp(x) > np.pi and np.abs(x).max() < (1 + _ROUNDING) * _RADIANS
    turn = _RADIANS if in_radians else _DEGREES
    return float(np.angle(np.exp(2j * np.pi * x / turn).sum()) * turn / (2 * np.pi)), turn


def _nowcasts(kinds: Kinds, values: Floats, earlier: Kinds | None) -> Floats:
    """(analysers, tags). An earlier model's rows were prepared with its own, so those stay."""
    partners = np.union1d(kinds.places(Kind.MEASUREMENT), kinds.places(Kind.SET_POINT))
    kept = dict(zip(earlier.places(Kind.ANALYSER), earlier.nowcast, strict=True)) if earlier else {}
    rows = [
        kept[j] if j in kept else _nowcast(values, j, partners) for j in kinds.places(Kind.ANALYSER)
    ]
    return np.reshape(rows, (-1, values.shape[1]))


def _nowcast(values: Floats, analyser: int, partners: Ints) -> Floats:
    """The regression of its moves, update to update, on those of others, by forward selection."""
    moves = np.diff(values[_updates(values[:, analyser])], axis=0)
    y, x = np.nan_to_num(moves[:, analyser]), np.nan_to_num(moves[:, partners])
    x[:, ~(known_mean(1.0 * np.isnan(moves[:, partners])) < _MOST_MISSING)] = 0.0
    lengths = np.linalg.norm(x, axis=0) + np.finfo(float).tiny
    chosen, left, weights = list[int](), y, np.zeros(values.shape[1])
    for _ in range(min(_MOST_PARTNERS, len(partners), len(y) // _LEAST_UPDATES)):
        tried = [*chosen, int((np.abs(left @ x) / lengths).argmax())]
        fitted = np.linalg.lstsq(x[:, tried], y)[0]
        rest = y - x[:, tried] @ fitted
        if len(y) * (left @ left - rest @ rest) < _SIGNIFICANT * (rest @ rest):
            break
        chosen, left = tried, rest
        weights[partners[chosen]] = fitted
    return weights
