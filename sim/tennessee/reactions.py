"""The four gas-phase reactions, each a power law with an Arrhenius factor."""

import math

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.components import ZERO_CELSIUS, A, C, D, E
from offnorm.sim.tennessee.faults import Conditions
from offnorm.sim.tennessee.runs import Runs
from offnorm.sim.tennessee.vessels import TwoPhase

_YIELDS = np.transpose(
    [
        # A  B   C   D   E  F  G  H  heat released
        [-1, 0, -1, -1, 0, 0, 1, 0, 0.06899381054],  # A + C + D -> G
        [-1, 0, -1, 0, -1, 0, 0, 1, 0.05],  # A + C + E -> H
        [-1, 0, 0, 0, -1, 1, 0, 0, 0],  # A + E -> F
        [0, 0, 0, -1.5, 0, 1, 0, 0, 0],  # 3 D -> 2 F
    ]
).copy()
_ORDERS = np.array(
    [
        # in the pressures of A, C, D and E, the vapour space, and the two drifts of fault 13
        [1.1544, 0.3735, 1, 0, 1, 1, 0],
        [1.1544, 0.3735, 0, 1, 1, 0, 1],
        [1, 0, 0, 1, 1, 0, 0],
        [1, 0, 1, 0, 1, 0, 0],
    ]
)
_LOG_FREQUENCY = (31.5859536, 3.00094014, 53.4060443, 53.4060443 + math.log(0.767488334))
_ACTIVATION_ENERGY = np.array([40_000, 20_000, 60_000, 60_000])  # cal/mol
_ARRHENIUS = np.column_stack([_LOG_FREQUENCY, -_ACTIVATION_ENERGY / 1.987])

_TRACE = 1e-100  # stands for a reactant that has run out, which has no logarithm


def react(reactor: TwoPhase, conditions: Conditions, runs: Runs) -> Floats:
    """What is made and used up in an hour, with the heat released, as a mixture."""
    partial = reactor.partial_pressures
    drifts = (conditions.g_kinetics, conditions.h_kinetics)
    factors = np.array(
        (partial[A], partial[C], partial[D], partial[E], reactor.vapour_space, *drifts)
    )
    coldness = runs.one / (reactor.temperature + ZERO_CELSIUS)
    log_constants = _ARRHENIUS.dot(np.array((runs.one, coldness)))
    extents = np.exp(log_constants + _ORDERS.dot(np.log(np.maximum(factors, _TRACE))))
    made: Floats = _YIELDS.dot(extents)
    return made
