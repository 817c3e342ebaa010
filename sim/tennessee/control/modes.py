"""The six operating modes of Ricker (1995), and the ramp from one to another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.runs import Runs, Value

MODES = {
    1: "G and H 50/50 by mass",
    2: "G and H 10/90 by mass",
    3: "G and H 90/10 by mass",
    4: "G and H 50/50 by mass, at the greatest rate",
    5: "G and H 10/90 by mass, at the greatest rate",
    6: "G and H 90/10 by mass, at the greatest rate",
}


class Targets(NamedTuple):
    production: Value  # m³/h
    product_g: Value  # mol %
    a_share: Value  # % of the A and C in the reactor feed
    reactants: Value  # mol % of A and C in the reactor feed
    reactor_temperature: Value
    recycle_valve: Value


_TARGETS = {
    1: Targets(22.89, 53.83, 63.21, 50.96, 122.9, 1),
    2: Targets(22.73, 11.66, 64.18, 54.25, 124.2, 1),
    3: Targets(18.04, 90.09, 62.11, 47.43, 121.9, 77.621),
    4: Targets(36.04, 53.35, 61.95, 58.76, 128.2, 1),
    5: Targets(23.55, 11.65, 64.03, 54.32, 124.6, 1),
    6: Targets(20.2, 90.07, 61.47, 48.79, 123, 71.166),
}
_QUICK_CHANGES = {(1, 2), (2, 1), (1, 3), (3, 1), (3, 2)}


def _route(origin: int | None, goal: int) -> list[tuple[int, float]]:
    """The legs of a change that does not trip the plant, each a mode and the hours to reach it.

    `origin` is None in the middle of another change, when the plant may be near any mode.
    """
    # Straight from mode 4 to 3, the reactor floods even on a ramp of four days. Some turns in the
    # middle of a ramp flood the stripper. Mode 1 can be reached from anywhere.
    if goal != 1 and (origin is None or (origin, goal) == (4, 3)):
        return [*_route(origin, 1), *_route(1, goal)]
    return [(goal, 24 if (origin, goal) in _QUICK_CHANGES else 48)]


class Schedule:
    """Each run's targets, which move in straight lines from one mode to the next."""

    def __init__(self, runs: Runs, modes: Sequence[int]) -> None:
        self._runs = runs
        self.modes = list(modes)
        self._goal = runs.gather([_TARGETS[mode] for mode in modes])
        self._slope = np.zeros_like(self._goal)
        self._arrival = np.zeros(runs.count)
        self._legs_to_come: dict[int, list[tuple[int, float]]] = {}
        self._now = 0.0
        self._moving = True

    def change(self, run: int, mode: int) -> None:
        """Set out from wherever the targets are, even in the middle of another change."""
        if mode != self.modes[run]:
            arrived = self._now >= self._arrival[run]
            self._follow(run, _route(self.modes[run] if arrived else None, mode))
            self.modes[run] = mode

    def at(self, now: float) -> Targets:
        self._now = now
        if self._moving:
            for run, legs in self._legs_to_come.items():
                if legs and now >= self._arrival[run]:
                    self._follow(run, legs)
            self._targets = Targets(*self._runs.split(self._present()))
            self._moving = now < self._arrival.max()
        return self._targets

    def _follow(self, run: int, legs: list[tuple[int, float]]) -> None:
        (mode, hours), *self._legs_to_come[run] = legs
        present, goal, slope = (
            self._runs.columns(vector)[:, run]
            for vector in (self._present(), self._goal, self._slope)
        )
        goal[:] = _TARGETS[mode]
        slope[:] = (goal - present) / hours
        self._arrival[run] = self._now + hours
        self._moving = True

    def _present(self) -> Floats:
        present: Floats = self._goal - self._slope * np.maximum(self._arrival - self._now, 0.0)
        return present
