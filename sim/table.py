"""The table that names the plants. `--help` reads it, so it imports none of them."""

from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING

from offnorm.sim.errors import SimError
from offnorm.sim.settings import Setup

if TYPE_CHECKING:
    from offnorm.sim.plant import Plant

PLANTS = {
    "te": "offnorm.sim.tennessee.plant:TennesseeEastman",
    "penicillin": "offnorm.sim.penicillin.plant:Fermenter",
    "numerical": "offnorm.sim.numerical:NumericalProcess",
}


def plant_class(name: str) -> "type[Plant]":
    if name not in PLANTS:
        raise SimError(f"there is no plant {name!r}; choose from {', '.join(PLANTS)}")
    module, _, attribute = PLANTS[name].partition(":")
    found: type[Plant] = getattr(import_module(module), attribute)
    return found


def create_plant(name: str, setup: Setup) -> "Plant":
    kind = plant_class(name)
    for setting, value in asdict(setup).items():
        if setting not in ("seed", *kind.settings) and value != getattr(Setup, setting):
            takes = ", ".join(("seed", *kind.settings))
            raise SimError(f"{name} has no {setting} setting; it has {takes}")
    return kind(setup)
