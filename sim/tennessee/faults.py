"""The 21 faults, and the conditions that they impose on the plant."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offnorm.sim.tennessee.randomness import Randomness
from offnorm.sim.tennessee.runs import Runs, Value


class Conditions(NamedTuple):
    """All that a fault can change outside the valves. The defaults are normal."""

    ac_feed_a: Value = 0.485  # mole fractions; the rest is C
    ac_feed_b: Value = 0.005
    d_feed_temperature: Value = 45.0
    ac_feed_temperature: Value = 45.0
    reactor_coolant_inlet: Value = 35.0
    condenser_coolant_inlet: Value = 40.0
    g_kinetics: Value = 1.0  # this and the rest are factors
    h_kinetics: Value = 1.0
    reboiler_transfer: Value = 1.0
    reactor_transfer: Value = 1.0
    condenser_transfer: Value = 1.0
    effluent_conductance: Value = 1.0
    a_feed_supply: Value = 1.0
    ac_feed_supply: Value = 1.0


@dataclass(frozen=True)
class Fault:
    """A fault steps some conditions, makes valves stick or holds one, or drives `_SIGNALS`."""

    description: str
    steps: Mapping[str, float] = field(default_factory=dict)
    sticks: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()


FAULTS = {
    1: Fault("Step in the A/C ratio of the A and C feed", {"ac_feed_a": -0.03}),
    2: Fault("Step in the B of the A and C feed", {"ac_feed_a": -0.00243719, "ac_feed_b": 0.005}),
    3: Fault("Step in the D feed temperature", {"d_feed_temperature": 5}),
    4: Fault("Step in the reactor cooling water temperature", {"reactor_coolant_inlet": 5}),
    5: Fault("Step in the condenser cooling water temperature", {"condenser_coolant_inlet": 5}),
    6: Fault("Loss of the A feed", {"a_feed_supply": -1}),
    7: Fault("Loss of pressure in the A and C feed", {"ac_feed_supply": -0.2}),
    8: Fault("Wandering composition of the A and C feed"),
    9: Fault("Wandering D feed temperature"),
    10: Fault("Wandering A and C feed temperature"),
    11: Fault("Wandering reactor cooling water temperature"),
    12: Fault("Wandering condenser cooling water temperature"),
    13: Fault("Drifting reaction kinetics"),
    14: Fault("Sticking reactor cooling water valve", sticks=("reactor_coolant_valve",)),
    15: Fault("Sticking condenser cooling water valve", sticks=("condenser_coolant_valve",)),
    16: Fault("Wandering reboiler heat transfer"),
    17: Fault("Recurring loss of reactor heat transfer"),
    18: Fault("Recurring loss of condenser heat transfer"),
    19: Fault(
        "Sticking recycle, separator, product and steam valves",
        sticks=("recycle_valve", "separator_valve", "product_valve", "steam_valve"),
    ),
    20: Fault("Recurring restriction between reactor and separator"),
    21: Fault("A and C feed valve fixed at its nominal position", holds=("ac_feed_valve",)),
}


class _Segment(NamedTuple):
    """A stretch of a signal: a cubic in the share of the stretch that has passed."""

    hours: float
    cubic: tuple[float, float, float, float] = (0, 0, 0, 0)
    ends_at: float = 0


@dataclass(frozen=True)
class _Signal:
    """A random departure of one condition from normal, as a chain of segments.

    The chain runs whether or not its fault is on, and looks at the fault only between segments.
    So a random fault can take hours to begin, and as long to fade.
    """

    condition: str
    fault: int
    size: float
    mean_hours: float
    spread_hours: float

    def after(self, last: _Segment, on: bool, randomness: Randomness, run: int) -> _Segment:
        """Wander: move smoothly to a new random level."""
        length, level = randomness.uniform(run, 2)
        target = on * self.size * level
        move = target - last.ends_at
        hours = self.mean_hours + self.spread_hours * length
        return _Segment(hours, (last.ends_at, 0, 3 * move, -2 * move), target)


class _Ramps(_Signal):
    def after(self, last: _Segment, on: bool, randomness: Randomness, run: int) -> _Segment:
        """Worsen quadratically, then recover in six minutes."""
        if peak := last.ends_at:
            slope = 0.2 * peak / last.hours  # carried over from the rise
            return _Segment(0.1, (peak, slope, -3 * peak - 2 * slope, 2 * peak + slope))
        (length,) = randomness.uniform(run, 1)
        peak = on * self.size
        return _Segment(self.mean_hours + self.spread_hours * length, (0, 0, peak, 0), peak)


_SIGNALS = (
    _Signal("ac_feed_a", 8, 0.03, 0.5, 0.2),
    _Signal("ac_feed_b", 8, 0.003, 1, 0.7),
    _Signal("d_feed_temperature", 9, 10, 0.5, 0.25),
    _Signal("ac_feed_temperature", 10, 10, 1, 0.7),
    _Signal("reactor_coolant_inlet", 11, 10, 0.25, 0.15),
    _Signal("condenser_coolant_inlet", 12, 10, 0.25, 0.15),
    _Signal("g_kinetics", 13, 0.25, 2, 1),
    _Signal("h_kinetics", 13, 0.25, 2, 1),
    _Signal("reboiler_transfer", 16, 0.25, 0.5, 0.4),
    _Ramps("reactor_transfer", 17, -0.35, 2, 1.5),
    _Ramps("condenser_transfer", 18, -0.25, 3, 2),
    _Ramps("effluent_conductance", 20, -0.25, 2, 1.5),
)
_SIGNAL_AT = {Conditions._fields.index(signal.condition): signal for signal in _SIGNALS}


class Disturbances:
    """The conditions of each run as time goes by."""

    def __init__(self, runs: Runs, randomness: Randomness) -> None:
        self._runs = runs
        self._randomness = randomness
        first = _Segment(hours=0.1)
        self._segments = {(row, run): first for row in _SIGNAL_AT for run in range(runs.count)}
        shape = (len(Conditions._fields), *runs.shape)
        self._begins, self._hours = np.zeros(shape), np.full(shape, np.inf)
        self._hours[list(_SIGNAL_AT)] = self._next_end = first.hours
        self._cubics = [np.zeros(shape) for _ in first.cubic]
        self._moving = False
        self.switch([()] * runs.count)

    def switch(self, faults: Sequence[Collection[int]]) -> None:
        """Say, for each run, which faults are on from now."""
        self._faults = faults
        self._levels = self._runs.gather(
            [
                [
                    normal + sum(FAULTS[number].steps.get(name, 0) for number in numbers)
                    for name, normal in Conditions()._asdict().items()
                ]
                for numbers in faults
            ]
        )
        self._switched = True

    def changed(self, now: float) -> bool:
        """Move on to `now`, in hours, and say whether the conditions may be other than before."""
        changed = self._switched or self._moving
        self._switched = False
        if now >= self._next_end:
            self._begin_segments(now)
        return changed or self._moving

    def at(self, now: float) -> Conditions:
        constant, linear, quadratic, cubic = self._cubics
        passed = (now - self._begins) / self._hours
        departure = constant + passed * (linear + passed * (quadratic + passed * cubic))
        return Conditions(*self._runs.split(self._levels + departure))

    def _begin_segments(self, now: float) -> None:
        begins, hours, *cubics = map(self._runs.columns, (self._begins, self._hours, *self._cubics))
        for row, run in np.argwhere(begins + hours <= now).tolist():
            signal, last = _SIGNAL_AT[row], self._segments[row, run]
            segment = signal.after(last, signal.fault in self._faults[run], self._randomness, run)
            self._segments[row, run] = segment
            begins[row, run] += last.hours
            hours[row, run] = segment.hours
            for table, term in zip(cubics, segment.cubic, strict=True):
                table[row, run] = term
        self._next_end = float((begins + hours).min())
        self._moving = bool(np.any(cubics))
