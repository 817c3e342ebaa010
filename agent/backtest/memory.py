"""A back-test's store. It forgets old samples as the agent's does, so its size is bounded."""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import (
    Alarm,
    Block,
    Event,
    Layout,
    Mark,
    Memo,
    ModelFile,
    Record,
    Segment,
    Version,
)
from offnorm.agent.store.retention import Limits
from offnorm.agent.store.summaries import summary_starts
from offnorm.models.file import loads
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, UNKNOWN, Ints, Rows

_PAGE_ROWS = 1024
_MODELS_HELD = 3
"""The anchor, the model in force and the latest candidate."""


@dataclass(frozen=True)
class _Page:
    """Samples without their scores, and their lines of `RecordReader.outline`."""

    block: Block
    outline: Ints

    @property
    def start(self) -> int:
        return int(self.block.times[0])

    @property
    def end(self) -> int:
        return int(self.block.times[-1])


class MemoryStore:
    """One unit's records. Its samples must come in the order of their times.

    news:       the blocks and events since somebody last emptied the list.
    load:       reads a model file, or remembers having done so.
    over_limit: samples have been dropped that the agent's retention by age would have kept.
    """

    def __init__(self, layout: Layout, limits: Limits) -> None:
        self.memos: dict[str, Any] = {}
        self.versions: dict[int, Version] = {}
        self.news: list[Block | Event] = []
        self.over_limit = False
        self.load = lru_cache(_MODELS_HELD)(loads)
        self._layout = layout
        self._limits = limits
        self._ids = Counter[str]()
        self._alarms: dict[int, Alarm] = {}
        self._marks: dict[int, Mark] = {}
        self._files: dict[int, bytes] = {}
        self._pages: list[_Page] = []
        self._loose: list[Block] = []
        self._batches: list[Span] = []
        self._batch = IDLE

    def next_id(self, table: Literal["alarms", "marks", "models"]) -> int:
        self._ids[table] += 1
        return self._ids[table]

    def put(self, record: Record) -> None:
        match record:
            case Block():
                self.news.append(record)
                self._loose.append(record)
                self._follow_batches(record)
                if sum(len(block.rows) for block in self._loose) >= _PAGE_ROWS:
                    self._close_page()
            case Event():
                self.news.append(record)
            case Alarm():
                self._alarms[record.id] = record
            case Mark():
                self._marks[record.id] = record
            case Version():
                self.versions[record.id] = record
            case ModelFile(number, None):
                del self._files[number]
            case ModelFile(number, bytes(content)):
                self._files[number] = content
            case Memo(key, value):
                self.memos[key] = value

    def _follow_batches(self, block: Block) -> None:
        rows = zip(block.rows.controls.get("batch", ()), block.times.tolist(), strict=False)
        for label, alike in groupby(rows, key=lambda row: row[0]):
            times = [time for _, time in alike]
            if label not in (IDLE, UNKNOWN):
                start = self._batches.pop()[0] if label == self._batch else times[0]
                self._batches.append((start, times[-1]))
            self._batch = self._batch if label == UNKNOWN else label

    def _close_page(self) -> None:
        if not (loose := self._loose):
            return
        rows, quality = Rows.join([b.rows for b in loose]), np.vstack([b.quality for b in loose])
        block, self._loose = Block(self._layout, rows, quality), []
        mode = np.concatenate(
            [np.full(len(b.rows), -1) if b.judgement is None else b.judgement.mode for b in loose]
        )
        starts = summary_starts(block.times, self._layout.period, mode)
        counts = np.diff(starts, append=len(rows))
        outline = block.times[starts], block.times[starts + counts - 1], counts, mode[starts]
        self._pages.append(_Page(block, np.column_stack(outline)))
        self._forget()

    def _forget(self) -> None:
        """By age, and by size. What was marked normal or as a fault is spared by age alone."""
        limits, counts = self._limits, [len(page.block.rows) for page in self._pages]
        wanted = max(limits.keep_samples // self._layout.period, limits.fewest_samples)
        batches = self._batches[-limits.fewest_batches - 1 :]
        spared = [(mark.start, mark.end) for mark in self._marks.values() if mark.kind != "bad"]
        spared += [(batches[0][0], self._pages[-1].end)] if batches else []
        later = sum(counts) - np.cumsum(counts)
        pages = [
            page
            for page, after in zip(self._pages, later.tolist(), strict=True)
            if after < wanted or any(a <= page.end and page.start <= b for a, b in spared)
        ]
        while sum(page.block.rows.values.nbytes for page in pages[1:]) > limits.max_bytes:
            plain = (p for p in pages[:-1] if not spans.overlap(spared, [(p.start, p.end)]))
            dropped, self.over_limit = next(plain, pages[0]), True
            pages = [page for page in pages if page is not dropped]
        self._pages = pages
        del self._batches[: bisect_left(self._batches, pages[0].start, key=lambda span: span[1])]

    def marks(self) -> list[Mark]:
        return list(self._marks.values())

    def alarms(self) -> list[Alarm]:
        return list(self._alarms.values())

    def model(self, number: int) -> tuple[Version, Model] | None:
        content = self._files.get(number)
        return None if content is None else (self.versions[number], self.load(content))

    def segments(self) -> list[Segment]:
        self._close_page()
        pages = self._pages
        return [Segment(1, self._layout, pages[0].start, pages[-1].end)] if pages else []

    def _blocks(self, segment: Segment) -> list[Block]:
        first = bisect_left(self._pages, segment.start, key=lambda page: page.end)
        stop = bisect_right(self._pages, segment.end, key=lambda page: page.start)
        return [
            page.block[slice(*np.searchsorted(page.block.times, [segment.start, segment.end + 1]))]
            for page in self._pages[first:stop]
        ]

    def first(self, segment: Segment, most: int) -> list[Block]:
        found = []
        for block in self._blocks(segment):
            if most > 0:
                found.append(block[:most])
                most -= len(block.rows)
        return found

    def last(self, segment: Segment, most: int) -> list[Block]:
        found = []
        for block in reversed(self._blocks(segment)):
            if most > 0:
                found.append(block[-most:])
                most -= len(block.rows)
        return found[::-1]

    def count(self, segment: Segment) -> int:
        return sum(len(block.rows) for block in self._blocks(segment))

    def outline(self, segment: Segment) -> list[tuple[int, int, int, int]]:
        return [tuple(line) for page in self._pages for line in page.outline.tolist()]

    def batch(self, segment: Segment, by: int) -> Span | None:
        begun = bisect_right(self._batches, by, key=lambda span: span[0])
        return self._batches[begun - 1] if begun else None
