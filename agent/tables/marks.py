"""People's marks, as an exported file carries them."""

from itertools import pairwise
from typing import Literal, NamedTuple, cast, get_args

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.tables.columns import MARK_COLUMN
from offnorm.agent.tables.names import fold, shorten
from offnorm.agent.tables.table import Table, in_file
from offnorm.agent.tables.times.spans import Span

Kind = Literal["normal", "fault", "bad"]


class Marked(NamedTuple):
    """From the row at `start` to the row at `last`."""

    kind: Kind
    start: int
    last: int

    @property
    def span(self) -> Span:
        return Span(self.start, self.last + 1)


def read_marks(table: Table) -> list[Marked]:
    """In the order of the rows. Only a file that offnorm wrote has any."""
    found: list[Marked] = []
    if table.exported is None or MARK_COLUMN not in table.names.all or table.times is None:
        return found
    before = ""
    with in_file(table.path):
        for block in table.blocks((), [MARK_COLUMN]):
            assert block.times is not None
            words, times = block.labels[MARK_COLUMN], block.times.tolist()
            edges = np.flatnonzero(np.r_[True, words[1:] != words[:-1], True]).tolist()
            for first, stop in pairwise(edges):
                if (kind := fold(words[first])) not in ("", *get_args(Kind)):
                    raise InputError(
                        f"column {MARK_COLUMN!r} holds {shorten(words[first])};"
                        " write normal, fault or bad, or leave it empty"
                    )
                if kind:
                    start = found.pop().start if kind == before else times[first]
                    found.append(Marked(cast(Kind, kind), start, times[stop - 1]))
                before = kind
    return found
