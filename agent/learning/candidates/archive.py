"""Reads a unit's stored samples for training, a bounded number of them however many there are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.details import Course
from offnorm.agent.learning.records import RecordReader
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.recent import MOST_BATCH_ROWS
from offnorm.agent.pipeline.records import Block, Layout, Segment
from offnorm.agent.pipeline.samples import Quality
from offnorm.agent.pipeline.scorer import for_model, with_tags
from offnorm.models.model import Model
from offnorm.models.rows import UNKNOWN, Floats, Ints, Rows
from offnorm.models.scores import Scores
from offnorm.models.scoring.tracking import LONG_GAP

_STRETCH_ROWS, _FEWEST_STRETCHES = 500, 20
"""Long enough to warm the monitors, and so many that no part of a daily cycle is missed."""
_NEWEST_STRETCHES = 5


def times_of(rows: Rows) -> Ints:
    assert rows.times is not None
    return rows.times


def span_of(rows: Rows) -> Span:
    return int(times_of(rows)[0]), int(times_of(rows)[-1])


def score(model: Model, rows: Rows) -> Scores:
    """From a fresh start, with any tag that the rows lack missing."""
    return model.score(for_model(rows, model), model.start())[0]


def index_of(model: Model, rows: Rows) -> Floats:
    return model.index_of(for_model(rows, model))


@dataclass(frozen=True)
class Batch:
    """whole: True if both ends were seen, False if it is broken, None if an end is in doubt."""

    rows: Rows
    whole: bool | None


class Archive:
    """The samples up to `now` of the layouts that `takes`, in the tags and baselines of today.

    Where the clock stepped back and two segments cover the same time, the later one holds.
    `in_service` is a tag whose values count even where it was out of service.
    """

    def __init__(
        self,
        records: RecordReader,
        layout: Layout,
        course: Course,
        now: int,
        takes: Callable[[Layout], bool],
        in_service: str | None = None,
    ) -> None:
        self._records = records
        self._layout = layout
        self._course = course
        self._now = now
        self._in_service = in_service
        segments = records.segments()
        pieces: list[Segment] = []
        free = [(min((each.start for each in segments), default=now), now)]
        for segment in filter(lambda each: takes(each.layout), reversed(segments)):
            own = [(segment.start, segment.end)]
            pieces += [replace(segment, start=a, end=b) for a, b in spans.overlap(own, free)]
            free = spans.subtract(free, own)
        self._pieces = sorted(pieces, key=lambda piece: piece.start)

    def _within(self, allowed: Sequence[Span]) -> list[Segment]:
        return [
            replace(piece, start=start, end=end)
            for piece in self._pieces
            for start, end in spans.overlap([(piece.start, piece.end)], allowed)
        ]

    def _rows(self, blocks: Sequence[Block]) -> Rows:
        tags, parts = self._layout.tags, []
        for block in blocks:
            if self._in_service in block.rows.tags:
                ours = np.array([tag == self._in_service for tag in block.rows.tags])
                back = ours & (block.quality == Quality.OUT_OF_SERVICE)
                block = replace(block, quality=np.where(back, np.uint8(0), block.quality))
            parts.append(with_tags(block.usable, tags))
        controls = {role: np.empty(0, object) for role, _ in self._layout.controls}
        empty = Rows(tags, np.empty((0, len(tags))), np.empty(0, np.int64), controls)
        return self._course.as_read_now(Rows.join([empty, *parts]))

    def first(self, span: Span, most: int) -> Rows:
        blocks: list[Block] = []
        for piece in self._within([span]):
            if (wanted := most - sum(len(block.rows) for block in blocks)) > 0:
                blocks += self._records.first(piece, wanted)
        return self._rows(blocks)[:most]

    def last(self, span: Span, most: int) -> Rows:
        parts: list[Rows] = []
        for piece in reversed(self._within([span])):
            if (wanted := min(most, (piece.end - piece.start) // self._layout.period + 1)) > 0:
                rows = self._rows(self._records.last(piece, wanted))
                parts.append(rows[times_of(rows) >= piece.start])
                most -= len(parts[-1])
        return Rows.join([self._rows([]), *reversed(parts)])

    def count(self, during: Sequence[Span]) -> int:
        return sum(self._records.count(piece) for piece in self._within(during))

    def stretches(
        self, allowed: Sequence[Span], most: int, *, afresh: bool
    ) -> tuple[list[Rows], float]:
        """All the samples, or else the newest and an even share of each mode's, oldest first.

        They are chosen for the `allowed` time that they hold, and are not cut to it. The number is
        the share of all such samples that they come to. Samples that were not scored may be a new
        product, and so get a share of their own, unless the unit learns `afresh`.
        """
        parts = []
        for piece in self._pieces:
            found = np.array(self._records.outline(piece), np.int64).reshape(-1, 4)
            found[:, :2] = found[:, :2].clip(piece.start - 1, piece.end + 1)
            parts.append(found[(found[:, 1] >= piece.start) & (found[:, 0] <= piece.end)])
        everything = np.vstack([np.empty((0, 4), np.int64), *parts])
        edges = np.array(spans.merge(allowed), np.int64).reshape(-1, 2)
        begun = np.searchsorted(edges[:, 0], everything[:, 1], side="right")
        ended = np.searchsorted(edges[:, 1], everything[:, 0], side="left")
        start, end, rows, mode = everything[begun > ended].T
        if not len(rows):
            return [], 1.0
        mode = np.where(mode < 0, mode.max(), mode) if afresh else mode
        count = max(most // _STRETCH_ROWS, _FEWEST_STRETCHES)
        stretch = (np.cumsum(rows[::-1]) - 1)[::-1] // max(most // count, 1)
        chosen = np.isin(stretch, _choose(stretch, mode, count))
        taken = spans.merge(zip(start[chosen], end[chosen], strict=True), self._layout.period)
        read = [self.first((int(a), int(b)), 2 * most) for a, b in taken]
        return read, float(rows[chosen].sum() / rows.sum())

    def batches(self, allowed: Sequence[Span]) -> Iterator[Batch]:
        """Those that touch the allowed time, newest first."""
        for piece in reversed(self._pieces):
            by = piece.end
            for start, end in reversed(spans.overlap([(piece.start, piece.end)], allowed)):
                while (by := min(by, end)) >= start:
                    span = self._records.batch(piece, by)
                    if span is None or span[1] < start:
                        break
                    by = span[0] - 1
                    yield self._batch(span)

    def _batch(self, span: Span) -> Batch:
        period, rows = self._layout.period, self.first(span, MOST_BATCH_ROWS)
        before = self.last((span[0] - LONG_GAP * period, span[0] - 1), 1).controls["batch"]
        after = self.first((span[1] + 1, span[1] + LONG_GAP * period), 1).controls["batch"]
        if (
            span[1] >= self._now
            or span_of(rows) != span
            or UNKNOWN in (*before, *rows.controls["batch"])
            or (np.diff(times_of(rows)) > LONG_GAP * period).any()
        ):
            return Batch(rows, whole=False)
        return Batch(rows, True if len(before) and len(after) and after[0] != UNKNOWN else None)


def _choose(stretch: Ints, mode: Ints, count: int) -> list[int]:
    """Stretches are numbered from the newest back."""
    chosen = dict.fromkeys(range(_NEWEST_STRETCHES))
    of_each_mode = [_spread(np.unique(stretch[mode == each]), count) for each in np.unique(mode)]
    for turn in zip_longest(*of_each_mode):
        for number in turn:
            if number is not None and len(chosen) < count:
                chosen[number] = None
    return list(chosen)


def _spread(numbers: Ints, count: int) -> list[int]:
    """In an order whose every beginning is spread evenly over them, by the golden ratio."""
    if len(numbers) <= count:
        return [int(number) for number in numbers]
    places = np.arange(2 * count) * 0.6180339887 % 1 * len(numbers)
    return [int(number) for number in numbers[places.astype(int)]]
