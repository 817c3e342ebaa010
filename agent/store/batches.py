"""Where a stored batch begins and ends."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from sqlalchemy import Connection, select

from offnorm.agent.pipeline.recent import MOST_BATCH_ROWS
from offnorm.agent.pipeline.records import Segment
from offnorm.agent.store.schema import samples
from offnorm.models.rows import IDLE, UNKNOWN


@dataclass(frozen=True)
class Batch:
    """`end` is a period after its last sample. `next` is when the batch after it began."""

    label: str
    start: int
    end: int
    finished: bool
    next: int | None


def find_batch(connection: Connection, segments: Sequence[Segment], time: int) -> Batch | None:
    """The batch that ran at `time`, or else the last before it."""
    for segment in reversed(segments):
        wanted = segment.start <= time and "batch" in dict(segment.layout.controls)
        if wanted and (batch := _in_segment(connection, segment, time)):
            return batch
    return None


def _in_segment(connection: Connection, segment: Segment, time: int) -> Batch | None:
    name, start, last = IDLE, 0, 0
    with closing(_walk(connection, segment, time, forward=False)) as earlier:
        for at, label in earlier:
            if name == IDLE:
                name, last = label, at
            elif label != name:
                break
            start = at
    if name == IDLE:
        return None
    finished, following = False, None
    with closing(_walk(connection, segment, last, forward=True)) as later:
        for at, label in later:
            finished |= label != name
            if not finished:
                last = at
            elif label != IDLE:
                following = at
                break
    return Batch(name, start, last + segment.layout.period, finished, following)


def _walk(
    connection: Connection, segment: Segment, origin: int, *, forward: bool
) -> Generator[tuple[int, str], None, None]:
    """The known labels from `origin` on. They have no index, so the walk has a limit."""
    time = samples.c.time
    query = select(time, samples.c.batch_label).where(samples.c.segment_id == segment.id)
    query = query.where(time >= origin if forward else time <= origin)
    query = query.order_by(time if forward else time.desc()).limit(2 * MOST_BATCH_ROWS)
    with connection.execute(query) as rows:
        yield from ((at, label) for at, label in rows if label != UNKNOWN)
