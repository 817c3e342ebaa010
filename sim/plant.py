"""What every simulated plant is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from offnorm.sim.errors import SimError
from offnorm.sim.settings import Setup

Floats = NDArray[np.float64]

MINUTE = 60_000_000
HOUR = 60 * MINUTE


@dataclass(frozen=True)
class Tag:
    """One measured signal. `span` is the instrument's range, and `area` the folder it is in."""

    name: str
    unit: str = ""
    description: str = ""
    span: tuple[float, float] | None = None
    area: str = ""


@dataclass(frozen=True)
class Row:
    """One sample: (tags,) values, and the text of each control tag."""

    values: Floats
    labels: Mapping[str, str] = field(default_factory=dict)


class Tripped(Exception):
    """The plant has shut itself down. The message names the interlock."""


class Plant(ABC):
    """A plant that runs for ever, one row at a time. Commands act on the next row."""

    tags: tuple[Tag, ...]
    extra_tags: tuple[Tag, ...] = ()  # after `tags` in a row; served, but not exported
    period: int  # microseconds between rows
    controls: tuple[str, ...] = ()  # of "batch", "step" and "mode"; an empty batch label is idle
    settings: tuple[str, ...] = ()  # the fields of `Setup` that it heeds, besides the seed
    faults: Mapping[int, str] = {}  # number: description
    modes: Mapping[int, str] = {}
    run_rows: int  # the length of the benchmark's run or batch
    normal_rows: int  # how many of those come before the benchmark's fault

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.standing: set[int] = set()  # the faults that are on

    @abstractmethod
    def step(self) -> Row:
        """The next row. Raises `Tripped` once the plant has shut down."""

    def start_fault(self, number: int) -> None:
        require("fault", number, self.faults)
        self.standing.add(number)

    def clear_fault(self, number: int) -> None:
        require("fault", number, self.faults)
        self.standing.discard(number)

    def change_mode(self, number: int) -> None:
        require("mode", number, self.modes)

    def benchmark(self, batches: int, fault: int | None) -> Iterator[Row]:
        """Of a batch plant: so many batches, each with the fault after its `normal_rows`."""
        row = self.step()
        for _ in range(batches):
            position = 0
            while row.labels["batch"]:
                yield row
                position += 1
                if position == self.normal_rows and fault is not None:
                    self.start_fault(fault)
                row = self.step()
            if fault is not None:
                self.clear_fault(fault)
            while not row.labels["batch"]:
                yield row
                row = self.step()


def require(kind: str, number: int, choices: Mapping[int, str]) -> None:
    """Refuse a fault or a mode that the plant does not have."""
    if number not in choices:
        known = f"choose from {', '.join(map(str, choices))}" if choices else "it has none"
        raise SimError(f"this plant has no {kind} {number}; {known}")
