"""The eight components and their physical properties.

A, C, D and E react, B is inert, G and H are the products and F is a by-product. A, B and C are
light, and do not condense in the reactor or the separator.

A *mixture* is a vector of nine: the amounts of A to H, then the energy that they carry. It serves
for a vessel's holdup, a stream's flow and one mole of either, so that one sum is both the material
and the energy balance.
"""

from typing import NamedTuple

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.runs import Runs, Value

A, B, C, D, E, F, G, H, ENERGY = range(9)

ZERO_CELSIUS = 273.15
GAS_CONSTANT = 998.9  # mmHg ft³ / (lbmol K)
FLOW_WORK = 3.57696e-6  # the same in 10⁶ Btu / (lbmol K): a gas's enthalpy less its energy


def by_component(*values: float) -> Floats:
    """A constant for each of A to H, shaped like a mixture."""
    return np.array([*values, 0.0])


ALL = by_component(1, 1, 1, 1, 1, 1, 1, 1)
HEAVY = by_component(0, 0, 0, 1, 1, 1, 1, 1)
LIGHT = ALL - HEAVY
MOLAR_MASS = by_component(2, 25.4, 28, 32, 46, 48, 62, 76)

# Each property is a cubic in temperature: four rows, from the constant term up.
_NONE = 0 * ALL
_LATENT_HEAT = 1e-6 * by_component(1, 1, 1, 86.7, 160, 160, 225, 209)


def _enthalpy(at_zero: Floats, *specific_heat: Floats) -> Floats:
    """Per mole, by integrating a specific heat per lb and °F."""
    terms = [1.8 * term / power for power, term in enumerate(specific_heat, start=1)]
    return MOLAR_MASS * np.array([at_zero, *terms])


LIQUID_ENTHALPY = _enthalpy(
    _NONE,
    1e-6 * by_component(1, 1, 1, 0.96, 0.573, 0.652, 0.515, 0.471),
    1e-9 * by_component(0, 0, 0, 8.7, 2.41, 2.18, 0.565, 0.87),
    1e-12 * by_component(0, 0, 0, 48.1, 18.2, 19.4, 3.82, 2.62),
)
VAPOUR_ENTHALPY = _enthalpy(
    _LATENT_HEAT,
    1e-6 * by_component(3.411, 0.3799, 0.2491, 0.3567, 0.3463, 0.393, 0.17, 0.15),
    1e-9 * by_component(0.718, 1.08, 0.0136, 0.851, 0.896, 1.02, 0, 0),
    1e-12 * by_component(0.6, -0.398, -0.0393, -0.312, -0.327, -0.312, 0, 0),
)
VAPOUR_ENERGY = VAPOUR_ENTHALPY - FLOW_WORK * np.array([ZERO_CELSIUS * ALL, ALL, _NONE, _NONE])

_DENSITY = np.array(
    [
        by_component(1, 1, 1, 23.3, 33.9, 32.8, 49.9, 50.5),
        by_component(0, 0, 0, -0.07, -0.0957, -0.0995, -0.0191, -0.0541),
        1e-4 * by_component(0, 0, 0, -2, -1.52, -2.33, -4.25, -1.5),
        _NONE,
    ]
)
_DENSITY[0, ENERGY] = 1  # mixtures are divided by it

# Antoine's ln p = a - b / (T + c), as one fraction: (a c - b + a T) / (c + T).
_ANTOINE_A = by_component(0, 0, 0, 15.92, 16.35, 16.35, 16.43, 17.21)
_ANTOINE_B = by_component(0, 0, 0, 1444, 2114, 2114, 2748, 3318)
_ANTOINE_C = by_component(0, 0, 0, 259, 265.5, 265.5, 232.9, 249.6)
_ANTOINE_OVER = np.array([_ANTOINE_A * _ANTOINE_C - _ANTOINE_B, _ANTOINE_A, _NONE, _NONE])
_ANTOINE_UNDER = np.array([_ANTOINE_C + 1 - HEAVY, HEAVY, _NONE, _NONE])

_CUBICS = np.hstack([VAPOUR_ENTHALPY, _DENSITY, _ANTOINE_OVER, _ANTOINE_UNDER]).T.copy()


class Properties(NamedTuple):
    """Of each pure component, at one temperature."""

    vapour_enthalpy: Floats
    density: Floats
    antoine_over: Floats
    antoine_under: Floats

    @classmethod
    def at(cls, temperature: Value, runs: Runs) -> "Properties":
        square = temperature * temperature
        powers = np.array((runs.one, temperature, square, square * temperature))
        values = _CUBICS.dot(powers)
        return cls(values[:9], values[9:18], values[18:27], values[27:])

    def vapour_pressure(self) -> Floats:
        """Meaningful for the heavy components only."""
        return np.exp(self.antoine_over / self.antoine_under)

    def as_vapour(self, amounts: Floats) -> Floats:
        """Fill in, in place, the enthalpy that these amounts have as vapour."""
        amounts[ENERGY] = ALL.dot(amounts * self.vapour_enthalpy)
        return amounts
