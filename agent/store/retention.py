"""Forgetting: by age and by size, a little at a time, and never a period that a person marked.

Age is plant time that was watched, counted in samples. So a clock that leaps years ahead, or a box
that was off for a month, deletes nothing. Nor does age take what a slow unit needs to learn. Room
is taken from the unit that holds the most, so that a fast unit cannot crowd out a slow one.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby, islice

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, select, update

from offnorm.agent.store.blocks import last_segment, stored_units
from offnorm.agent.store.schema import alarms, events, marks, samples, segments, summaries
from offnorm.models.rows import IDLE, UNKNOWN

# Rows deleted in one transaction, so that an alarm never waits long behind it.
_BITE_SUMMARIES = 40
_BITE_EVENTS = 2000
# What a stored sample takes beside its values, counted in values.
_SAMPLE_OVERHEAD = 16


@dataclass(frozen=True)
class Limits:
    keep_samples: int
    keep_alarms: int
    max_bytes: int
    fewest_samples: int = 30_000
    fewest_batches: int = 80


def used_bytes(connection: Connection) -> int:
    pages, free, size = (
        connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


_SPARED = exists().where(
    marks.c.unit == segments.c.unit,
    marks.c.kind != "bad",
    marks.c.start <= summaries.c.end,
    marks.c.end >= summaries.c.start,
)
_JOINED = summaries.join(segments, segments.c.id == summaries.c.segment_id)


def last_expired(connection: Connection, unit: str, limits: Limits) -> tuple[int, int] | None:
    """The id and the end of the newest summary that has all that is to be kept after it."""
    age, later = (
        func.sum(each).over(order_by=summaries.c.id.desc(), rows=(None, -1))
        for each in (summaries.c.rows * segments.c.period, summaries.c.rows)
    )
    aged = select(summaries.c.id, summaries.c.end, age.label("age"), later.label("later"))
    of_unit = aged.select_from(_JOINED).where(segments.c.unit == unit).subquery()
    newest = select(of_unit.c.id, of_unit.c.end).where(
        of_unit.c.age >= limits.keep_samples, of_unit.c.later >= limits.fewest_samples
    )
    latest = last_segment(connection, unit)
    if latest is not None and "batch" in dict(latest.layout.controls):
        newest = newest.where(of_unit.c.id < _before_batches(connection, unit, limits))
    row = connection.execute(newest.order_by(of_unit.c.age).limit(1)).first()
    return None if row is None else (row.id, row.end)


def _before_batches(connection: Connection, unit: str, limits: Limits) -> int:
    """The id of a summary that has the fewest batches to keep after it, or 0."""
    at_end = and_(samples.c.segment_id == segments.c.id, samples.c.time == summaries.c.end)
    query = select(summaries.c.id, samples.c.batch_label).select_from(_JOINED.join(samples, at_end))
    query = query.where(segments.c.unit == unit, samples.c.batch_label.not_in((IDLE, UNKNOWN)))
    with connection.execute(query.order_by(summaries.c.id.desc())) as rows:
        ends = (int(next(run).id) for _, run in groupby(rows, lambda row: row.batch_label))
        return next(islice(ends, limits.fewest_batches, None), 0)


def plan(connection: Connection, limits: Limits) -> dict[str, tuple[int, int]]:
    """What has expired in each unit. This reads much, so it is not the writer's job."""
    expired = {unit: last_expired(connection, unit, limits) for unit in stored_units(connection)}
    return {unit: last for unit, last in expired.items() if last is not None}


def _mark_cut_batch(connection: Connection, segment_id: int, end: int) -> None:
    """A batch that loses its samples up to `end` becomes one whose start was not seen."""
    onward = select(samples.c.id, samples.c.batch_label).order_by(samples.c.time).limit(2)
    onward = onward.where(samples.c.segment_id == segment_id, samples.c.time >= end)
    match connection.execute(onward).all():
        case [(_, gone), (first, label)] if label and gone in (label, UNKNOWN):
            cut = update(samples).where(samples.c.id == first)
            connection.execute(cut.values(batch_label=UNKNOWN))


def _drop_oldest_samples(connection: Connection, unit: str, *only: ColumnElement[bool]) -> bool:
    oldest = select(*summaries.c["id", "segment_id", "start", "end"]).select_from(_JOINED)
    oldest = oldest.where(segments.c.unit == unit, ~_SPARED, *only)
    oldest = oldest.order_by(segments.c.id, summaries.c.start).limit(_BITE_SUMMARIES)
    rows = connection.execute(oldest).all()
    for row in rows:
        _mark_cut_batch(connection, row.segment_id, row.end)
        during = samples.c.time.between(row.start, row.end)
        connection.execute(delete(samples).where(samples.c.segment_id == row.segment_id, during))
    connection.execute(delete(summaries).where(summaries.c.id.in_([row.id for row in rows])))
    return bool(rows)


def prune_by_age(connection: Connection, unit: str, last: tuple[int, int], limits: Limits) -> bool:
    """Delete one bite of what `plan` found. True if there may be more."""
    last_id, last_time = last
    if _drop_oldest_samples(connection, unit, summaries.c.id <= last_id):
        return True
    before = last_time + limits.keep_samples - limits.keep_alarms
    # The newest alarm stays, so that its id is not given out again.
    newest = select(func.max(alarms.c.id)).scalar_subquery()
    connection.execute(
        delete(alarms).where(
            alarms.c.unit == unit,
            alarms.c.cleared < before,
            alarms.c.verdict.is_distinct_from("fault"),
            alarms.c.id < newest,
        )
    )
    connection.execute(delete(events).where(events.c.unit == unit, events.c.time < before))
    return False


def who_gives_room(connection: Connection, configured: Collection[str]) -> list[str]:
    """The units in the order that they give up samples: any that are gone, then the largest."""
    count = select(func.count()).where(summaries.c.segment_id == segments.c.id).scalar_subquery()
    held: Counter[str] = Counter()
    width = func.json_array_length(segments.c.tags) + _SAMPLE_OVERHEAD
    for unit, size in connection.execute(select(segments.c.unit, count * width)):
        held[unit] += size
    return sorted(held, key=lambda unit: (unit in configured, -held[unit]))


def prune_by_size(connection: Connection, units: list[str]) -> bool:
    """Delete one bite, from the first of `units` that has any. False if nothing more may go.

    Samples go first, then the oldest health events. Alarms, actions, models and marked periods are
    never given up for room.
    """
    if any(_drop_oldest_samples(connection, unit) for unit in units):
        return True
    newest = select(func.max(events.c.id)).scalar_subquery()
    health = select(events.c.id).where(events.c.kind.startswith("health."), events.c.id < newest)
    oldest = health.order_by(events.c.id).limit(_BITE_EVENTS)
    return connection.execute(delete(events).where(events.c.id.in_(oldest))).rowcount > 0
