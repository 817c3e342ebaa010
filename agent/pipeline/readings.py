"""Values as they arrive: in bulk, each with the item that it belongs to and its own time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offnorm.agent.pipeline.samples import Qualities, Quality
from offnorm.models.rows import UNKNOWN, Floats, Ints, Labels

LONG_AGO = -(2**62)
_PADDING = " \t\r\n\0"  # PLCs fill text to a fixed length


class Readings(NamedTuple):
    """Parallel arrays, in the order of arrival. An item is one node, whichever units use it.

    value: NaN wherever the quality is not GOOD.
    text:  what a float cannot hold (text, a very large integer) if its status was good; else None.
    """

    item: Ints
    time: Ints
    value: Floats
    quality: Qualities
    text: Labels

    def take(self, which: slice | NDArray[Any]) -> "Readings":
        return Readings._make(column[which] for column in self)

    def label(self, row: int) -> str:
        """One reading as a control tag's label."""
        if self.text[row] is not None:
            return str(self.text[row]).strip(_PADDING)
        if self.quality[row] != Quality.GOOD:
            return UNKNOWN
        value = float(self.value[row])
        return str(int(value)) if value.is_integer() else repr(value)

    @staticmethod
    def join(blocks: Sequence["Readings"]) -> "Readings":
        if len(blocks) == 1:
            return blocks[0]
        return Readings._make(np.concatenate(column) for column in zip(*blocks, strict=True))

    @staticmethod
    def absent(count: int) -> "Readings":
        """One reading for each of `count` items that have never had a value."""
        return Readings(
            np.arange(count),
            np.full(count, LONG_AGO),
            np.full(count, np.nan),
            np.full(count, Quality.ABSENT, np.uint8),
            np.empty(count, object),
        )
