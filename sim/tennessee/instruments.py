"""What the control room sees: 22 noisy sensors, and three analysers that report late."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offnorm.sim.plant import Floats, Tag
from offnorm.sim.tennessee.components import MOLAR_MASS
from offnorm.sim.tennessee.process import ATMOSPHERE, D_FEED, E_FEED, Snapshot
from offnorm.sim.tennessee.randomness import Randomness
from offnorm.sim.tennessee.runs import Runs, Value

CUBIC_METRE = 35.3145  # ft³
_KSCMH = 0.359 / CUBIC_METRE  # thousand standard m³ in a lbmol
_KG = 0.454  # in a lb
_D_FEED_KG = _KG * float(MOLAR_MASS @ D_FEED)
_E_FEED_KG = _KG * float(MOLAR_MASS @ E_FEED)


def gauge(pressure: Value) -> Value:
    """In kPa above the atmosphere."""
    return (pressure - ATMOSPHERE) * (101.325 / ATMOSPHERE)


def true_values(plant: Snapshot) -> dict[str, Value]:
    """What each sensor would read without noise."""
    reactor, separator, stripper = plant.reactor, plant.separator, plant.stripper
    underflow = plant.underflow_rate * separator.liquid_volume / separator.liquid_moles
    product = plant.product_rate * stripper.liquid_volume / stripper.liquid_moles
    return {
        "a_feed": _KSCMH * plant.a_feed_rate,
        "d_feed": _D_FEED_KG * plant.d_feed_rate,
        "e_feed": _E_FEED_KG * plant.e_feed_rate,
        "ac_feed": _KSCMH * plant.ac_feed_rate,
        "recycle_flow": _KSCMH * plant.recycle_rate,
        "reactor_feed": _KSCMH * plant.reactor_feed_rate,
        "reactor_pressure": gauge(reactor.pressure),
        "reactor_level": (reactor.liquid_volume - 84.6) / 6.667,
        "reactor_temperature": reactor.temperature,
        "purge_rate": _KSCMH * plant.purge_rate,
        "separator_temperature": separator.temperature,
        "separator_level": (separator.liquid_volume - 27.5) / 2.9,
        "separator_pressure": gauge(separator.pressure),
        "separator_underflow": underflow / CUBIC_METRE,
        "stripper_level": (stripper.liquid_volume - 78.25) / 1.565,
        "stripper_pressure": gauge(plant.mixer.pressure),
        "product_flow": product / CUBIC_METRE,
        "stripper_temperature": stripper.temperature,
        "steam_flow": 1040 * _KG * plant.reboiler_duty,
        "compressor_power": 293.07 * plant.compressor_power,
        "reactor_coolant_outlet": plant.reactor_coolant,
        "condenser_coolant_outlet": plant.condenser_coolant,
    }


_SENSORS = (
    # name, unit, top of the range, area, description, standard deviation of the noise
    ("a_feed", "kscmh", 1.1, "feeds", "A feed", 0.0012),
    ("d_feed", "kg/h", 6000, "feeds", "D feed", 18),
    ("e_feed", "kg/h", 8500, "feeds", "E feed", 22),
    ("ac_feed", "kscmh", 16, "feeds", "A and C feed", 0.05),
    ("recycle_flow", "kscmh", 53, "compressor", "Recycle flow", 0.2),
    ("reactor_feed", "kscmh", 80, "reactor", "Reactor feed rate", 0.21),
    ("reactor_pressure", "kPa", 3500, "reactor", "Reactor pressure, gauge", 0.3),
    ("reactor_level", "%", 100, "reactor", "Reactor level", 0.5),
    ("reactor_temperature", "°C", 200, "reactor", "Reactor temperature", 0.01),
    ("purge_rate", "kscmh", 1, "separator", "Purge rate", 0.0017),
    ("separator_temperature", "°C", 150, "separator", "Separator temperature", 0.01),
    ("separator_level", "%", 100, "separator", "Separator level", 1),
    ("separator_pressure", "kPa", 3500, "separator", "Separator pressure, gauge", 0.3),
    ("separator_underflow", "m³/h", 75, "separator", "Separator underflow", 0.125),
    ("stripper_level", "%", 100, "stripper", "Stripper level", 1),
    ("stripper_pressure", "kPa", 4000, "stripper", "Stripper pressure, gauge", 0.3),
    ("product_flow", "m³/h", 55, "stripper", "Product flow", 0.115),
    ("stripper_temperature", "°C", 130, "stripper", "Stripper temperature", 0.01),
    ("steam_flow", "kg/h", 600, "stripper", "Stripper steam flow", 1.15),
    ("compressor_power", "kW", 500, "compressor", "Compressor power", 0.2),
    ("reactor_coolant_outlet", "°C", 150, "reactor", "Reactor cooling water outlet", 0.01),
    ("condenser_coolant_outlet", "°C", 150, "condenser", "Condenser cooling water outlet", 0.01),
)
SENSOR_TAGS = tuple(
    Tag(name, unit, text, (0, top), area) for name, unit, top, area, text, _ in _SENSORS
)
_SENSOR_NAMES = tuple(tag.name for tag in SENSOR_TAGS)


class Analyser(NamedTuple):
    """Takes a sample every `hours`, and reports it when it takes the next."""

    stream: str
    source: Callable[[Snapshot], Floats]
    hours: float
    components: str
    noise: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        return [f"{self.stream}_{component}" for component in self.components]

    def sample(self, plant: Snapshot) -> Floats:
        """In mol %, without noise."""
        return 100 * self.source(plant)[["abcdefgh".index(letter) for letter in self.components]]


_GAS_NOISE = (0.25, 0.1, 0.25, 0.1, 0.25, 0.025, 0.05, 0.05)
ANALYSERS = (
    Analyser("reactor_feed", lambda plant: plant.mixer.vapour, 0.1, "abcdef", _GAS_NOISE[:6]),
    Analyser("purge", lambda plant: plant.separator.vapour, 0.1, "abcdefgh", _GAS_NOISE),
    Analyser(
        "product", lambda plant: plant.stripper.liquid, 0.25, "defgh", (0.01,) * 3 + (0.5,) * 2
    ),
)
ANALYSER_TAGS = tuple(
    Tag(name, "mol%", f"{name[-1].upper()} in the {stream}", (0, 100), "analysers")
    for analyser in ANALYSERS
    for stream in [analyser.stream.replace("_", " ")]
    for name in analyser.names
)


class Instruments:
    """`readings` holds what each sensor and analyser last showed, by tag name."""

    def __init__(self, runs: Runs, randomness: Randomness, plant: Snapshot, step: float) -> None:
        self._runs = runs
        self._randomness = randomness
        self._noise = runs.spread([noise for *_, noise in _SENSORS])
        self._intervals = {analyser: round(analyser.hours / step) for analyser in ANALYSERS}
        self._pending = {analyser: analyser.sample(plant) for analyser in ANALYSERS}
        self._next_due = min(self._intervals.values())
        self.readings = true_values(plant)
        for analyser, sample in self._pending.items():
            self.readings.update(zip(analyser.names, runs.split(sample), strict=True))

    def silence(self, run: int) -> None:
        """A plant that has shut down shows no sensor noise."""
        self._runs.columns(self._noise)[:, run] = 0

    def read_sensors(self, plant: Snapshot) -> None:
        values = np.array(list(true_values(plant).values()))
        values += self._noise * self._randomness.gaussian(len(values))
        self.readings.update(zip(_SENSOR_NAMES, self._runs.split(values), strict=True))

    def run_analysers(self, plant: Snapshot, steps: int) -> None:
        if steps < self._next_due:
            return
        for analyser, interval in self._intervals.items():
            if steps % interval == 0:
                draws = self._randomness.gaussian(len(analyser.noise))
                report = self._pending[analyser] + self._runs.spread(analyser.noise) * draws
                self.readings.update(zip(analyser.names, self._runs.split(report), strict=True))
                self._pending[analyser] = analyser.sample(plant)
        self._next_due = steps + min(every - steps % every for every in self._intervals.values())
