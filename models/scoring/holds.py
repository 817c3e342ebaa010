"""Keeps an alarm standing after a contrast has faded, for as long as its tag stays away.

A contrast compares a tag with its recent past, so a lasting fault would soon be its baseline. And
the end of a fault is a move too, which must not pass for a new one.
"""

from typing import NamedTuple

import numpy as np

from offnorm.models import tuning
from offnorm.models.mode import Mode
from offnorm.models.monitors.contrasts.monitor import Move, median_of
from offnorm.models.rows import Floats
from offnorm.models.scoring.departure import Departure

FAULT_ROWS = 75
"""The rows for which a move stays within reach of a contrast."""
_LEAST_RATIO = 0.5
"""A move must be this share of its control limit to be held, since a curved relation may have
raised the alarm."""
_LAMBDA, _FAULT_LAMBDA = 0.25, 0.04
"""A signal with no limit may be small beside its noise, so it is averaged for longer."""
_EARLIER_ROWS = 100
_UNUSUAL = 4.0


class Hold(NamedTuple):
    """limit: the move's control limit, in the tag's units; 0 for noise, or for a change that was
           called a fault.
    since: the slot at which it began.
    reach: the furthest that the signal has wandered in the history.
    """

    departure: Departure
    limit: float
    since: int
    reach: float = 0.0

    def followed(self, values: Floats) -> "Hold":
        """`values` are the last two rows. It is back once what is left would raise no alarm."""
        departure = self.departure
        if (signal := departure.over(values if departure.noise else values[-1:])) != signal:
            return self
        now = departure.now + (_LAMBDA if self.limit else _FAULT_LAMBDA) * (signal - departure.now)
        return self._at(now)

    def measured(self, rows: Floats) -> "Hold":
        """Afresh from these rows, as after a stop."""
        now = self.departure.over(rows)
        return self._at(now) if now == now else self

    def _at(self, now: float) -> "Hold":
        departure = self.departure
        # It has grown only by what is more than noise, or noise alone could bring it back.
        sign = 1.0 if departure.size >= 0 else -1.0
        size = sign * max(abs(departure.size), sign * now - self.limit / 2)
        back = departure.back
        if self.limit:
            back = min(max(self.limit, abs(size) * tuning.LEAST_RETURN), abs(size) / 2)
        return self._replace(departure=departure._replace(size=size, now=now, back=back))

    def wandered(self, slot: int) -> float:
        """How far the signal might have gone by itself since, as a random walk would."""
        walk = self.limit * max((slot - self.since) / FAULT_ROWS, 1.0) ** 0.5
        return float(min(walk, max(self.reach, self.limit)))

    @property
    def ratio(self) -> float:
        return self.departure.ratio(self.departure.now)


def baseline(mode: Mode, z: Floats, tag: int) -> Floats | None:
    """Where all the tags were before this one's plainest move, in their own units."""
    moves = mode.moves(z, tag)
    if not moves:
        return None
    before, earlier = mode.in_units(moves[0].before), earlier_level(mode, z)
    if earlier is None:
        return before
    # If that move was the end of a spike, the spike is no baseline.
    now = mode.in_units(moves[0].now)
    return earlier if abs(now[tag] - earlier[tag]) < abs(before[tag] - earlier[tag]) / 2 else before


def earlier_level(mode: Mode, z: Floats) -> Floats | None:
    """Where all the tags were well before any move that a contrast can still see."""
    earlier = z[: -FAULT_ROWS - _EARLIER_ROWS // 2][-_EARLIER_ROWS:]
    return mode.in_units(median_of(earlier[None])[0]) if len(earlier) else None


def take_hold(mode: Mode, z: Floats, tag: int, before: Floats, slot: int) -> Hold | None:
    move = next(iter(mode.moves(z, tag, mode.standardised(before))), None)
    if move is None or move.ratio < _LEAST_RATIO:
        return None
    size, limit = move.size * mode.scale[tag], move.limit * mode.scale[tag]
    weights = move.weights * mode.scale[tag] / mode.scale
    learned = mode.deviations(mode.sample.values, None, None, lagging=False)[0]
    reach = (
        tuning.WANDER_REACH_SD
        * float(np.std(np.nan_to_num(learned) @ move.weights))
        * mode.scale[tag]
    )
    departure = Departure(tag, weights, before, size, size, min(abs(size) / 2, limit))
    return Hold(departure, limit, slot, reach)


def noise_of(mode: Mode, z: Floats, tag: int) -> Departure:
    """How much noisier a tag is than it was learned. If not plainly so, it has no way `back`."""
    learned = mode.reference.values[:, tag]
    base = np.full(len(mode.scale), np.nanmean(np.abs(np.diff(learned))))
    departure = Departure(tag, np.eye(1, len(base), tag)[0], base, 0.0, 0.0, 0.0, noise=True)
    size = float(np.nan_to_num(departure.over(mode.in_units(z))))
    return departure._replace(size=size, now=size, back=size / 2 * (size > base[tag] / 4))


def is_return(mode: Mode, z: Floats, tag: int, before: Floats | None) -> bool:
    """Whether a tag's move takes it back to where it was earlier, or `before` the last alarm,
    or from an unusual level to the usual one.
    """
    homes = [
        mode.standardised(each) for each in (before, earlier_level(mode, z)) if each is not None
    ]
    if before is not None and all(move.ratio < 1 for move in mode.moves(z, tag, homes[0])):
        return True
    moves = mode.moves(z, tag)
    least = max((move.ratio for move in moves), default=0.0) / 2
    if least < _LEAST_RATIO / 2:
        return False
    return any(
        _distance(move, move.now, home) < _distance(move, move.before, home) / 2
        for move in moves
        if move.ratio >= least
        for home in ([*homes, 0 * z[-1]] if abs(move.before[tag]) > _UNUSUAL else homes)
    )


def _distance(move: Move, row: Floats, home: Floats) -> float:
    return abs(float(move.weights @ np.nan_to_num(row - home)))
