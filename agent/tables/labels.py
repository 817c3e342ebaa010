"""Cells as labels: batch ids, steps and modes."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa

from offnorm.agent.tables.escaping import from_cell
from offnorm.agent.tables.names import fold
from offnorm.agent.tables.strings import as_text
from offnorm.models.rows import IDLE, UNKNOWN, Ints, Labels

ZERO_IS_IDLE = "took batch 0 as idle time, as it follows the other batches"
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


def read_labels(cells: pa.Array) -> Labels:
    names, which = code_labels(cells)
    return np.array(names, dtype=object).take(which)


def code_labels(cells: pa.Array) -> tuple[list[str], Ints]:
    """The labels, and which each cell has. Batch 12 is the same when it is written 12.0."""
    coded = as_text(cells).dictionary_encode()
    names = [from_cell(cell) for cell in coded.dictionary.to_pylist()]
    names = [whole[1] if (whole := _WHOLE.fullmatch(name)) else name for name in names]
    return names, np.asarray(coded.indices, dtype=np.int64)


def zero_is_idle(batches: Iterable[str]) -> bool:
    """A number cannot be empty, so PLCs write 0 after a batch. A real batch 0 comes only once."""
    ids = (batch for batch, _ in groupby(batches))
    after_a_batch = [now for before, now in pairwise(ids) if before not in (IDLE, UNKNOWN, "0")]
    return after_a_batch == ["0"] or after_a_batch.count("0") > 1


class Spelling:
    """Makes "Heat up", "heat up." and "HEAT UP" one label, spelt as it mostly is at first."""

    def __init__(self) -> None:
        self._usual: dict[str, str] = {}
        self.changed: dict[str, str] = {}

    def unify(self, labels: Labels) -> None:
        for label, _ in Counter(labels.tolist()).most_common():
            usual = self._usual.setdefault(fold(label).rstrip(".") or label, label)
            if usual != label:
                labels[labels == label] = self.changed[label] = usual
