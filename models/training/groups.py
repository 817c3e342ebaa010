"""What the steps of training hand on to each other: the plan, and the rows of each mode."""

from dataclasses import dataclass, field

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import Examples
from offnorm.models.mode import Mode
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.rows import Floats, Ints
from offnorm.models.settings import Settings
from offnorm.models.summary import Recurrence
from offnorm.models.transitions import Pattern

MOST_ROWS = 30_000
"""More rows than this in one mode add time and memory, and little else."""
_MOST_CELLS, _SECTION_CELLS = 8_000_000, 1_200_000
SECTION_TAGS = 120
_AMPLE_BATCHES = 5 * BATCHES_NEEDED
_STILL_SPREAD, _LEAST_SPREAD = 0.05, 1e-6
"""Shares of a tag's overall spread: in a mode in which it stands still, and in any."""


@dataclass(frozen=True)
class Plan:
    """What all the modes of a model have in common.

    watched, context: places in the tags. `set_points` are watched, and explain others too.
    stepwise:         those, and the context tags that move like them.
    turn:             (tags,), a full turn of a tag that is an angle; 0 for any other.
    overall:          (tags,), each one's spread over the whole history.
    """

    tags: tuple[str, ...]
    period: int | None
    settings: Settings
    watched: Ints
    context: Ints
    set_points: Ints
    stepwise: Ints
    turn: Floats
    overall: Floats

    @property
    def drivers(self) -> Ints:
        """The tags that the others are regressed on."""
        return np.union1d(self.context, self.set_points)

    @property
    def most_rows(self) -> int:
        return min(MOST_ROWS, self._room)

    @property
    def _room(self) -> int:
        section = min(len(self.watched), SECTION_TAGS)
        return min(_SECTION_CELLS // section, _MOST_CELLS // len(self.overall))

    def bounded(self, examples: Examples) -> Examples:
        """Thins the rows to what time and memory allow. Long batches get twice the room."""
        if not examples.is_batch:
            return examples.thinned(self.most_rows, 1)
        length = len(examples) // examples.batches
        room = 2 * self._room
        if (longest := room // BATCHES_NEEDED) < length:
            raise ModelError(
                f"batches of {length:,} samples are over the {longest:,} that can be learned with"
                " so many tags; use a longer period, or watch only some steps"
            )
        return examples.thinned(self.most_rows, min(room // length, _AMPLE_BATCHES))

    def least_spread(self, examples: Examples) -> Floats:
        """A floor for each tag's spread, so that one is watched even where it stands still."""
        values = examples.values
        still = ~(np.fmax.reduce(values) > np.fmin.reduce(values))
        floor = np.where(still, _STILL_SPREAD, _LEAST_SPREAD) * self.overall
        return np.where(floor > 0, floor, 1.0)


@dataclass(eq=False)
class Group:
    """The rows of one mode, and the earlier mode that it goes on from.

    drift_sd: (tags,), how wrong the levels may be because most rows are borrowed.
    exits:    each way out of it that recurs, with the rows that it may take.
    stays:    when the unit was in it, if it came and went.
    """

    label: str | None
    examples: Examples
    earlier: Mode | None = None
    drift_sd: Floats | None = None
    exits: list[tuple[Pattern, int]] = field(default_factory=list)
    stays: Recurrence | None = None


def enough(examples: Examples) -> bool:
    if not len(examples):
        return False
    if examples.is_batch:
        return examples.batches >= BATCHES_NEEDED and len(examples) >= rows_needed(0)
    return len(examples) >= rows_needed(examples.values.shape[1])
