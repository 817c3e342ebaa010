"""The latest rows of the present mode, for the questions that are asked only now and then."""

from typing import NamedTuple

import numpy as np

from offnorm.models.mode import Mode
from offnorm.models.rows import Floats, Ints

RECENT_ROWS = 300
_MOST_PARTS = 64


def extended(recent: tuple[Floats, ...], z: Floats) -> tuple[Floats, ...]:
    """They are joined only now and then, since a live block is tiny."""
    if len(recent) < _MOST_PARTS and len(z) < _MOST_PARTS:
        return (*recent, z)
    return (np.concatenate([*recent, z[-RECENT_ROWS:]])[-RECENT_ROWS:],)


class Piece(NamedTuple):
    """Standardised rows z (n, tags) in one mode, which begin at the block's row `start`.

    recent:    the rows before them.
    slots:     each row's time in periods.
    quick_tag: the tag that the contrasts monitor blames in each row, if any row is above 1.
    """

    mode: Mode
    start: int
    z: Floats
    slots: Ints
    recent: tuple[Floats, ...]
    quick_tag: Ints | None

    def history(self, row: int, most: int = RECENT_ROWS) -> Floats:
        """The standardised rows up to and including this one of the block."""
        stop = row - self.start + 1
        if stop >= most:
            return self.z[stop - most : stop]
        return np.concatenate([*self.recent, self.z[:stop]])[-most:]
