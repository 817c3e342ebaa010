"""The limits at which the plant shuts itself down. They act on true values, without noise."""

import math
from typing import NamedTuple

import numpy as np

from offnorm.sim.tennessee.instruments import CUBIC_METRE, gauge
from offnorm.sim.tennessee.process import Snapshot
from offnorm.sim.tennessee.runs import Runs


class _Limit(NamedTuple):
    quantity: str
    low: float
    high: float
    unit: str
    scale: float = 1  # from that unit to the plant's own


_LIMITS = (
    _Limit("reactor pressure", -math.inf, 3000, "kPa"),
    _Limit("reactor temperature", -math.inf, 175, "°C"),
    _Limit("reactor liquid", 2, 24, "m³", CUBIC_METRE),
    _Limit("separator liquid", 1, 12, "m³", CUBIC_METRE),
    _Limit("stripper liquid", 1, 8, "m³", CUBIC_METRE),
)


class Interlocks:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._low = runs.spread([limit.low * limit.scale for limit in _LIMITS])
        self._high = runs.spread([limit.high * limit.scale for limit in _LIMITS])

    def check(self, plant: Snapshot) -> dict[int, str]:
        """The runs that trip now, each with its cause. A run trips once."""
        values = np.array(
            (
                gauge(plant.reactor.pressure),
                plant.reactor.temperature,
                plant.reactor.liquid_volume,
                plant.separator.liquid_volume,
                plant.stripper.liquid_volume,
            )
        )
        above = values > self._high
        outside = above | (values < self._low)
        if not np.count_nonzero(outside):
            return {}
        columns = self._runs.columns
        causes = {}
        for row, run in np.argwhere(columns(outside)).tolist():
            limit = _LIMITS[row]
            bound = f"above {limit.high}" if columns(above)[row, run] else f"below {limit.low}"
            causes[run] = f"{limit.quantity} {bound} {limit.unit}"
            columns(self._low)[:, run], columns(self._high)[:, run] = -math.inf, math.inf
        return causes
