"""The twelve actuators: each follows its command with a lag, and may stick."""

from collections.abc import Collection, Sequence

import numpy as np

from offnorm.sim.plant import Floats, Tag
from offnorm.sim.tennessee.runs import Runs

_TABLE = (
    # name, description, area, lag in seconds
    ("d_feed_valve", "D feed valve", "feeds", 8),
    ("e_feed_valve", "E feed valve", "feeds", 8),
    ("a_feed_valve", "A feed valve", "feeds", 6),
    ("ac_feed_valve", "A and C feed valve", "feeds", 9),
    ("recycle_valve", "Compressor spill-back valve", "compressor", 7),
    ("purge_valve", "Purge valve", "separator", 5),
    ("separator_valve", "Separator liquid valve", "separator", 5),
    ("product_valve", "Product valve", "stripper", 5),
    ("steam_valve", "Stripper steam valve", "stripper", 120),
    ("reactor_coolant_valve", "Reactor cooling water valve", "reactor", 5),
    ("condenser_coolant_valve", "Condenser cooling water valve", "condenser", 5),
    ("agitator_speed", "Agitator speed", "reactor", 5),
)
VALVE_TAGS = tuple(Tag(name, "%", text, (0, 100), area) for name, text, area, _ in _TABLE)
VALVES = tuple(tag.name for tag in VALVE_TAGS)

_STICTION = 2.0  # a sticking valve ignores a command within this many percent of its last


class Valves:
    def __init__(self, runs: Runs, positions: Floats) -> None:
        self._runs = runs
        self._speeds = runs.spread([3600 / lag for *_, lag in _TABLE])
        self._commands = positions
        self._dead_band = np.zeros_like(positions)

    def stick(self, names: Sequence[Collection[str]]) -> None:
        """Say, for each run, which valves stick from now on."""
        sticking = [[valve in stuck for valve in VALVES] for stuck in names]
        self._dead_band = _STICTION * self._runs.gather(sticking)

    def command(self, outputs: Floats) -> None:
        moves = np.abs(outputs - self._commands) > self._dead_band
        self._commands = np.where(moves, np.minimum(np.maximum(outputs, 0), 100), self._commands)

    def rates(self, positions: Floats) -> Floats:
        rates: Floats = (self._commands - positions) * self._speeds
        return rates
