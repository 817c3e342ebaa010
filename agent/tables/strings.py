"""A column of cells as PyArrow strings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offnorm.models.rows import Flags


def as_text(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))


def matches(text: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(text, pattern), dtype=bool)
