"""What a unit does between its spells of running: stops, start-ups and changes of mode."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from offnorm.models.rows import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Pattern:
    """Rows in which a `share` of some tags, at places `columns`, lie between `low` and `high`."""

    columns: Ints
    low: Floats
    high: Floats
    share: float

    def matches(self, values: Floats) -> Flags:
        """Which rows of the values (n, tags) match. Half of the tags must have a value."""
        x = values.take(self.columns, axis=1)
        within, known = ((x >= self.low) & (x <= self.high)).sum(axis=1), (~np.isnan(x)).sum(axis=1)
        return np.asarray(within >= self.share * np.maximum(known, len(self.columns) / 2))

    def moved(self, places: Ints) -> Self:
        """The same for other tags. `places` has each old tag's new place, or -1 if it has gone."""
        kept = places[self.columns] >= 0
        return replace(
            self, columns=places[self.columns][kept], low=self.low[kept], high=self.high[kept]
        )


@dataclass(frozen=True, eq=False)
class Stop:
    """A kind of stop. Some tags are `at_rest`, and the others are still `alive`.

    A feed that gives nothing but zeros is therefore no stop.
    """

    at_rest: Pattern
    alive: Pattern

    def matches(self, values: Floats) -> Flags:
        found = self.at_rest.matches(values)
        return found & self.alive.matches(values) if found.any() else found


@dataclass(frozen=True, eq=False)
class Exit:
    """A way that the unit has left a mode before, and the most rows that it may take."""

    mode: int
    begins: Pattern
    rows: int


@dataclass(frozen=True, eq=False)
class Transitions:
    """The kinds of stop, the known ways out of each mode, and how long passages may take.

    start_up: the rows that a start after a stop may take.
    change:   those that settling in another mode may take; None if the history had no change.
    """

    stops: tuple[Stop, ...] = ()
    exits: tuple[Exit, ...] = ()
    start_up: int = 0
    change: int | None = None

    def stopped(self, values: Floats) -> Flags:
        return np.asarray(np.logical_or.reduce([stop.matches(values) for stop in self.stops]))

    def leaving(self, mode: int, values: Floats) -> int:
        """The rows to allow, if the values (1, tags) begin a known way out of the mode; else 0."""
        known = (each for each in self.exits if each.mode == mode)
        return max((each.rows for each in known if each.begins.matches(values)[0]), default=0)

    def moved(self, places: Ints) -> Self:
        stops = [Stop(each.at_rest.moved(places), each.alive.moved(places)) for each in self.stops]
        exits = [replace(each, begins=each.begins.moved(places)) for each in self.exits]
        return replace(
            self,
            stops=tuple(each for each in stops if len(each.at_rest.columns)),
            exits=tuple(each for each in exits if len(each.begins.columns)),
        )
