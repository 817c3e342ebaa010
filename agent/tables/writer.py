"""The CSV that `score` and `export` write, a block at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from offnorm.agent.tables.columns import LATER_SCORE_COLUMNS, SCORE_COLUMNS, tag_column
from offnorm.agent.tables.escaping import to_cell
from offnorm.models.rows import CONTROL_COLUMNS, Control, Flags, Floats, Ints, Rows


@dataclass(frozen=True)
class Scored:
    """The score columns of n rows.

    mode:       (n,) the identified mode's id; below 0 is none.
    index:      (n,) NaN where the row was not scored.
    top_tag:    (n,) a place in `tags`; below 0 is none.
    statistics: (n, k) in the writer's order, as are the limits; NaN is empty.
    """

    mode: NDArray[np.integer[Any]]
    index: Floats
    alarm: Flags
    top_tag: NDArray[np.integer[Any]]
    tags: Sequence[str]
    statistics: Floats
    limits: Floats
    announced: Flags
    changed: Flags


class ScoreWriter:
    """Columns: [file], time, [tags], batch, [other controls], scores, statistics and limits.

    Then the later score columns, and a `last` one of text if that is named.
    """

    def __init__(
        self,
        out: BinaryIO,
        statistics: Sequence[str],
        *,
        tags: Sequence[str] = (),
        controls: Collection[Control] = (),
        with_file: bool = False,
        last: str | None = None,
    ) -> None:
        self._out, self._with_file, self._with_tags = out, with_file, bool(tags)
        self._controls = [role for role in CONTROL_COLUMNS if role == "batch" or role in controls]
        names = [
            *(["file"] if with_file else []),
            "time",
            *(tag_column(tag, controls) for tag in tags),
            *(CONTROL_COLUMNS[role] for role in self._controls),
            *SCORE_COLUMNS,
            *(name + suffix for name in statistics for suffix in ("", "_limit")),
            *LATER_SCORE_COLUMNS,
            *([last] if last else []),
        ]
        out.write((",".join(map(to_cell, names)) + "\n").encode())

    def write(
        self, rows: Rows, scored: Scored, file: str = "", last: NDArray[Any] | None = None
    ) -> None:
        """`rows.values` has the writer's tags, in their order. An absent control is empty."""
        if not len(rows):
            return
        empty = pa.nulls(len(rows), pa.string())
        columns = [
            *([pa.repeat(to_cell(file), len(rows))] if self._with_file else []),
            empty if rows.times is None else _times(rows.times),
            *(map(_numbers, rows.values.T) if self._with_tags else ()),
            *(_labels(rows.controls[r]) if r in rows.controls else empty for r in self._controls),
            pa.array(scored.mode, mask=scored.mode < 0).cast(pa.string()),
            _numbers(scored.index),
            _flags(scored.alarm),
            _chosen(scored.tags, pa.array(scored.top_tag, mask=scored.top_tag < 0)),
        ]
        for statistic, limit in zip(scored.statistics.T, scored.limits.T, strict=True):
            columns += [_numbers(statistic), _numbers(limit)]
        columns += [
            _flags(scored.announced),
            _flags(scored.changed),
            *([] if last is None else [_labels(last)]),
        ]
        lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], lines), "\n")
        self._out.write(text[0].as_buffer())
        self._out.write(b"\n")


def _numbers(values: Floats) -> pa.Array:
    """The shortest text that reads back as the same float."""
    return pa.array(values, from_pandas=True).cast(pa.string())


def _flags(flags: Flags) -> pa.Array:
    return pa.array(flags.astype(np.int8)).cast(pa.string())


def _times(times: Ints) -> pa.Array:
    text = pa.array(times, pa.timestamp("us")).cast(pa.string())
    text = pc.replace_substring(pc.binary_replace_slice(text, 10, 11, "T"), ".000000", "")
    return pc.binary_join_element_wise(text, "Z", "")


def _labels(labels: NDArray[np.object_]) -> pa.Array:
    coded = pa.array(labels, pa.string()).dictionary_encode()
    return _chosen(coded.dictionary.to_pylist(), coded.indices)


def _chosen(texts: Sequence[str], which: pa.Array) -> pa.Array:
    return pa.array([to_cell(text) for text in texts], pa.string()).take(which)
