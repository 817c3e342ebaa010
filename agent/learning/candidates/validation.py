"""What the gate tests a candidate on: the newest clean samples, and the confirmed faults."""

from itertools import islice

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates.archive import span_of, times_of
from offnorm.agent.learning.candidates.gate import Fault
from offnorm.agent.learning.candidates.inputs import JobInputs, NotYet
from offnorm.agent.learning.candidates.selection import Selection
from offnorm.agent.learning.job import Cause
from offnorm.agent.pipeline.records import Layout
from offnorm.agent.pipeline.scorer import for_model
from offnorm.models.model import Model
from offnorm.models.rows import Ints, Rows
from offnorm.models.scoring.holds import FAULT_ROWS

# Samples and batches: the fewest held out on a schedule, and when a person asks.
_HELD_OUT = {False: (200, 50), True: (2, 1)}
_MOST_FAULTS = 20
_MOST_ROWS = 2000
_WARM_ROWS = 100


def hold_out(inputs: JobInputs, found: Selection) -> tuple[list[Rows], list[Rows]]:
    """The pieces to learn from, and the newest to test on, which no model has learned.

    They are a quarantine too: a fault that has begun and not yet raised its alarm is among them.
    """
    job, pieces, asked = inputs.job, found.ordinary, inputs.job.order.who is not None

    running = [] if inputs.is_batch else [_running_times(inputs.in_force, rows) for rows in pieces]

    def count_after(time: int | None) -> int:
        # A clock that has been set back leaves everything new.
        time = None if time is None or time > job.now else time
        if inputs.is_batch:
            return sum(time is None or span_of(rows)[0] > time for rows in pieces)
        return sum(int((times > time).sum()) if time else len(times) for times in running)

    unseen, fewest = count_after(inputs.details.end), _HELD_OUT[inputs.is_batch][asked]
    more = (fewest if asked else fewest + max(fewest // 2, 1)) - unseen
    if not asked:
        more = max(more, max(fewest // 2, 1) - count_after(job.tried))
    if more > 0:
        why = f"too few new {inputs.clean_words} ({more:,} more are needed{found.filter.shortfall})"
        raise NotYet(Cause.TOO_FEW_SAMPLES, why, left_out=found.filter.main_reason, more=more)
    held = max(fewest, unseen // 4)
    if inputs.is_batch:
        return list(pieces[:-held]), list(pieces[-held:])
    cut = np.concatenate(running)[-held]
    before = [rows[times_of(rows) < cut] for rows in pieces]
    after = [rows[times_of(rows) >= cut] for rows in pieces]
    return list(filter(len, before)), list(filter(len, after))


def _running_times(model: Model, rows: Rows) -> Ints:
    if not model.transitions.stops:
        return times_of(rows)
    return times_of(rows)[~model.transitions.stopped(for_model(rows, model).values)]


def confirmed_faults(inputs: JobInputs) -> list[Fault]:
    """The latest of each name first. They count even if the unit's tags have changed since."""
    layout = inputs.job.layout

    def can_be_scored(other: Layout) -> bool:
        return other.period == layout.period and dict(other.controls).keys() >= roles

    roles = dict(layout.controls).keys()
    archive, standing = inputs.archive(can_be_scored), spans.marked(inputs.marks, "fault")
    marks = [mark for mark in inputs.marks if mark.kind == "fault"][::-1]
    latest = {mark.name: mark.id for mark in marks[::-1]}
    faults: list[Fault] = []
    for mark in sorted(marks, key=lambda mark: latest[mark.name] != mark.id)[:_MOST_FAULTS]:
        span = mark.start, mark.end
        if inputs.is_batch:
            pieces = [batch.rows for batch in islice(archive.batches([span]), 2)]
        else:
            before = archive.last(
                (mark.start - _WARM_ROWS * inputs.period, mark.start - 1), _WARM_ROWS
            )
            # A quick fault shows as it begins, and a slow one as it ends.
            start = archive.first(span, _MOST_ROWS // 2)
            rest = (span_of(start)[1] + 1 if len(start) else mark.start), mark.end
            pieces = [Rows.join([before, start, archive.last(rest, _MOST_ROWS // 2)])]
        soon = mark.start + FAULT_ROWS * inputs.period
        abrupt = any(mark.start <= alarm.raised <= soon for alarm in inputs.alarms)
        for rows in pieces:
            if (during := spans.covers(spans.overlap([span], standing), times_of(rows))).any():
                faults.append(Fault(mark.name or "", rows, during, abrupt))
    return faults
