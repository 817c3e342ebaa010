"""What training asks of the store, beyond reading samples."""

from sqlalchemy import Connection, exists, func, select

from offnorm.agent.pipeline.records import Segment
from offnorm.agent.store import blocks
from offnorm.agent.store.schema import alarms, samples, segments, summaries
from offnorm.models.rows import IDLE, UNKNOWN


def versions_in_alarms(connection: Connection, unit: str) -> set[int]:
    """Those that raised an alarm whose samples are still stored, and so can be explained."""
    stored = exists().where(
        segments.c.unit == unit,
        samples.c.segment_id == segments.c.id,
        samples.c.time == func.coalesce(alarms.c.cleared, alarms.c.raised),
    )
    query = select(alarms.c.model_id).where(alarms.c.unit == unit, stored).distinct()
    return set(connection.scalars(query))


def count_samples(connection: Connection, segment: Segment) -> int:
    during = samples.c.time.between(segment.start, segment.end)
    query = select(func.count()).where(samples.c.segment_id == segment.id, during)
    return connection.scalar(query) or 0


def count_stored(connection: Connection, segment: Segment, since: int, most: int) -> int:
    """The batches, or a continuous unit's running samples, from `since` on: `most` at most."""
    query = select(samples.c.batch_label).where(
        samples.c.segment_id == segment.id,
        samples.c.time >= since,
        samples.c.running_label.is_distinct_from("0"),
    )
    if "batch" in dict(segment.layout.controls):
        query = query.where(samples.c.batch_label.not_in((IDLE, UNKNOWN))).distinct()
    return connection.scalar(select(func.count()).select_from(query.limit(most).subquery())) or 0


def batch_in(
    connection: Connection, segment: Segment, by: int, label: str | None = None
) -> tuple[int, int] | None:
    """The first and last time of the latest batch that had begun `by` then, with this id or any."""
    time, batch = samples.c.time, samples.c.batch_label
    rows = select(time, batch).where(samples.c.segment_id == segment.id).limit(1)
    wanted = batch.not_in((IDLE, UNKNOWN)) if label is None else batch == label
    found = connection.execute(rows.where(wanted, time <= by).order_by(time.desc())).first()
    if found is None:
        return None
    others = rows.where(batch.not_in((found.batch_label, UNKNOWN)))
    before = connection.scalar(others.where(time < found.time).order_by(time.desc()))
    after = connection.scalar(others.where(time > found.time).order_by(time))
    between = time.between(before or segment.start, after or segment.end)
    ours = rows.where(batch == found.batch_label, between)
    first, last = (connection.execute(ours.order_by(way)).one().time for way in (time, time.desc()))
    return first, last


def find_batch(connection: Connection, unit: str, label: str, by: int) -> tuple[int, int] | None:
    latest = reversed(blocks.list_segments(connection, unit))
    return next(filter(None, (batch_in(connection, each, by, label) for each in latest)), None)


def outline(connection: Connection, segment: Segment) -> list[tuple[int, int, int, int]]:
    """The start, end, number of samples and mode of each summary, and of what follows them."""
    column = summaries.c
    query = select(column.start, column.end, column.rows, func.coalesce(column.mode, -1))
    query = query.where(column.segment_id == segment.id).order_by(column.start)
    found = [(start, end, rows, mode) for start, end, rows, mode in connection.execute(query)]
    start = found[-1][1] + 1 if found else segment.start
    loose = select(func.count()).where(samples.c.segment_id == segment.id, samples.c.time >= start)
    if rows := connection.scalar(loose):
        found.append((start, segment.end, rows, found[-1][3] if found else -1))
    return found
