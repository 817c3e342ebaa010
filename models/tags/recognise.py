"""Recognises each tag's kind from its history."""

from dataclasses import replace

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.gaussian import known_mean
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.settings import Kind, Settings
from offnorm.models.tags.codes import plausible, unusual_codes, wild
from offnorm.models.tags.kinds import LARGEST_VALUE, USUAL_CODES, Kinds
from offnorm.models.tags.survey import is_interpolated

_LEAST_RISES = 7
"""So many moves one way are no chance."""
_RISES_PER_RESET = 30
_LEAST_UPDATES, _SLOWEST_ANALYSER = 8, 150
_LEAST_STEPS, _LEAST_HOLD = 4, 50
_DEGREES, _RADIANS = 360.0, 2 * np.pi
_MOST_PARTNERS = 3


def recognise(
    tags: tuple[str, ...],
    values: Floats,
    fresh: Flags,
    settings: Settings,
    earlier: Kinds | None,
    settled: Flags,
    is_batch: bool,
) -> Kinds:
    """`earlier` is what a previous model knew, under these tags. Its findings stand.

    The `settled` tags were watched by it, so a spell of rising does not make one a counter.
    """
    named, own = dict(settings.kinds), dict(settings.codes)
    for tag in (*named, *own):
        if tag not in tags:
            raise ModelError(
                f"{tag!r} is given a kind or missing values, but is not among the tags"
            )
    count, free = len(tags), np.array([tag not in own for tag in tags])
    own_codes = np.full((count, max(map(len, own.values()), default=0)), np.nan)
    for tag, listed in own.items():
        own_codes[tags.index(tag), : len(listed)] = listed
    known_codes = USUAL_CODES if earlier is None else earlier.codes
    codes = np.union1d(np.union1d(known_codes, USUAL_CODES), unusual_codes(values[:, free]))
    low, high = plausible(values, codes)
    low, high = np.where(free, low, -LARGEST_VALUE), np.where(free, high, LARGEST_VALUE)
    none = np.zeros(count)
    found = Kinds((), low, high, codes, own_codes, none, none.copy(), np.zeros((0, count)))
    values = np.where(found.is_code(values), np.nan, values)
    values[wild(values)] = np.nan
    kinds, centre, turn = [], none.copy(), none.copy()
    for j, (tag, column) in enumerate(zip(tags, values.T, strict=True)):
        was = Kind.MEASUREMENT if earlier is None else Kind(earlier.kinds[j])
        kind = Kind(named[tag]) if tag in named else was
        if tag not in named and was in (Kind.MEASUREMENT, Kind.STATE):
            kind = _kind(column, fresh, is_batch, may_count=not settled[j])
        kinds.append(kind)
        if kind is Kind.ANGLE and was is Kind.ANGLE and earlier is not None:
            centre[j], turn[j] = earlier.centre[j], earlier.turn[j]
        elif kind is Kind.ANGLE:
            centre[j], turn[j] = _direction(column[~np.isnan(column)])
    found = replace(found, kinds=tuple(kinds), centre=centre, turn=turn)
    # A counter passes through every value, and an angle lies within a turn.
    unbounded = found.places(Kind.COUNTER)
    low[unbounded], high[unbounded] = np.minimum(low[unbounded], 0.0), LARGEST_VALUE
    partners = np.flatnonzero([kind in (Kind.MEASUREMENT, Kind.SET_POINT) for kind in kinds])
    nowcast = [
        earlier.nowcast[earlier.places(Kind.ANALYSER) == j][0]
        if earlier is not None and earlier.kinds[j] == Kind.ANALYSER
        else _nowcast(values, j, partners)
        for j in found.places(Kind.ANALYSER)
    ]
    return replace(found, nowcast=np.reshape(nowcast, (-1, count)))


def _kind(column: Floats, fresh: Flags, is_batch: bool, may_count: bool) -> Kind:
    x = column[~np.isnan(column)]
    distinct = len(np.unique(x))
    if distinct == 2:
        return Kind.STATE
    if may_count and _counts(x, is_batch):
        return Kind.COUNTER
    if is_batch or distinct < 2:
        return Kind.MEASUREMENT
    if _wraps(x):
        return Kind.ANGLE
    updates = np.flatnonzero(np.abs(np.diff(column)) > 0) + 1
    # Only the waits between two updates that were both seen.
    broken = np.cumsum(fresh | np.isnan(column))[updates]
    waits = np.diff(updates)[np.diff(broken) == 0]
    if len(waits) >= _LEAST_UPDATES and 3 <= (usual := int(np.median(waits))) <= _SLOWEST_ANALYSER:
        regular = np.abs((waits + 1) % usual - 1) <= (usual >= 10)
        if regular.mean() > 0.9 and distinct > min(len(updates) / 4, 10):
            return Kind.ANALYSER
    if len(updates) >= _LEAST_STEPS and np.quantile(np.diff(updates), 0.25) >= _LEAST_HOLD:
        return Kind.SET_POINT
    return Kind.MEASUREMENT


def _counts(x: Floats, is_batch: bool) -> bool:
    """It only rises, but for resets to near zero. In a batch, a reset makes it a trajectory.

    A tank falls as it drains, and a slow tag that a historian drew as straight lines has no rate
    to speak of. So neither is a counter, unless the lines are whole counts.
    """
    steps = np.diff(x)
    rises, resets = steps[steps > 0], np.flatnonzero(steps < 0)
    if len(rises) < _LEAST_RISES or len(resets) > (
        0 if is_batch else len(rises) // _RISES_PER_RESET
    ):
        return False
    if len(resets):
        return bool(
            (np.abs(x[resets + 1]) <= 2 * rises.max()).all() and (x[resets] > 4 * rises.max()).all()
        )
    return (
        is_batch
        or bool((rises == rises.round()).all() and rises.max() <= 3600)
        or not (is_interpolated(x) or np.ptp(rises) < 0.01 * rises.max())
    )


def _wraps(x: Floats) -> bool:
    """It reaches both ends of a circle, and jumps from one to the other at varying values."""
    low, high = x.min(), x.max()
    for turn in (_DEGREES, _RADIANS):
        for start in (0.0, -turn / 2):
            if (
                -1e-3 * turn <= low - start < 0.02 * turn
                and -1e-3 * turn <= start + turn - high < 0.02 * turn
            ):
                steps = np.abs(np.diff(x))
                jumps = np.flatnonzero(steps > 0.8 * turn)
                ends = np.sort([x[jumps], x[jumps + 1]], axis=0)
                varying = len(jumps) == 1 or all(len(np.unique(end)) > 1 for end in ends)
                middling = ((steps > 0.4 * turn) & (steps < 0.6 * turn)).sum()
                return bool(len(jumps) > middling and varying)
    return False


def _direction(x: Floats) -> tuple[float, float]:
    """The mean direction, and a full turn: 360 unless the values stay within one of radians."""
    turn = (
        _RADIANS
        if len(x) and np.ptp(x) > np.pi and np.abs(x).max() < 1.001 * _RADIANS
        else _DEGREES
    )
    return float(np.angle(np.exp(2j * np.pi * x / turn).sum()) * turn / (2 * np.pi)), turn


def _nowcast(values: Floats, analyser: int, partners: Ints) -> Floats:
    """The regression of its moves from update to update on those of the tags that tell most."""
    updates = np.flatnonzero(np.abs(np.diff(values[:, analyser])) > 0) + 1
    moves = np.diff(values[updates], axis=0)
    y, x = np.nan_to_num(moves[:, analyser]), np.nan_to_num(moves[:, partners])
    x[:, ~(known_mean(1.0 * np.isnan(moves[:, partners])) < 0.2)] = 0.0
    chosen, left, weights = list[int](), y, np.zeros(values.shape[1])
    for _ in range(min(_MOST_PARTNERS, len(partners), len(y) // _LEAST_UPDATES)):
        best = int((np.abs(left @ x) / (np.linalg.norm(x, axis=0) + 1e-300)).argmax())
        fitted = np.linalg.lstsq(x[:, [*chosen, best]], y)[0]
        # The best of many partners explains a little by chance.
        if (rest := y - x[:, [*chosen, best]] @ fitted) @ rest > (
            1 - 12 / (len(y) + 12)
        ) * left @ left:
            break
        chosen, left = [*chosen, best], rest
        weights[partners[chosen]] = fitted
    return weights
