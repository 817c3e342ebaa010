"""Samples in and out: one row each, with the numbers packed."""

from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, Select, bindparam, func, insert, select
from sqlalchemy.dialects import sqlite

from offnorm.agent.pipeline.recent import MOST_BATCH_ROWS
from offnorm.agent.pipeline.records import Block, Judgement, Layout, Segment
from offnorm.agent.store.database import Database
from offnorm.agent.store.schema import samples, segments
from offnorm.agent.times import EARLIEST, LATEST
from offnorm.models.rows import UNKNOWN, Control, Rows

_CONTROLS: tuple[Control, ...] = ("batch", "step", "mode", "running")
_COLUMNS = [column for column in samples.c if column.name != "id"]
_NAMES = [column.name for column in _COLUMNS]
# Compiled once and given tuples: binding by name would cost more than scoring does.
_INSERT = str(insert(samples).compile(dialect=sqlite.dialect(), column_keys=_NAMES))
_PAGE_VALUES = 250_000
# Built once too: building a query costs as much as reading a few hundred samples.
_BETWEEN = (
    select(*_COLUMNS)
    .where(samples.c.segment_id == bindparam("segment"))
    .where(samples.c.time.between(bindparam("start"), bindparam("end")))
    .limit(bindparam("most"))
)
_OLDEST_FIRST = _BETWEEN.order_by(samples.c.time)
_NEWEST_FIRST = _BETWEEN.order_by(samples.c.time.desc())
_NEWEST_LABELS = _NEWEST_FIRST.with_only_columns(samples.c.batch_label)


def open_segment(connection: Connection, block: Block) -> Segment:
    result = connection.execute(insert(segments), vars(block.layout) | {"past": block.past})
    return Segment(int(result.lastrowid), block.layout, int(block.times[0]), int(block.times[-1]))


def list_segments(connection: Connection, unit: str) -> list[Segment]:
    """A unit's segments that hold samples, in the order that they happened."""
    found: list[Segment] = []
    for row in connection.execute(_segments_of(unit).order_by(segments.c.past, segments.c.id)):
        later = (i for i, other in enumerate(found if row.past else ()) if other.start > row.start)
        found.insert(next(later, len(found)), _segment(row))
    return found


def last_segment(connection: Connection, unit: str, past: bool = False) -> Segment | None:
    """The one that was written last, whatever the clock said."""
    query = _segments_of(unit).where(segments.c.past == past).order_by(segments.c.id.desc())
    row = connection.execute(query.limit(1)).first()
    return None if row is None else _segment(row)


def _segments_of(unit: str) -> Select[Any]:
    start, end = (
        select(edge(samples.c.time)).where(samples.c.segment_id == segments.c.id).scalar_subquery()
        for edge in (func.min, func.max)
    )
    columns = [*segments.c, start.label("start"), end.label("end")]
    return select(*columns).where(segments.c.unit == unit, start.is_not(None))


def stored_units(connection: Connection) -> list[str]:
    return list(connection.scalars(select(segments.c.unit).distinct()))


def _segment(row: Row[Any]) -> Segment:
    controls = tuple((role, node) for role, node in row.controls)
    layout = Layout(row.unit, row.period, tuple(row.tags), tuple(row.nodes), controls)
    return Segment(row.id, layout, row.start, row.end)


def pack(segment_id: int, block: Block) -> Iterator[tuple[Any, ...]]:
    nothing = repeat(None)
    quality: Any = nothing
    if np.count_nonzero(block.quality):
        quality = [row.tobytes() if row.any() else None for row in block.quality]
    controls = block.rows.controls
    scores: list[Any] = [nothing] * 7
    if (judged := block.judgement) is not None:
        scores = [
            repeat(judged.model_id),
            judged.index.tolist(),  # SQLite stores NaN as NULL
            judged.alarm.tolist(),
            judged.reason.tolist(),
            judged.mode.tolist(),
            judged.top_tag.tolist(),
            _each_row(np.concatenate((judged.statistics, judged.limits), axis=1), "<f4"),
        ]
    return zip(
        repeat(segment_id),
        block.times.tolist(),
        _each_row(block.rows.values, "<f8"),
        quality,
        *(controls[role].tolist() if role in controls else nothing for role in _CONTROLS),
        *scores,
    )


def _each_row(numbers: Any, dtype: str) -> list[bytes]:
    packed = np.ascontiguousarray(numbers, dtype)
    rows: list[bytes] = packed.view(f"V{packed.shape[1] * packed.itemsize}").ravel().tolist()
    return rows


def insert_packed(connection: Connection, rows: list[tuple[Any, ...]]) -> None:
    connection.exec_driver_sql(_INSERT, rows)


def _unpack(layout: Layout, rows: Sequence[Row[Any]]) -> Block:
    column = dict(zip(_NAMES, zip(*rows, strict=True), strict=True))
    shape = (len(rows), len(layout.tags))
    good = bytes(shape[1])
    quality = b"".join([quality or good for quality in column["quality"]])
    unpacked = Rows(
        layout.tags,
        np.frombuffer(b"".join(column["tag_values"]), "<f8").reshape(shape),
        np.array(column["time"], np.int64),
        {role: np.array(column[f"{role}_label"], object) for role, _ in layout.controls},
    )
    judgement = None
    if (model_id := column["model_id"][0]) is not None:
        both = np.frombuffer(b"".join(column["statistics"]), "<f4").reshape(len(rows), 2, -1)
        judgement = Judgement(
            model_id,
            np.array(column["score"], np.float64),
            np.array(column["alarm"], np.bool_),
            np.array(column["reason"]),
            np.array(column["mode"]),
            np.array(column["top_tag"]),
            both[:, 0],
            both[:, 1],
        )
    return Block(layout, unpacked, np.frombuffer(quality, np.uint8).reshape(shape), judgement)


def _blocks(layout: Layout, rows: Sequence[Row[Any]]) -> list[Block]:
    runs = groupby(rows, itemgetter(_NAMES.index("model_id")))
    return [_unpack(layout, list(run)) for _, run in runs]


def _within(segment: Segment, start: int, end: int, most: int) -> dict[str, int]:
    return {"segment": segment.id, "start": start, "end": end, "most": most}


def read_page(
    connection: Connection, segment: Segment, start: int = EARLIEST, end: int = LATEST
) -> list[Block]:
    """The first few thousand samples from `start` to `end`, a block for each model in turn."""
    most = max(256, _PAGE_VALUES // max(len(segment.layout.tags), 50))
    rows = connection.execute(_OLDEST_FIRST, _within(segment, start, end, most)).all()
    return _blocks(segment.layout, rows)


def read_last(
    connection: Connection, segment: Segment, count: int, end: int = LATEST
) -> list[Block]:
    """The last `count` samples up to `end`, oldest first."""
    rows = connection.execute(_NEWEST_FIRST, _within(segment, EARLIEST, end, count)).all()
    return _blocks(segment.layout, rows[::-1])


def read_blocks(
    database: Database, segment: Segment, start: int = EARLIEST, end: int = LATEST
) -> Iterator[Block]:
    """All samples from `start` to `end`, in bounded memory, with no read left open in between."""
    end = min(end, segment.end)
    while start <= end:
        with database.read() as connection:
            page = read_page(connection, segment, start, end)
        if not page:
            return
        yield from page
        start = int(page[-1].times[-1]) + 1


def read_warm_up(
    connection: Connection, segment: Segment, rows: int, end: int = LATEST
) -> list[Block]:
    """The samples up to `end` that warm a model: `rows` of them, or back to the batch's start.

    A change of tags opens a segment but ends no batch, so they may be of several layouts.
    """
    blocks: list[Block] = []
    have, current, began = 0, None, False
    for each in _going_back(connection, segment):
        in_batch = 0
        within = _within(each, EARLIEST, end, 0 if began else MOST_BATCH_ROWS + 1 - have)
        with connection.execute(_NEWEST_LABELS, within) as result:
            for (label,) in result:
                in_batch += 1
                if label != UNKNOWN:
                    current = current or label
                    if began := not label or label != current:
                        break
        blocks[:0] = read_last(connection, each, max(rows - have, in_batch), end)
        have, end = sum(len(block.rows) for block in blocks), LATEST
        if have >= rows and (began or have > MOST_BATCH_ROWS):
            break
    return blocks


def _going_back(connection: Connection, segment: Segment) -> Iterator[Segment]:
    """It and the live segments before it, for as long as period and control tags are the same."""
    layout = segment.layout
    live = _segments_of(layout.unit).where(~segments.c.past).order_by(segments.c.id.desc())
    while (segment.layout.period, segment.layout.controls) == (layout.period, layout.controls):
        yield segment
        row = connection.execute(live.where(segments.c.id < segment.id).limit(1)).first()
        if row is None:
            return
        segment = _segment(row)
