"""What the steps of training hand on to each other: the plan, and the rows of each mode."""

from dataclasses import dataclass, field

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import Examples
from offnorm.models.mode import Mode
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.rows import Floats, Ints
from offnorm.models.settings import Settings
from offnorm.models.transitions import Pattern

MOST_ROWS = 30_000
"""More rows than this in one mode add time and memory, and little else."""
_MOST_CELLS, _SECTION_CELLS = 8_000_000, 1_200_000
SECTION_TAGS = 120


@dataclass(frozen=True)
class Plan:
    """What all the modes of a model have in common.

    watched, context: places in the tags. `set_points` are watched, and explain others too.
    turn:             (tags,), a full turn of a tag that is an angle; 0 for any other.
    overall:          (tags,), each one's spread over the whole history.
    """

    tags: tuple[str, ...]
    period: int | None
    settings: Settings
    watched: Ints
    context: Ints
    set_points: Ints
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
        """No more rows than time and memory allow. Long batches get twice the room."""
        if not examples.is_batch:
            return examples.thinned(self.most_rows, 1)
        length = len(examples) // examples.batches
        room = 2 * self._room
        if (longest := room // BATCHES_NEEDED) < length:
            raise ModelError(
                f"batches of {length:,} samples are over the {longest:,} that can be learned with"
                " so many tags; use a longer period, or watch only some steps"
            )
        return examples.thinned(self.most_rows, min(room // length, 5 * BATCHES_NEEDED))

    def least_spread(self, examples: Examples) -> Floats:
        """A tag that stands still in one mode is watched there on the scale of its other moves."""
        values = examples.values
        still = ~(np.fmax.reduce(values) > np.fmin.reduce(values))
        floor = np.where(still, 0.05, 1e-6) * self.overall
        return np.where(floor > 0, floor, 1.0)


@dataclass(eq=False)
class Group:
    """The rows of one mode, and the earlier mode that it goes on from.

    drift_sd: (tags,), how wrong the levels may be because most rows are borrowed.
    exits:    each way out of it that recurs, with the rows that it may take.
    """

    label: str | None
    examples: Examples
    earlier: Mode | None = None
    drift_sd: Floats | None = None
    exits: list[tuple[Pattern, int]] = field(default_factory=list)


def enough(examples: Examples) -> bool:
    if not len(examples):
        return False
    if examples.is_batch:
        return examples.batches >= BATCHES_NEEDED and len(examples) >= rows_needed(0)
    return len(examples) >= rows_needed(examples.values.shape[1])
