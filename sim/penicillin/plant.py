"""The fermenter as a plant runs it: batch after batch, with an empty vessel in between."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from offnorm.sim.penicillin.broth import Broth, Charge, Inputs
from offnorm.sim.penicillin.faults import FAULTS, disturb
from offnorm.sim.penicillin.recipe import BATCH_HOURS, draw_recipe
from offnorm.sim.penicillin.tags import EMPTY_VESSEL, MONITORED, NAMES, OTHERS
from offnorm.sim.plant import HOUR, Floats, Plant, Row
from offnorm.sim.settings import Setup

_CHUNK = 500  # batches simulated side by side; bounds the memory of a large export


class Fermenter(Plant):
    tags = MONITORED
    extra_tags = OTHERS
    controls = ("batch", "step")
    period = HOUR
    faults: Mapping[int, str] = {number: fault.description for number, fault in FAULTS.items()}
    settings = ("uneven", "severity", "rho")
    run_rows = BATCH_HOURS
    normal_rows = 150

    def __init__(self, setup: Setup, first_batch: int = 1) -> None:
        super().__init__(setup)
        self._onsets: dict[int, int] = {}
        self._next_hour = 0
        self._rows = self._run(first_batch)

    def step(self) -> Row:
        return next(self._rows)

    def start_fault(self, number: int) -> None:
        """It stands until it is cleared. A ramp begins again with each batch."""
        super().start_fault(number)
        self._onsets.setdefault(number, self._next_hour)

    def clear_fault(self, number: int) -> None:
        super().clear_fault(number)
        self._onsets.pop(number, None)

    def benchmark(self, batches: int, fault: int | None) -> Iterator[Row]:
        """The rows that stepping would give with `fault` in every batch, computed side by side."""
        onsets = {} if fault is None else {fault: self.normal_rows}
        for first in range(1, batches + 1, _CHUNK):
            numbers = range(first, min(first + _CHUNK, batches + 1))
            recipes = [draw_recipe(self.setup, number) for number in numbers]
            broth = Broth(Charge(*np.stack([recipe.charge for recipe in recipes], axis=-1)))
            inputs = np.stack([recipe.inputs for recipe in recipes], axis=-1)
            longest = max(recipe.hours for recipe in recipes)
            hours = [self._hour(broth, inputs, hour, onsets) for hour in range(longest)]
            for i, (number, recipe) in enumerate(zip(numbers, recipes, strict=True)):
                for hour, (true, feeding) in enumerate(hours[: recipe.hours]):
                    yield _batch_row(true[:, i] + recipe.noise[hour], number, feeding[i])
                yield from _idle_rows(recipe.noise[recipe.hours :][: recipe.idle_hours])

    def _run(self, first_batch: int) -> Iterator[Row]:
        for number in count(first_batch):
            recipe = draw_recipe(self.setup, number)
            broth = Broth(Charge(*recipe.charge))
            self._onsets = dict.fromkeys(self._onsets, 0)
            for hour in range(recipe.hours):
                true, feeding = self._hour(broth, recipe.inputs, hour, self._onsets)
                self._next_hour = hour + 1
                yield _batch_row(true + recipe.noise[hour], number, bool(feeding))
            yield from _idle_rows(recipe.noise[recipe.hours :][: recipe.idle_hours])

    def _hour(
        self, broth: Broth, inputs: Floats, hour: int, onsets: Mapping[int, int]
    ) -> tuple[Floats, Floats]:
        outputs = broth.run_hour(disturb(Inputs(*inputs[hour]), hour, onsets, self.setup.severity))
        return np.array(np.broadcast_arrays(*(outputs[name] for name in NAMES))), broth.feeding


def _batch_row(values: Floats, number: int, feeding: bool) -> Row:
    return Row(values, {"batch": str(number), "step": "production" if feeding else "growth"})


def _idle_rows(noise: Floats) -> Iterator[Row]:
    for values in noise + [EMPTY_VESSEL.get(name, 0) for name in NAMES]:
        yield Row(values, {"batch": "", "step": "idle"})
