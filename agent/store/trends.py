"""Trends: short ones from the samples, long ones from the summaries, a page at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
from sqlalchemy import ColumnElement, Connection, Text, func, select

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.records import Block, Layout, Segment
from offnorm.agent.store.blocks import read_blocks
from offnorm.agent.store.cells import Cells, gather, range_peaks, score_peaks, take
from offnorm.agent.store.database import Database
from offnorm.agent.store.schema import models, samples, summaries
from offnorm.agent.store.summaries import ROWS, summarised_until
from offnorm.models.rows import Floats, Ints

MOST_SAMPLES = 32_000_000
_MOST_RAW_SAMPLES = 16_000
_MOST_RAW_VALUES = 2_000_000
_PAGE = 8000


@dataclass(frozen=True)
class Window:
    """One unit from `start` up to, and not including, `end`."""

    start: int
    end: int
    segments: Sequence[Segment]

    @classmethod
    def of(cls, segments: Sequence[Segment], start: int, end: int) -> "Window":
        return cls(start, end, [s for s in segments if s.start < end and s.end >= start])

    @property
    def size(self) -> tuple[int, int]:
        """The most samples, and the most values, that it can hold."""
        counts = [
            ((min(s.end, self.end - 1) - max(s.start, self.start)) // s.layout.period + 1, s.layout)
            for s in self.segments
        ]
        return sum(n for n, _ in counts), sum(n * len(layout.tags) for n, layout in counts)


class Series(Protocol):
    """What a trend is of, and how that is had from samples and from summaries."""

    @property
    def count(self) -> int: ...
    def of_block(self, block: Block) -> Floats: ...
    def packed(self, layout: Layout) -> ColumnElement[str]:
        """The float32 numbers that it needs of a summary, in hexadecimal."""

    def of_summaries(self, model: int, index: Floats, numbers: Floats, first: Ints) -> Floats:
        """`numbers` has a row for each summary; `first` has the first row of each cell."""


class Scores:
    """The index, then each statistic that any of the unit's models has had, over its limit."""

    def __init__(self, connection: Connection, unit: str) -> None:
        query = select(models.c.id, models.c.statistics).where(models.c.unit == unit)
        rows = connection.execute(query.order_by(models.c.id.desc()))
        self.by_model: Mapping[int, list[str]] = {row.id: row.statistics for row in rows}
        self.names = list(dict.fromkeys(n for each in self.by_model.values() for n in each))
        self.count = 1 + len(self.names)

    def _aligned(self, model: int, peaks: Floats) -> Floats:
        return take(peaks, ["", *self.by_model.get(model, ())], ["", *self.names])

    def of_block(self, block: Block) -> Floats:
        if (judged := block.judgement) is None:
            return np.full((len(block.rows), self.count), np.nan)
        peaks = score_peaks(judged.index, judged.statistics, judged.limits)
        return self._aligned(judged.model_id, peaks)

    def packed(self, layout: Layout) -> ColumnElement[str]:
        return _hex(summaries.c.ratios)

    def of_summaries(self, model: int, index: Floats, numbers: Floats, first: Ints) -> Floats:
        return self._aligned(model, np.column_stack((index, np.fmax.reduceat(numbers, first))))


class Tags:
    """The highest of each tag, then the negative of its lowest."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.count = 2 * len(names)

    def of_block(self, block: Block) -> Floats:
        values = take(block.usable.values, block.layout.tags, self.names)
        return range_peaks(values, values)

    def packed(self, layout: Layout) -> ColumnElement[str]:
        tags, missing = layout.tags, np.array(np.nan, "<f4").tobytes()
        numbers = [
            func.substr(summaries.c.extremes, 4 * (half + tags.index(name)) + 1, 4)
            if name in tags
            else missing
            for half in (0, len(tags))
            for name in self.names
        ]
        return reduce(ColumnElement.concat, map(_hex, numbers))

    def of_summaries(self, model: int, index: Floats, numbers: Floats, first: Ints) -> Floats:
        return np.fmax.reduceat(range_peaks(*np.hsplit(numbers, 2)), first)


def _hex(blob: Any) -> ColumnElement[str]:
    return func.hex(blob, type_=Text)


def read_trend(database: Database, window: Window, series: Series, width: int) -> Cells:
    """A cell made of summaries may reach a few dozen samples past either end of the window."""
    count, values = window.size
    if count > MOST_SAMPLES:
        raise InputError(f"that range is over {MOST_SAMPLES:,} samples long; ask for a shorter one")
    raw = count <= _MOST_RAW_SAMPLES and values <= _MOST_RAW_VALUES

    def pieces() -> Iterator[Cells]:
        for segment in window.segments:
            start, last = window.start, window.end - 1
            if not raw:
                with database.read() as connection:
                    summarised = summarised_until(connection, segment.id)
                until = min(last, summarised)
                yield from _summarised(database, segment, series, start, until, width)
                start = max(start, summarised + 1)
            for block in read_blocks(database, segment, start, last):
                judged = block.judgement
                ids = () if judged is None else (judged.mode, judged.model_id)
                period = segment.layout.period
                yield Cells.of_samples(block.times, period, series.of_block(block), *ids)

    return gather(pieces(), width, series.count)


def _summarised(
    database: Database, segment: Segment, series: Series, start: int, last: int, width: int
) -> Iterator[Cells]:
    """SQLite does the grouping: it is several times faster, and leaves the interpreter free."""
    table, period = summaries.c, segment.layout.period
    model, mode = func.coalesce(table.model_id, -1), func.coalesce(table.mode, -1)
    query = select(
        model,
        mode,
        func.min(table.start),
        func.max(table.end) + period,
        func.sum(table.rows) * period,
        func.sum(table.scored) * period,
        func.count(),
        func.max(table.peak),
        func.group_concat(series.packed(segment.layout), ""),
    )
    query = query.where(table.segment_id == segment.id, table.end >= start)
    query = query.group_by(table.model_id, table.start // width, table.mode)
    page_time = _PAGE * ROWS * period
    for cursor in range(max(start, segment.start) - ROWS * period, last + 1, page_time):
        page = table.start.between(cursor, min(cursor + page_time - 1, last))
        with database.read() as connection:
            groups = connection.execute(query.where(page)).all()
        for model_id, run in groupby(groups, itemgetter(0)):
            *whole, index, packed = zip(*run, strict=True)
            model_ids, modes, begin, end, held, scored, counts = np.array(whole, np.int64)
            numbers = np.frombuffer(bytes.fromhex("".join(packed)), "<f4").reshape(counts.sum(), -1)
            first = counts.cumsum() - counts
            peaks = series.of_summaries(
                model_id, np.array(index, float), numbers.astype(float), first
            )
            yield Cells(begin, end, held, scored, modes, model_ids, peaks)


def find_peak(database: Database, window: Window, series: Scores) -> int | None:
    """The time of the sample with the highest index, or of the last if none was scored."""
    while True:
        width = max((window.end - window.start) // 100, 1)
        cells = read_trend(database, window, series, width)
        if not len(cells):
            return None
        index = np.nan_to_num(cells.peaks[:, 0], nan=-1.0)
        best = len(index) - 1 - int(index[::-1].argmax())
        start, end = int(cells.start[best]), int(cells.end[best])
        narrower = Window.of(window.segments, max(start, window.start), min(end, window.end))
        if narrower.size[0] <= 1 or (narrower.start, narrower.end) == (window.start, window.end):
            return start
        window = narrower


def batches_at(connection: Connection, window: Window, times: Sequence[int]) -> list[str | None]:
    """The batch label of the sample at each time."""
    ids = [segment.id for segment in window.segments if "batch" in dict(segment.layout.controls)]
    query = select(samples.c.time, samples.c.batch_label)
    query = query.where(samples.c.segment_id.in_(ids), samples.c.time.in_(times))
    found = {row.time: row.batch_label for row in connection.execute(query)} if ids else {}
    return [found.get(time) for time in times]
