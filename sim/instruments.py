"""Instruments that misread. The plant and its controllers go on seeing the true values."""

import difflib
import math
from collections.abc import Sequence

import numpy as np

from offnorm.sim.errors import SimError
from offnorm.sim.events import INSTRUMENT_FAULTS, SIZED, Event
from offnorm.sim.plant import HOUR, Floats, Tag


class Instruments:
    def __init__(self, tags: Sequence[Tag], seed: int) -> None:
        self._columns = {tag.name: column for column, tag in enumerate(tags)}
        self._random = np.random.default_rng(seed)
        self._faults: dict[Event, int] = {}  # and since when
        self._shown: Floats | None = None

    def check(self, fault: Event) -> None:
        self._column(fault.tag)
        if fault.kind not in INSTRUMENT_FAULTS:
            known = ", ".join(INSTRUMENT_FAULTS)
            raise SimError(f"{fault.kind!r} is no instrument fault; choose from {known}")
        if fault.kind in SIZED and not (fault.size and math.isfinite(fault.size)):
            raise SimError(f"{fault.kind} on {fault.tag} needs a size, in the tag's own unit")

    def start(self, fault: Event, time: int) -> None:
        self.check(fault)
        self._faults[fault] = time

    def clear(self, fault: Event) -> None:
        self._faults.pop(fault, None)

    def repair(self, tag: str) -> None:
        self._column(tag)
        self._faults = {fault: since for fault, since in self._faults.items() if fault.tag != tag}

    def read(self, time: int, true: Floats) -> Floats:
        """(tags,) what the instruments show for these true values."""
        shown = true.copy()
        # A frozen or bad instrument shows nothing of its other faults, so those come last.
        for fault, since in sorted(self._faults.items(), key=lambda f: f[0].kind not in SIZED):
            column = self._columns[fault.tag]
            if fault.kind == "bias":
                shown[column] += fault.size
            elif fault.kind == "drift":
                shown[column] += fault.size * (time - since) / HOUR
            elif fault.kind == "noise":
                shown[column] += fault.size * self._random.standard_normal()
            elif fault.kind == "bad":
                shown[column] = np.nan
            elif self._shown is not None and not np.isnan(self._shown[column] + shown[column]):
                shown[column] = self._shown[column]
        self._shown = shown
        return shown

    def _column(self, tag: str) -> int:
        if tag not in self._columns:
            near = difflib.get_close_matches(tag, self._columns, n=1, cutoff=0.5)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise SimError(f"there is no measured tag {tag!r}{hint}")
        return self._columns[tag]
