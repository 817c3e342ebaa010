"""The decentralised structure of Ricker (1996), which can hold any of the six modes.

Every flow is kept in ratio to one production index, about 100 in mode 1. Slower loops trim the
ratios.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.control.modes import Schedule
from offnorm.sim.tennessee.control.pi import PI
from offnorm.sim.tennessee.runs import Runs, Value
from offnorm.sim.tennessee.state import STATES, published_state
from offnorm.sim.tennessee.valves import VALVES

_STEP = 0.0005  # hours
_ANALYSER_STEPS = 200

_FLOW_LOOPS = {
    # flow: its valve, and the gain
    "a_feed": ("a_feed_valve", 0.01),
    "d_feed": ("d_feed_valve", 1.6e-6),
    "e_feed": ("e_feed_valve", 1.8e-6),
    "ac_feed": ("ac_feed_valve", 0.003),
    "purge_rate": ("purge_valve", 0.01),
    "separator_underflow": ("separator_valve", 4e-4),
    "product_flow": ("product_valve", 4e-4),
}
_RATIO_LOOPS = {
    # tag: its set point, the flow whose ratio holds it there, the gain, and the reset in minutes
    "stripper_level": (50.0, "product_flow", -2e-4, 200),
    "separator_level": (50.0, "separator_underflow", -1e-3, 200),
    "reactor_pressure": (2800.0, "purge_rate", -1e-4, 20),
}
_REACTOR_LEVEL = 65.0

_INDEX_PER_PRODUCTION = 100 / 22.89
_PRODUCTION_SLEW = 0.286875 * _STEP
_PRODUCT_G_SLEW = 50 / 24 * _STEP
_D_MASS, _E_MASS = 32.0, 46.0


def _law(gain: float, reset_minutes: float, steps: int = 1) -> PI:
    return PI(gain, reset_minutes / 60, steps * _STEP)


def _recipe(product_g: Value) -> tuple[Value, Value]:
    """The ratios of D and E feed that make this much G, by feedforward."""
    return (
        (1.5192e-3 * product_g + 0.59446) * product_g + 0.2769,
        (-1.1377e-3 * product_g - 0.80893) * product_g + 91.06,
    )


class Ricker:
    step = _STEP
    interval = 1
    lead = 0

    def __init__(
        self,
        runs: Runs,
        modes: Sequence[int],
        readings: Mapping[str, Value],
        positions: Floats,
    ) -> None:
        """Take over without a bump, from these readings and valve positions."""
        self._runs = runs
        self.schedule = Schedule(runs, modes)
        self.outputs = positions.copy()

        self._laws = {
            **{flow: _law(gain, 0.001) for flow, (_, gain) in _FLOW_LOOPS.items()},
            **{tag: _law(gain, reset) for tag, (*_, gain, reset) in _RATIO_LOOPS.items()},
            "production": _law(3.2, 120),
            "product_g": _law(-0.4, 100),
            "a_share": _law(2e-4, 60, _ANALYSER_STEPS),
            "reactants": _law(3e-4, 120, _ANALYSER_STEPS),
            "reactor_level": _law(0.8, 60),
            "reactor_temperature": _law(-8, 7.5),
            "separator_temperature": _law(-4, 15),
        }

        targets = self.schedule.at(0)
        self._production, self._product_g = targets.production, targets.product_g
        d_ratio, e_ratio = _recipe(self._product_g)
        moles_fed = readings["d_feed"] / _D_MASS + readings["e_feed"] / _E_MASS
        index = moles_fed / (d_ratio / _D_MASS + e_ratio / _E_MASS)
        self._index_trim = index - _INDEX_PER_PRODUCTION * self._production
        self._e_for_d = (d_ratio * index - readings["d_feed"]) / _D_MASS  # kmol/h
        self._ratios = {flow: readings[flow] / index for flow in _FLOW_LOOPS}
        self._separator_temperature = readings["separator_temperature"]

    def nominal(self, valve: str, run: int) -> float:
        return float(published_state(self.schedule.modes[run])[STATES.index(valve)])

    def act(self, clock: int, readings: Mapping[str, Value]) -> None:
        clip, laws, ratios = self._runs.clip, self._laws, self._ratios
        valves = dict(zip(VALVES, self._runs.split(self.outputs), strict=True))
        targets = self.schedule.at(clock * _STEP)
        self._production = self._approach(self._production, targets.production, _PRODUCTION_SLEW)
        self._product_g = self._approach(self._product_g, targets.product_g, _PRODUCT_G_SLEW)

        trim = laws["production"].move(self._production - readings["product_flow"])
        self._index_trim = clip(self._index_trim + trim, -30.0, 30.0)
        index = _INDEX_PER_PRODUCTION * self._production + self._index_trim

        for tag, (set_point, flow, _, _) in _RATIO_LOOPS.items():
            ratios[flow] = clip(
                ratios[flow] + laws[tag].move(set_point - readings[tag]), 0.0, 100.0
            )
        if clock % _ANALYSER_STEPS == 0:
            a, c = readings["reactor_feed_a"], readings["reactor_feed_c"]
            more_a = laws["a_share"].move(targets.a_share - 100 * a / (a + c))
            more_of_both = laws["reactants"].move(targets.reactants - (a + c))
            ratios["a_feed"] = ratios["a_feed"] + more_a
            ratios["ac_feed"] = ratios["ac_feed"] + more_of_both - more_a
        swap = laws["product_g"].move(self._product_g - readings["product_g"])
        self._e_for_d = self._e_for_d + swap
        d_ratio, e_ratio = _recipe(self._product_g)
        ratios["d_feed"] = d_ratio - _D_MASS * self._e_for_d / index
        ratios["e_feed"] = e_ratio + _E_MASS * self._e_for_d / index
        for flow, (valve, _) in _FLOW_LOOPS.items():
            valves[valve] = valves[valve] + laws[flow].move(ratios[flow] * index - readings[flow])

        # The reactor's level is held by how much of its vapour the condenser takes out.
        warmer = laws["reactor_level"].move(_REACTOR_LEVEL - readings["reactor_level"])
        self._separator_temperature = clip(self._separator_temperature + warmer, 0.0, 120.0)
        for valve, tag, set_point in (
            ("reactor_coolant_valve", "reactor_temperature", targets.reactor_temperature),
            ("condenser_coolant_valve", "separator_temperature", self._separator_temperature),
        ):
            valves[valve] = valves[valve] + laws[tag].move(set_point - readings[tag])
        # Where the condenser runs out of cooling, as in modes 3 and 6, more recycle takes over.
        shortfall = clip(valves["condenser_coolant_valve"] - 90.0, 0.0, 10.0)
        valves["recycle_valve"] = targets.recycle_valve - 2.0 * shortfall
        self.outputs = np.array(list(valves.values())).clip(0.0, 100.0)

    def _approach(self, value: Value, target: Value, slew: float) -> Value:
        return value + self._runs.clip(target - value, -slew, slew)
