"""The historian's own layout: one row per time, tag and value."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offnorm.agent.errors import InputError
from offnorm.agent.tables.columns import likely_role, read_export_header
from offnorm.agent.tables.labels import code_labels, read_labels
from offnorm.agent.tables.limits import MAX_COLUMNS
from offnorm.agent.tables.names import Names, fold, shorten
from offnorm.agent.tables.numbers import Notation
from offnorm.agent.tables.quality import QUALITY_NAME, is_good
from offnorm.agent.tables.strings import as_text, matches
from offnorm.agent.tables.table import Block, Preview, Readings, Table, in_file
from offnorm.agent.tables.times import timeline
from offnorm.agent.tables.times.stamps import NO_TIME
from offnorm.models.rows import UNKNOWN, Flags, Ints

_TAG = r"(tag|point|var|variable|signal|item|sensor|channel|metric|node)(name|id|path)?|name"
_VALUE = r"(tag|var|real|float)?(value|val)|wert|reading"


@dataclass(frozen=True)
class Layout:
    tag: int
    value: int
    quality: int | None


def find_layout(preview: Preview) -> Layout | None:
    """By the columns' names, or else by a text column and a number column beside repeated times."""
    names = preview.cells.names
    rest = [at for at, name in enumerate(names) if name and at not in preview.clock.columns]
    if len(rest) > 10 or read_export_header(names)[0] is not None:
        return None

    def named(pattern: str) -> int | None:
        return next((at for at in rest if re.fullmatch(pattern, fold(names[at]))), None)

    tag, value, quality = named(_TAG), named(_VALUE), named(QUALITY_NAME)
    if tag is not None and matches(as_text(preview.sample[tag]), r"^-?\d*[.,]\d+$").mean() > 0.5:
        tag = None  # a measurement that happens to be called "signal"
    if tag is not None and value is not None:
        if not preview.clock.columns:
            raise InputError("it has one row per tag and value, but no dates to line them up by")
        return Layout(tag, value, quality)
    if not preview.clock.columns:
        return None
    rest = [at for at in rest if at != quality]
    times = preview.clock.text([preview.sample[at] for at in preview.clock.columns])
    if len(rest) == 2 and 2 * len(times.unique()) <= len(times):
        wordy = [matches(as_text(preview.sample[at]), r"^[^\d.,+-]").mean() > 0.5 for at in rest]
        if wordy == [True, False]:
            return Layout(rest[0], rest[1], quality)
    return None


class Series(NamedTuple):
    """One tag's readings, oldest first: their rows in the file, their times, and their cells."""

    rows: Ints
    times: Ints
    cells: pa.Array
    good: Flags


class LongTable(Table):
    """A control tag may be a tag like the rest, or a column beside them."""

    def __init__(self, preview: Preview, layout: Layout, controls: Collection[str]) -> None:
        super().__init__(preview)
        times, utc = preview.read_times()
        names, codes = code_labels(self._column(layout.tag))
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{len(names):,} tags are over the limit of {MAX_COLUMNS:,}")
        cells, good = self._column(layout.value), np.ones(len(times), dtype=bool)
        self._quality = None if layout.quality is None else self._column(layout.quality)
        if self._quality is not None:
            good = is_good(self._quality)
        timed = np.flatnonzero(times != NO_TIME)
        timed = timed[np.argsort(codes[timed], kind="stable")]
        readings = {}
        for rows in np.split(timed, np.flatnonzero(np.diff(codes[timed])) + 1):
            which, when = timeline.oldest_first(times[rows], utc[rows], preview.dialect.timezone)
            readings[codes[rows[0]]] = np.array([rows[which], when])

        def series(codes: Iterable[int], cells: pa.Array, good: Flags) -> Series:
            rows, when = np.hstack([readings[code] for code in codes])
            order = np.argsort(when, kind="stable")
            return Series(rows[order], when[order], cells.take(rows[order]), good[rows[order]])

        spellings: dict[str, list[int]] = {}
        for code in readings:
            spellings.setdefault(names[code], []).append(code)
        self._series = {name: series(same, cells, good) for name, same in spellings.items() if name}
        if not self._series:
            raise InputError(f"column {preview.cells.names[layout.tag]!r} names no tag")
        _refuse_shared_times(self._series)
        most = max(len(each.times) for each in self._series.values())
        for at, name in enumerate(preview.cells.names):
            if likely_role(name) or fold(name) in map(fold, controls):
                self._series[name] = series(readings, self._column(at), np.ones_like(good))
        self.names = Names(list(self._series))
        self._times = np.unique(np.concatenate([each.times for each in self._series.values()]))
        self.staggered = 2 * most < len(self._times)

    def _column(self, at: int) -> pa.Array:
        return pa.concat_arrays([cells for (cells,) in self._preview.cells.read([at])])

    @property
    def times(self) -> Ints:
        return self._times

    def blocks(self, numbers: Sequence[str], labels: Sequence[str]) -> Iterator[Block]:
        return self.on_grid(numbers, labels, self._times)

    def _readings(
        self, numbers: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[int, list[Readings]]]:
        readings: list[Readings] = []
        with in_file(self.path):
            for at, name in enumerate((*numbers, *labels)):
                rows, times, cells, good = self._series[name]
                if at < len(numbers):
                    values = self._numbers(name, cells, rows, Notation.of(cells))
                    if self._quality is not None and not good.all():
                        self._drop_bad(name, values, self._quality.take(rows), good)
                    readings.append((times, values))
                else:
                    readings.append((times, np.where(good, read_labels(cells), UNKNOWN)))
        yield int(self._times[-1]), readings


def _refuse_shared_times(series: Mapping[str, Series]) -> None:
    """Now and then a tag changes twice in one tick of the clock, and the last value counts."""
    clashes = {}
    for name, (_, times, cells, _) in series.items():
        repeats = np.flatnonzero(np.diff(times) == 0)
        differ = pc.not_equal(cells.take(repeats), cells.take(repeats + 1))
        clashes[name] = pc.sum(differ).as_py() or 0
    if 4 * sum(clashes.values()) > sum(len(each.times) for each in series.values()):
        raise InputError(
            f"tag {shorten(max(clashes, key=clashes.__getitem__))} has several values at a time; "
            "keep one unit's rows, and export the times in full"
        )
