"""Chooses the stored samples that a candidate may learn from."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates.archive import Batch, score, span_of
from offnorm.agent.learning.candidates.false_alarms import passing_changes, without_offsets
from offnorm.agent.learning.candidates.inputs import JobInputs
from offnorm.agent.learning.candidates.sample_filter import IN_ALARM, MARKED_BAD, SampleFilter
from offnorm.agent.learning.candidates.steady_state import steady_parts
from offnorm.agent.learning.details import Course
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm
from offnorm.models.needs import BATCHES_NEEDED
from offnorm.models.rows import Rows

_MOST_ROWS = 24_000
_MOST_VALUES = 8_000_000
_MOST_BATCHES = 80
_MOST_BATCH_VALUES = 24_000_000
_MOST_MARKS = 40
_AMPLE_ROWS = 12_000


@dataclass(frozen=True)
class Selection:
    """Clean stretches or batches, oldest first. `accepted` are those that people called normal.

    stored: how many clean samples or batches there are, those that were not read included.
    """

    ordinary: list[Rows]
    accepted: list[Rows]
    stored: int
    filter: SampleFilter


def select(
    inputs: JobInputs,
    allowed: Sequence[Span],
    course: Course,
    *,
    afresh: bool = False,
    new_tags: bool = False,
    taught: Span | None = None,
    only_taught: bool = False,
    false_alarms: Sequence[Alarm] = (),
) -> Selection:
    """What is clean in the allowed time, and the latest periods marked normal.

    afresh:   the earlier models have no say.
    new_tags: tags that the model in force lacks may come in.
    taught:   a period that has just been marked normal. It counts however old it is, and
              whatever mode it was once retired with. With `only_taught`, no other does.
    false_alarms: those that are no reason to leave samples out.
    """
    job, archive = inputs.job, inputs.archive()
    known = [(course.since, job.now)]
    alarms = spans.merge([*inputs.alarm_spans(course, false_alarms), *passing_changes(job.settled)])
    just_marked = spans.subtract([taught] if taught else [], inputs.bad)
    latest_marked = [] if only_taught else spans.overlap(inputs.normal, known)[-_MOST_MARKS:]
    normal = spans.overlap([*latest_marked, *just_marked], known)
    allowed = spans.subtract(spans.overlap(allowed, known), normal)
    current = None if afresh else inputs.current

    # A continuous plant wanders away from its anchor, which judges only what it never watched.
    judged = job.now if inputs.is_batch else course.came_after
    judges = [] if afresh else [model for _, model in inputs.anchors.values()]

    def filter_for(read: Sequence[Rows]) -> SampleFilter:
        retired = [(each, inputs.earlier(each.version)) for each in course.retired]
        known_tags = () if current is None else current.tags
        return SampleFilter(
            _tags(job.layout.tags, read, known_tags, afresh or new_tags),
            current,
            judges=judges,
            judged_until=judged,
            retired=[
                (spans.subtract([(course.since, each.time)], just_marked), found[1], each.mode)
                for each, found in retired
                if found
            ],
            alarms=alarms,
            bad=inputs.bad,
            normal=normal,
            may_stand_still=not afresh or (job.current is None and bool(job.order.who)),
        )

    if inputs.is_batch:
        vouched = _bounded(archive.batches(normal))
        taken = {span_of(batch.rows) for batch in vouched}
        # A word on part of a batch is a word on the batch.
        normal = spans.merge([*normal, *taken])
        others = _bounded(b for b in archive.batches(allowed) if span_of(b.rows) not in taken)
        read = [batch.rows for batch in others + vouched]
        clean = filter_for(read)
        ordinary, accepted = clean.batches(others)[::-1], clean.batches(vouched)[::-1]
        count = len(ordinary) + len(accepted)
        # If memory allows no more, what was read has to do.
        if count >= BATCHES_NEEDED and sum(rows.values.size for rows in read) > _MOST_BATCH_VALUES:
            count = _MOST_BATCHES
        return Selection(ordinary, accepted, count, clean)

    most = max(min(_MOST_ROWS, _MOST_VALUES // len(job.layout.tags)), 1000)
    # A long alarm must not use up the samples that can be read.
    wanted = spans.subtract(allowed, [*alarms, *inputs.bad])
    stretches, share = archive.stretches(wanted, most, afresh=afresh)
    if current is not None:
        stretches = [without_offsets(rows, job.settled) for rows in stretches]
    marked = [archive.last(span, max(most // 2 // len(normal), 100)) for span in normal]
    clean = filter_for(stretches + marked)
    ordinary = list(filter(len, (clean.stretch(rows, wanted) for rows in stretches if len(rows))))
    accepted = list(filter(len, (clean.stretch(rows, normal) for rows in marked if len(rows))))
    clean.left_out[MARKED_BAD] += archive.count(spans.overlap(allowed, inputs.bad))
    clean.left_out[IN_ALARM] += archive.count(spans.subtract(allowed, [*wanted, *inputs.bad]))
    if current is not None:
        steady = [part for rows in accepted for part in steady_parts(current, rows)]
        clean.left_out["on the way to a new state"] += _count(accepted) - _count(steady)
        accepted = steady
    return Selection(ordinary, accepted, round(_count(ordinary) / share) + _count(accepted), clean)


def _count(pieces: Iterable[Rows]) -> int:
    return sum(map(len, pieces))


def _tags(
    tags: tuple[str, ...], read: Sequence[Rows], known: Sequence[str], new: bool
) -> tuple[str, ...]:
    """A dead tag does not hold up learning, but none that is known is quietly dropped."""
    good = [~np.isnan(rows.values) for rows in read]
    alive = sum(int(each.any(axis=1).sum()) for each in good)
    counts = sum((each.sum(axis=0) for each in good), np.zeros(len(tags)))
    pairs = zip(tags, counts, strict=True)
    return tuple(tag for tag, n in pairs if tag in known or (new and 2 * n >= alive)) or tags


def _bounded(batches: Iterable[Batch]) -> list[Batch]:
    taken, values = [], 0
    for batch in islice(batches, _MOST_BATCHES):
        taken.append(batch)
        values += batch.rows.values.size
        if values > _MOST_BATCH_VALUES and len(taken) >= 1.5 * BATCHES_NEEDED:
            break
    return taken


def without_thin_modes(inputs: JobInputs, pieces: list[Rows]) -> list[Rows]:
    """Less the modes that ran too little to be known as well as before, if others ran enough.

    Those are then carried over as they are, and do not hold back the rest. It matters only to a
    model whose file has no more than a sample of its rows.
    """
    current = inputs.in_force
    if inputs.carries_its_rows or len(current.modes) == 1 or not pieces:
        return pieces
    modes = [score(current, rows).mode for rows in pieces]
    if inputs.is_batch:
        modes = [np.full_like(each, statistics.mode(each.tolist())) for each in modes]
    ran = Counter(np.concatenate(modes).tolist())
    due = {mode.id: min(mode.rows, _AMPLE_ROWS) for mode in inputs.anchor.modes}
    thin = [m.id for m in current.modes if ran[m.id] + len(m.reference) < due.get(m.id, 0)]
    kept = [rows[~np.isin(each, thin)] for rows, each in zip(pieces, modes, strict=True)]
    return list(filter(len, kept)) or pieces
