"""What differs from one normal batch to the next."""

from dataclasses import dataclass

import numpy as np

from offnorm.sim.penicillin.broth import Charge, Inputs
from offnorm.sim.penicillin.tags import NAMES, NOISE
from offnorm.sim.plant import Floats
from offnorm.sim.settings import Setup

BATCH_HOURS, IDLE_HOURS = 400, 24
_UNEVEN_BATCH, _UNEVEN_IDLE, _UNEVEN_INOCULUM = (370, 430), (12, 36), (0.07, 0.14)
_HOURS = _UNEVEN_BATCH[1] + _UNEVEN_IDLE[1]

_CHARGES = Charge(14.5, 0.095, 100, 0.5, 4.95, 297.9), Charge(15.5, 0.105, 104, 0.6, 5.05, 298.1)
_SET_POINTS = Inputs(8.5, 29.9, 0.0406, 295.5), Inputs(8.7, 30.1, 0.0446, 296.5)
_WANDER = Inputs(0.1, 1.0, 0.01, 0.5)
_SMOOTHING = np.convolve(np.ones(20), np.ones(20)) / 400
# Not the user's seed: batches from different seeds must still come from one plant.
_PLANT_SEED = 2002


@dataclass(frozen=True)
class Recipe:
    """charge: (6,) as `Charge`. inputs: (hours, 4) as `Inputs`. noise: (hours, tags)."""

    hours: int
    idle_hours: int
    charge: Floats
    inputs: Floats
    noise: Floats


def draw_recipe(setup: Setup, batch: int) -> Recipe:
    random = np.random.default_rng([setup.seed, batch])
    charge = Charge(*random.uniform(*_CHARGES))
    set_points = random.uniform(*_SET_POINTS)
    shared = _wander(np.random.default_rng(_PLANT_SEED))
    wander = setup.rho * _wander(random) + np.sqrt(1 - setup.rho**2) * shared
    noise = random.standard_normal((_HOURS, len(NAMES))) * [NOISE.get(name, 0) for name in NAMES]
    hours, idle = BATCH_HOURS, IDLE_HOURS
    if setup.uneven:
        # The inoculum sets how long the growth step takes.
        charge = charge._replace(biomass=random.uniform(*_UNEVEN_INOCULUM))
        hours, idle = int(random.integers(*_UNEVEN_BATCH)), int(random.integers(*_UNEVEN_IDLE))
    return Recipe(hours, idle, np.array(charge), set_points + wander * _WANDER, noise)


def _wander(random: np.random.Generator) -> Floats:
    """(hours, 4): a random binary signal for each input, smoothed into swings of about 50 h."""
    signs = random.choice([-1.0, 1.0], (len(_WANDER), _HOURS + len(_SMOOTHING) - 1))
    return np.array([np.convolve(row, _SMOOTHING, "valid") for row in signs]).T
