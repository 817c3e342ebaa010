"""What a vessel's holdup implies: temperature, liquid volume, pressure and the phases."""

from typing import NamedTuple

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.components import (
    ALL,
    ENERGY,
    FLOW_WORK,
    GAS_CONSTANT,
    HEAVY,
    LIGHT,
    LIQUID_ENTHALPY,
    MOLAR_MASS,
    VAPOUR_ENERGY,
    ZERO_CELSIUS,
    Properties,
)
from offnorm.sim.tennessee.runs import Runs, Value
from offnorm.sim.tennessee.state import HOLDUPS, VESSELS

_MIXER_VOLUME = 5000
_HEAVY_MASS = HEAVY * MOLAR_MASS


class TwoPhase(NamedTuple):
    """The reactor or the separator: light gases over a liquid of the heavy components."""

    temperature: Value
    pressure: Value
    partial_pressures: Floats
    liquid_volume: Value
    liquid_moles: Value
    vapour_space: Value
    vapour: Floats  # one mole
    molar_mass: Value  # of the vapour


class Sump(NamedTuple):
    """The foot of the stripper: all liquid."""

    temperature: Value
    liquid_volume: Value
    liquid_moles: Value
    liquid: Floats  # one mole
    properties: Properties


class Mixer(NamedTuple):
    """Where the feeds and the recycle meet ahead of the reactor: all vapour."""

    temperature: Value
    pressure: Value
    vapour: Floats  # one mole
    molar_mass: Value


def _energy_surplus() -> Floats:
    """Maps the holdups to a cubic for each vessel: its energy at T, less the energy that it has."""
    molar_energy = {
        "reactor": HEAVY * LIQUID_ENTHALPY,
        "separator": HEAVY * LIQUID_ENTHALPY,
        "stripper": LIQUID_ENTHALPY,
        "mixer": VAPOUR_ENERGY,
    }
    table = np.zeros((4, len(VESSELS), len(VESSELS), len(ALL)))
    for place, vessel in enumerate(VESSELS):
        table[:, place, place] = molar_energy[vessel]
        table[0, place, place, ENERGY] = -1
    return table.reshape(4 * len(VESSELS), -1)


_ENERGY_SURPLUS = _energy_surplus()


class Vessels:
    def __init__(self, runs: Runs, state: Floats) -> None:
        self._runs = runs
        self._light, self._heavy = runs.spread(LIGHT), runs.spread(HEAVY)
        self._temperatures = runs.spread([100.0] * len(VESSELS))
        for _ in range(20):
            self.temperatures(state)

    def temperatures(self, state: Floats) -> list[Value]:
        """Of the four vessels. One Newton step from the last answer is enough a step later."""
        cubics = _ENERGY_SURPLUS.dot(state[HOLDUPS])
        constant, linear, quadratic, cubic = cubics[:4], cubics[4:8], cubics[8:12], cubics[12:]
        guess = self._temperatures
        # Horner's rule gives the value and the slope together.
        top = cubic * guess
        second = top + quadratic
        first = second * guess + linear
        surplus = first * guess + constant
        slope = (top + second) * guess + first
        self._temperatures = guess - surplus / slope
        return self._runs.split(self._temperatures)

    def two_phase(self, holdup: Floats, temperature: Value, volume: float) -> TwoPhase:
        properties = Properties.at(temperature, self._runs)
        liquid_volume = _HEAVY_MASS.dot(holdup / properties.density)
        liquid_moles = HEAVY.dot(holdup)
        space = volume - liquid_volume
        ideal_gas = self._light * (GAS_CONSTANT * (temperature + ZERO_CELSIUS) / space)
        raoult = self._heavy * properties.vapour_pressure() / liquid_moles
        partial = holdup * (ideal_gas + raoult)
        pressure = ALL.dot(partial)
        vapour = properties.as_vapour(partial / pressure)
        molar_mass = MOLAR_MASS.dot(vapour)
        return TwoPhase(
            temperature, pressure, partial, liquid_volume, liquid_moles, space, vapour, molar_mass
        )

    def drain(self, holdup: Floats, vessel: TwoPhase, rate: Value) -> Floats:
        """A stream of a two-phase vessel's liquid, which holds all of the vessel's energy."""
        stream: Floats = (holdup - holdup * self._light) * (rate / vessel.liquid_moles)
        return stream

    def sump(self, holdup: Floats, temperature: Value) -> Sump:
        properties = Properties.at(temperature, self._runs)
        moles = ALL.dot(holdup)
        volume = MOLAR_MASS.dot(holdup / properties.density)
        return Sump(temperature, volume, moles, holdup / moles, properties)

    def mixer(self, holdup: Floats, temperature: Value) -> Mixer:
        moles = ALL.dot(holdup)
        kelvin = temperature + ZERO_CELSIUS
        vapour = holdup / moles
        vapour[ENERGY] += FLOW_WORK * kelvin
        pressure = GAS_CONSTANT / _MIXER_VOLUME * moles * kelvin
        return Mixer(temperature, pressure, vapour, MOLAR_MASS.dot(vapour))
