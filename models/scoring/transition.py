"""A start-up or a change of mode that is under way. Its rows are not scored."""

from typing import NamedTuple

from offnorm.models.rows import Floats

UNSEEN_CHANGE_ROWS = 1500
"""What a signalled change of mode may take, if the history had none to learn from."""
_SETTLED_ROWS = 50
"""So many normal rows in the new mode end it early."""


class Transition(NamedTuple):
    """The rows `left` to it, the mode that it is `leaving`, and its `quiet` rows in a row.

    spent: it ran out of time, so the same way out is not excused again until the unit is normal.
    """

    left: int = 0
    leaving: int = -1
    quiet: int = 0
    spent: bool = False


def excuse(transition: Transition, index: Floats, mode: int) -> tuple[int, Transition]:
    """How many of these rows it covers. It ends early once the new mode has settled."""
    left, leaving, quiet, _ = transition
    covered = 0
    for level in index[:left].tolist():
        covered += 1
        quiet = quiet + 1 if level <= 1 and mode != leaving else 0
        if quiet >= _SETTLED_ROWS:
            return covered, Transition()
    return covered, Transition(left - covered, leaving, quiet, spent=covered == left)
