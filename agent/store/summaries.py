"""Summaries: the extremes of every few dozen samples, for long trends and for retention."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, func, insert, select

from offnorm.agent.pipeline.records import Block, Segment
from offnorm.agent.store.blocks import read_page
from offnorm.agent.store.schema import samples, summaries
from offnorm.agent.times import EARLIEST
from offnorm.models.rows import Ints

ROWS = 64
_LAST_END = (
    select(summaries.c.end)
    .where(summaries.c.segment_id == bindparam("segment"))
    .order_by(summaries.c.start.desc())
    .limit(1)
)


def summarised_until(connection: Connection, segment_id: int) -> int:
    """The time of the segment's last sample that a summary covers."""
    end = connection.scalar(_LAST_END, {"segment": segment_id})
    return EARLIEST if end is None else int(end)


def summary_starts(times: Ints, period: int, mode: NDArray[Any] | None, rows: int = ROWS) -> Ints:
    """The first row of each summary. None spans a gap or a change of mode."""
    breaks = np.diff(times) != period
    if mode is not None:
        breaks |= np.diff(mode) != 0
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(times)]
    return np.concatenate([np.arange(a, b, rows) for a, b in pairwise(edges)])


def summarise(block: Block, rows: int = ROWS) -> Iterator[dict[str, Any]]:
    times, judged = block.times, block.judgement
    starts = summary_starts(
        times, block.layout.period, None if judged is None else judged.mode, rows
    )
    stops = np.append(starts[1:], len(times))
    values = block.usable.values
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        extremes = np.hstack((lows, highs)).astype("<f4")
        if judged is not None:
            peaks = np.fmax.reduceat(judged.index, starts)
            scored = np.add.reduceat(~np.isnan(judged.index), starts, dtype=np.int64)
            ratios = np.fmax.reduceat(judged.statistics / judged.limits, starts).astype("<f4")
    for i, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        yield {
            "start": int(times[start]),
            "end": int(times[stop - 1]),
            "rows": stop - start,
            "scored": 0 if judged is None else int(scored[i]),
            "model_id": None if judged is None else judged.model_id,
            "mode": None if judged is None else int(judged.mode[start]),
            "peak": None if judged is None else float(peaks[i]),
            "ratios": None if judged is None else ratios[i].tobytes(),
            "extremes": extremes[i].tobytes(),
        }


def catch_up(connection: Connection, segment: Segment, *, closed: bool) -> None:
    """Summarise what is new. The last summary waits until it is full or the segment is closed."""
    done = summarised_until(connection, segment.id)
    while page := read_page(connection, segment, done + 1):
        new = [{"segment_id": segment.id, **each} for block in page for each in summarise(block)]
        if not closed and new[-1]["rows"] < ROWS:
            new.pop()
        if not new:
            return
        connection.execute(insert(summaries), new)
        done = new[-1]["end"]


def scored_rows(connection: Connection, segment: Segment, start: int, end: int) -> int:
    """How many samples from `start` to `end` have an index, to within a summary at either end."""
    covered = select(func.sum(summaries.c.scored)).where(
        summaries.c.segment_id == segment.id, summaries.c.start.between(start, end)
    )
    rest = samples.c.time.between(max(start, summarised_until(connection, segment.id) + 1), end)
    loose = select(func.count(samples.c.score)).where(samples.c.segment_id == segment.id, rest)
    return int(connection.scalar(covered) or 0) + int(connection.scalar(loose) or 0)
