"""The usual layout: one row per time, one column per tag."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offnorm.agent.errors import InputError
from offnorm.agent.tables.columns import read_export_header
from offnorm.agent.tables.labels import read_labels
from offnorm.agent.tables.limits import BLOCK_VALUES, check_held, check_length
from offnorm.agent.tables.names import Names
from offnorm.agent.tables.numbers import Notation
from offnorm.agent.tables.quality import find_quality_columns, is_opc_good
from offnorm.agent.tables.strings import as_text, matches
from offnorm.agent.tables.table import Block, Preview, Readings, Table, in_file
from offnorm.agent.tables.times import grid, timeline
from offnorm.agent.tables.times.timeline import Timeline
from offnorm.models.rows import Flags, Ints, Labels

_SUMMARY = (
    r"(grand |sub)?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|range|count"
    r"|st(an)?d(ard)?[ .]*(dev(iation)?)?|stdev|summe|gesamt|mittelwert"
)


class WideTable(Table):
    def __init__(self, preview: Preview, batch: str | None, period: int | None) -> None:
        super().__init__(preview)
        names = preview.cells.names
        self.exported, scores = read_export_header(names)
        self._quality = {} if self.exported else find_quality_columns(names, preview.sample)
        passed = {*scores, *preview.clock.columns, *self._quality.values()}
        kept = [at for at, name in enumerate(names) if name and at not in passed]
        self.names = Names([names[at] for at in kept])
        self._place = {names[at]: at for at in kept}
        self._batch = self.names.find(batch or (self.exported or {}).get("batch", ""))
        self._period = period
        filled = np.array([matches(as_text(preview.sample[at]), ".") for at in kept], ndmin=2)
        by_change = self.exported is None and bool(preview.clock.columns)
        self._sparse = by_change and 2 * filled.sum() < filled.size
        self.staggered = by_change and 2 * filled.sum(axis=1).max() < filled.any(axis=0).sum()

    @cached_property
    def _timeline(self) -> Timeline | None:
        preview = self._preview
        if not preview.clock.columns:
            return None
        with in_file(self.path):
            rows, times = timeline.oldest_first(*preview.read_times(), preview.dialect.timezone)
            batches: Labels | Ints | None = None
            back = np.diff(times, prepend=times[0]) < 0
            if self.exported is not None and 0 < back.sum() <= 1 + len(times) / 100:
                # The plant's clock was set back, and the agent saw the rows in this order.
                batches = back.astype(np.int64).cumsum()
            elif self._batch and (np.diff(times) <= 0).any():
                blocks = preview.cells.read([self._place[self._batch]])
                batches = np.concatenate([read_labels(cells) for (cells,) in blocks])[rows]
            return timeline.put_in_order(rows, times, batches, self._period, self.note)

    @property
    def times(self) -> Ints | None:
        line = self._timeline
        return line.times[line.copies > 0] if line else None

    def blocks(self, numbers: Sequence[str], labels: Sequence[str]) -> Iterator[Block]:
        for block, _ in self._in_order(numbers, labels, mark_filled=False):
            if block.times is None or block.copies is None or block.copies.all():
                yield block
            elif (last := block.copies > 0).any():
                texts = {name: column[last] for name, column in block.labels.items()}
                yield Block(block.times[last], block.values[last], texts, block.copies[last])

    def _readings(
        self, numbers: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[int, list[Readings]]]:
        # An empty cell says that the tag has nothing new, unless the file samples it in every row.
        assert self.times is not None
        in_every_row = np.full(len(numbers), self.exported is not None)
        if not self._sparse and grid.is_even(self.times):
            in_every_row |= np.array(list(map(self._fills_ten_rows_running, numbers)), bool)
        for block, filled in self._in_order(numbers, labels, mark_filled=True):
            assert block.times is not None
            tags = zip(block.values.T, (filled | in_every_row).T, strict=True)
            readings = [(block.times[there], values[there]) for values, there in tags]
            for name in labels:
                there = (block.labels[name] != "") | (not self._sparse)
                readings.append((block.times[there], block.labels[name][there]))
            yield int(block.times[-1]), readings

    def _fills_ten_rows_running(self, name: str) -> bool:
        filled = matches(as_text(self._preview.sample[self._place[name]]), ".")
        return bool(np.convolve(filled, np.ones(10)).max() == 10)

    def _in_order(
        self, numbers: Sequence[str], labels: Sequence[str], mark_filled: bool
    ) -> Iterator[tuple[Block, Flags]]:
        line = self._timeline
        with in_file(self.path):
            parts = self._in_file_order(numbers, labels, mark_filled)
            if line and (np.diff(line.rows) < 0).any():
                why = "a file that is not oldest first; sort it by time"
                check_held(len(line.rows) * (len(numbers) + len(labels)), why)
                parts = _reordered(parts, line.rows, len(numbers), labels)
            done = 0
            for block, filled in parts:
                span = slice(done, done := done + len(block.values))
                if line:
                    block = Block(line.times[span], block.values, block.labels, line.copies[span])
                yield block, filled

    def _in_file_order(
        self, numbers: Sequence[str], labels: Sequence[str], mark_filled: bool
    ) -> Iterator[tuple[Block, Flags]]:
        preview, line = self._preview, self._timeline
        tags = [self._place[name] for name in numbers]
        qualities = [self._quality[place] for place in tags if place in self._quality]
        places = sorted({0, *tags, *qualities, *(self._place[name] for name in labels)})
        notations = {name: Notation.of(preview.sample[self._place[name]]) for name in numbers}
        wanted = np.sort(line.rows) if line else None
        start = 0
        for cells in preview.cells.read(places):
            end = start + len(cells[0])
            check_length(end)
            self._refuse_another_header(dict(zip(places, cells, strict=True)), start)
            if wanted is None:
                rows = start + np.flatnonzero(self._are_samples(cells))
            else:
                rows = wanted[slice(*np.searchsorted(wanted, [start, end]))]
            if len(rows) < end - start:
                cells = [column.take(rows - start) for column in cells]
            start = end
            if not len(rows):
                continue
            by_place = dict(zip(places, cells, strict=True))
            values = np.empty((len(rows), len(numbers)))
            filled = np.empty((len(rows), len(numbers) * mark_filled), dtype=bool)
            for at, (name, place) in enumerate(zip(numbers, tags, strict=True)):
                column = by_place[place]
                values[:, at] = self._numbers(name, column, rows, notations[name])
                if place in self._quality:
                    quality = by_place[self._quality[place]]
                    self._drop_bad(name, values[:, at], quality, is_opc_good(quality))
                if mark_filled:
                    filled[:, at] = matches(as_text(column), ".")
            texts = {name: read_labels(by_place[self._place[name]]) for name in labels}
            yield Block(None, values, texts), filled

    def _refuse_another_header(self, columns: Mapping[int, pa.Array], start: int) -> None:
        """Exports that were pasted together must have their columns in the same order."""
        cells = self._preview.cells
        named = [place for place in columns if cells.names[place]]
        names = pa.array(filter(None, cells.names), pa.string())
        heads = [pc.is_in(as_text(columns[place]), names) for place in named[:2]]
        if len(heads) < 2:
            return
        for row in np.flatnonzero(pc.and_(*heads)).tolist():
            if any(str(columns[at][row]).strip() != cells.names[at] for at in named):
                raise InputError(
                    f"{cells.place(start + row)} starts another table, with other columns or in "
                    "another order; save each table as a file of its own"
                )

    def _are_samples(self, cells: list[pa.Array]) -> Flags:
        """With no times to tell by: not empty, not a total, and not the header again."""
        first = as_text(cells[0])
        keep = matches(first, ".")
        for column in cells[1:]:
            if not keep.all():
                keep |= matches(as_text(column), ".")
        header = re.sub(r"([^\w\s\x80-\U0010ffff])", r"\\\1", self._preview.cells.names[0]) or "sum"
        return keep & ~matches(first, rf"(?i)^({_SUMMARY}|{header}):?$")


def _reordered(
    parts: Iterator[tuple[Block, Flags]], rows: Ints, width: int, labels: Sequence[str]
) -> Iterator[tuple[Block, Flags]]:
    destination = np.argsort(rows)
    values, filled = np.empty((len(rows), width)), np.zeros((len(rows), width), dtype=bool)
    texts = {name: np.empty(len(rows), dtype=object) for name in labels}
    for block, marks in parts:
        to, destination = np.split(destination, [len(block.values)])
        values[to], filled[to, : marks.shape[1]] = block.values, marks
        for name in labels:
            texts[name][to] = block.labels[name]
    size = BLOCK_VALUES // max(1, width) + 1
    for start in range(0, len(rows), size):
        span = slice(start, start + size)
        yield Block(None, values[span], {name: texts[name][span] for name in labels}), filled[span]
