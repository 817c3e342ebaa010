"""Sets of plant time, as sorted lists of (start, end) with both ends included."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from offnorm.agent.pipeline.records import Alarm, Mark
from offnorm.agent.times import EARLIEST, LATEST
from offnorm.models.rows import Flags, Ints

Span = tuple[int, int]

LEAST_LEAD_UP = 16
"""Samples before an alarm's onset that are never learned."""


def merge(spans: Iterable[Span], bridge: int = 1) -> list[Span]:
    """Spans that are no more than `bridge` apart become one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + bridge:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def coarsen(spans: Iterable[Span], most: int) -> list[Span]:
    """No more than `most` spans that cover these, made by closing the narrowest gaps."""
    merged = merge(spans)
    gaps = sorted(after[0] - before[1] for before, after in pairwise(merged))
    return merge(merged, gaps[-most]) if len(merged) > most else merged


def outside(spans: Iterable[Span]) -> list[Span]:
    merged = merge(spans)
    starts = [EARLIEST, *(end + 1 for _, end in merged)]
    ends = [*(start - 1 for start, _ in merged), LATEST]
    return [(start, end) for start, end in zip(starts, ends, strict=True) if start <= end]


def subtract(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    return outside([*outside(spans), *holes])


def overlap(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    return subtract(spans, outside(others))


def length(spans: Iterable[Span]) -> int:
    return sum(end - start + 1 for start, end in merge(spans))


def covers(spans: Iterable[Span], times: Ints) -> Flags:
    edges = [edge for start, end in merge(spans) for edge in (start, end + 1)]
    return (np.searchsorted(np.array(edges, np.int64), times, side="right") % 2).astype(np.bool_)


def marked(marks: Sequence[Mark], *kinds: str) -> list[Span]:
    """The time whose latest mark is of one of these kinds."""
    edges = sorted({edge for mark in marks for edge in (mark.start, mark.end + 1)})
    place = {edge: number for number, edge in enumerate(edges)}
    painted = np.zeros(len(edges), np.bool_)
    for mark in marks:
        painted[place[mark.start] : place[mark.end + 1]] = mark.kind in kinds
    return merge((edges[i], edges[i + 1] - 1) for i in np.flatnonzero(painted).tolist())


def alarm_span(alarm: Alarm, period: int, now: int) -> Span:
    """An alarm with its lead-up. What was slow to show itself began well before its onset."""
    lead_up = max(LEAST_LEAD_UP * period, 2 * (alarm.raised - alarm.onset))
    return alarm.onset - lead_up, max(now, alarm.raised) if alarm.cleared is None else alarm.cleared
