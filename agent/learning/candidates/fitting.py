"""Fits a candidate to what was gathered, and notes where it came from."""

from dataclasses import asdict, replace

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates.archive import span_of, times_of
from offnorm.agent.learning.candidates.inputs import JobInputs
from offnorm.agent.learning.candidates.selection import Selection
from offnorm.agent.learning.details import ITSELF, Course, Details
from offnorm.agent.learning.job import Purpose
from offnorm.agent.learning.spans import Span
from offnorm.agent.times import EARLIEST
from offnorm.models.examples import NO_TIME
from offnorm.models.model import Model
from offnorm.models.rows import CONTROL_COLUMNS
from offnorm.models.settings import Settings
from offnorm.models.summary import Why

_MOST_SPANS = 100
ABRUPT_ONLY = ("contrasts",)


def fit_candidate(
    inputs: JobInputs, found: Selection, course: Course, previous: Model | None
) -> tuple[Model, Details]:
    """It keeps the anchor of the model in force, and is provisional if that is."""
    from offnorm.models.fit import (
        fit,  # SciPy is slow to import, and many jobs end before they need it.
    )

    job, current = inputs.job, inputs.current
    settings = replace(Settings() if current is None else current.settings, **job.settings)
    settings = replace(
        settings, context=tuple(t for t in settings.context if t in found.filter.tags)
    )
    if course.grows_at is None and inputs.course.grows_at is not None:
        settings = replace(settings, monitors=job.settings.get("monitors", ()))
    if course.grows_at is not None:
        settings = replace(settings, monitors=ABRUPT_ONLY)
    if current is None:
        course = course.but(overridden={key: asdict(Settings())[key] for key in job.alarm_keys})
    # So that `score` reads an export of this unit with no options.
    columns = {role: CONTROL_COLUMNS[role] for role, _ in job.layout.controls}
    model = fit(
        found.ordinary,
        settings,
        period=inputs.period,
        columns=columns,
        previous=previous,
        accepted=found.accepted,
    )
    if course.grows_at is not None:
        # It has not seen the plant's range yet, so it has none to leave.
        model = replace(model, modes=tuple(replace(mode, ranges=()) for mode in model.modes))
    used = spans.merge(
        (int(run[0]), int(run[-1]))
        for times in map(times_of, found.ordinary + found.accepted)
        for run in np.split(times, np.flatnonzero(np.diff(times) > inputs.period) + 1)
    )
    learned = spans.subtract(spans.coarsen([*course.learned, *used], _MOST_SPANS), inputs.bad)
    left_out = +found.filter.left_out
    for aside in model.summary.set_aside:
        left_out[aside.why] += aside.rows
    if found.ordinary and job.order.purpose not in (Purpose.TEACH, Purpose.REBUILD):
        # What was too little of a mode is read again, until there is enough.
        waiting = [
            each.start or 0 for each in model.summary.set_aside if each.why == Why.TOO_LITTLE
        ]
        course = course.but(read_until=min([span_of(found.ordinary[-1])[1] + 1, *waiting]) - 1)
    # After the clock has been set back, some of what it has learned lies ahead.
    past = spans.overlap(learned, [(EARLIEST, job.now)])
    return model, Details(
        anchor=min(inputs.anchors, default=ITSELF),
        provisional=inputs.details.provisional,
        start=learned[0][0] if learned else None,
        end=past[-1][1] if past else None,
        left_out=left_out,
        course=course.but(learned=learned, founded=_founded(model, previous, course, found)),
    )


def _founded(
    model: Model, previous: Model | None, course: Course, found: Selection
) -> dict[int, Span]:
    """For each mode that rests on a person's word alone, the marked period that it began with.

    Such a mode borrows rows from another, so forgetting its own would not be enough to undo it.
    """
    inherited = set() if previous is None else {mode.id for mode in previous.modes}
    founded = {mode: span for mode, span in course.founded.items() if mode in inherited}
    for mode in model.modes:
        rows = mode.reference
        if mode.id not in inherited and mode.span and rows.accepted[rows.time != NO_TIME].all():
            founded[mode.id] = (spans.overlap(found.filter.normal, [mode.span]) or [mode.span])[0]
    return founded
