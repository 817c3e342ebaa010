"""The fifty continuous states, and the published steady states."""

import csv
from importlib.resources import files

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.valves import VALVES

DATA = files("offnorm.sim.tennessee") / "data"

VESSELS = ("reactor", "separator", "stripper", "mixer")
STATES = (
    *(f"{vessel}_{part}" for vessel in VESSELS for part in (*"abcdefgh", "energy")),
    "reactor_coolant_outlet",
    "condenser_coolant_outlet",
    *VALVES,
)

# Where each part lies in a state vector.
REACTOR, SEPARATOR, STRIPPER, MIXER = (slice(first, first + 9) for first in range(0, 36, 9))
HOLDUPS = slice(0, 36)
COOLANT_OUTLETS = slice(36, 38)
VALVE_POSITIONS = slice(38, 50)


def published_state(mode: int | None) -> Floats:
    """The optimum of Ricker (1995) for a mode, or the base case of Downs and Vogel for None."""
    return _read("published-states.csv", "base" if mode is None else f"mode-{mode}")


def settled_state(mode: int) -> Floats:
    """Where Ricker's control holds a mode on average, which is a little off the optimum."""
    return _read("settled-states.csv", f"mode-{mode}")


def _read(file: str, column: str) -> Floats:
    rows = csv.DictReader((DATA / file).read_text(encoding="utf-8").splitlines())
    values = {row["state"]: float(row[column]) for row in rows}
    return np.array([values[name] for name in STATES])
