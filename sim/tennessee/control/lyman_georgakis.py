"""The structure of Lyman and Georgakis (1995), tuned as for the Braatz files. Base case only."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.control.pi import PI
from offnorm.sim.tennessee.runs import Runs, Value
from offnorm.sim.tennessee.valves import VALVES


class _Loop(NamedTuple):
    set_point: float
    span: float
    gain: float  # percent of the output's span for each percent of this one's
    reset: float  # seconds
    period: int  # seconds
    output: str  # a valve, or the tag whose set point this loop moves


_LOOPS = {
    "d_feed": _Loop(3664, 5811, 1, inf, 3, "d_feed_valve"),
    "e_feed": _Loop(4509.3, 8354, 1, inf, 3, "e_feed_valve"),
    "a_feed": _Loop(0.25052, 1.017, 1, inf, 3, "a_feed_valve"),
    "ac_feed": _Loop(9.3477, 15.25, 1, inf, 3, "ac_feed_valve"),
    "recycle_flow": _Loop(26.902, 53, -0.083, 1, 3, "recycle_valve"),
    "purge_rate": _Loop(0.33712, 1, 1.22, inf, 3, "purge_valve"),
    "separator_level": _Loop(50, 70, -2.06, inf, 3, "separator_valve"),
    "stripper_level": _Loop(50, 70, -1.62, inf, 3, "product_valve"),
    "steam_flow": _Loop(230.31, 460, 0.41, inf, 3, "steam_valve"),
    "reactor_coolant_outlet": _Loop(94.599, 150, -1.56, 1452, 3, "reactor_coolant_valve"),
    "product_flow": _Loop(22.949, 46, 1.09, 2600, 3, "condenser_coolant_valve"),
    "stripper_temperature": _Loop(65.731, 130, 0.169, 236, 3, "steam_flow"),
    "reactor_level": _Loop(75, 50, 1.11, 3168, 3, "ac_feed"),
    "reactor_temperature": _Loop(120.4, 150, 28.3, 982, 3, "reactor_coolant_outlet"),
    "reactor_feed_a": _Loop(32.188, 100, 18, 3168, 360, "a_feed"),
    "reactor_feed_d": _Loop(6.882, 100, 8.3, 3168, 360, "d_feed"),
    "reactor_feed_e": _Loop(18.776, 100, 2.37, 5069, 360, "e_feed"),
    "purge_b": _Loop(13.823, 26, -5.546667, 6336, 360, "purge_rate"),
    "product_e": _Loop(0.8357, 1.6, -3.26, 12408, 900, "stripper_temperature"),
}
_START = (63.053, 53.98, 24.644, 61.302, 22.21, 40.064, 38.1, 46.534, 47.446, 41.106, 18.114, 50.0)

# No loop holds the pressure. Past these separator pressures, the purge is forced open or shut.
_VENT_ABOVE, _SHUT_BELOW, _RELEASE_AT = 2950.0, 2300.0, 2633.7
_RELEASED_PURGE_VALVE = 40.06

# The controller's memory is one vector: the output to each valve, then each loop's set point.
_PLACE = {name: place for place, name in enumerate([*VALVES, *_LOOPS])}


class _Bank:
    """The loops that share a period. They act together, on the set points from before."""

    def __init__(self, runs: Runs, period: int) -> None:
        self.period = period
        self.tags = [tag for tag, loop in _LOOPS.items() if loop.period == period]
        loops = [_LOOPS[tag] for tag in self.tags]
        spans = {tag: loop.span for tag, loop in _LOOPS.items()} | dict.fromkeys(VALVES, 100)
        gains = [loop.gain * spans[loop.output] / loop.span for loop in loops]
        self.law = PI(runs.spread(gains), runs.spread([loop.reset for loop in loops]), period)
        self._set_points = np.array([_PLACE[tag] for tag in self.tags])
        self._outputs = np.array([_PLACE[loop.output] for loop in loops])

    def act(self, memory: Floats, readings: Mapping[str, Value]) -> None:
        errors = memory[self._set_points] - np.array([readings[tag] for tag in self.tags])
        memory[self._outputs] += self.law.move(errors)


class LymanGeorgakis:
    step = 1 / 3600
    interval = 3
    # The benchmark's controllers act at second k on the plant as it was at second k - 2. So each
    # composition loop runs just before its analyser reports, and the tuning counts on that delay.
    lead = 2

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._memory = runs.spread([*_START, *(loop.set_point for loop in _LOOPS.values())])
        self.outputs: Floats = self._memory[: len(VALVES)]
        periods = sorted({loop.period for loop in _LOOPS.values()})
        self._fast, *self._slow = (_Bank(runs, period) for period in periods)
        self._venting = self._shut = runs.spread(False)

    def nominal(self, valve: str, run: int) -> float:
        return _START[_PLACE[valve]]

    def act(self, clock: int, readings: Mapping[str, Value]) -> None:
        # Outputs are limited only after they are recorded, so one may show just past 0 or 100.
        self.outputs.clip(0.0, 100.0, out=self.outputs)
        self._fast.act(self._memory, readings)
        self._override_purge(readings["separator_pressure"])
        for bank in self._slow:
            if clock % bank.period == 0:
                bank.act(self._memory, readings)

    def _override_purge(self, pressure: Value) -> None:
        too_high, too_low = pressure >= _VENT_ABOVE, pressure <= _SHUT_BELOW
        overridden = self._venting | self._shut
        if not self._runs.any(overridden | too_high | too_low):
            return
        self._venting = too_high | (self._venting & (pressure >= _RELEASE_AT))
        self._shut = too_low | (self._shut & (pressure <= _RELEASE_AT))
        valve, set_point = _PLACE["purge_valve"], _PLACE["purge_rate"]
        for vector, place, applies, value in (
            # The flow loop is kept at its start meanwhile, so that is where it resumes.
            (self._fast.law.last_error, self._fast.tags.index("purge_rate"), overridden, 0.0),
            (self._memory, set_point, overridden, _LOOPS["purge_rate"].set_point),
            (self._memory, valve, overridden, _RELEASED_PURGE_VALVE),
            (self._memory, valve, self._venting, 100.0),
            (self._memory, valve, self._shut, 0.0),
        ):
            vector[place] = self._runs.where(applies, value, vector[place])
