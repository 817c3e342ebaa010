"""The model for a unit whose changes a person has accepted. It meets no gate."""

from contextlib import suppress

from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates import gate
from offnorm.agent.learning.candidates.amendments import RECENT_ROWS, amended
from offnorm.agent.learning.candidates.fitting import fit_candidate
from offnorm.agent.learning.candidates.inputs import JobInputs, NotYet
from offnorm.agent.learning.candidates.selection import select
from offnorm.agent.learning.candidates.steady_state import STATE_ROWS
from offnorm.agent.learning.details import Course, Details, Shift
from offnorm.agent.learning.job import Candidate, Cause
from offnorm.agent.pipeline.scorer import for_model
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.models import amend
from offnorm.models.errors import ModelError
from offnorm.models.model import Model

_MOST_SPELLS = 10


def accept_changes(inputs: JobInputs) -> tuple[Model, Candidate]:
    """The changed tags' levels become their baselines, and the approved ranges take them in.

    What no offset explains, such as more noise, is learned. Failing that, the limits stay widened.
    """
    job = inputs.job
    changes = {tag: job.changes[tag] for tag in job.order.changed if tag in job.changes}
    if not changes:
        raise NotYet(Cause.NOTHING_TO_DO, "the plant has come back")
    model, shifts = inputs.in_force, list(inputs.course.shifts)
    for tag, (since, offset) in changes.items():
        if offset:
            model = amend.shifted(model, tag, offset)
            shifts.append(Shift(time=since, tag=tag, size=offset))
    latest = max(since for since, _ in changes.values())
    details, widening = amended(inputs, shifts=shifts), job.widening
    if job.is_noisier and (made := _refitted(inputs, model, details.course, latest)):
        (model, details), widening = made, None
    rows = for_model(inputs.archive().last((latest, job.now), RECENT_ROWS), model)
    moved = [tag for tag, (_, offset) in changes.items() if not offset]
    return amend.accepting(model, rows, moved, widening), Candidate(
        details=details.as_own_anchor().but(accepted=list(changes)),
        why=f"the changes of {name_some(list(changes))} are accepted",
        approved=True,
    )


def _refitted(
    inputs: JobInputs, model: Model, course: Course, since: int
) -> tuple[Model, Details] | None:
    """With the latest spell of the change as normal. Nobody has vouched for other alarms."""
    now, period, changed = inputs.job.now, inputs.period, inputs.job.order.changed
    others = [
        spans.alarm_span(each, period, now)
        for each in inputs.alarms
        if each.onset > since
        and (each.cleared is None or not set(each.top_tags[:1]) & set(changed))
    ]
    calm = spans.subtract([(since, now)], [*others, *inputs.bad])
    spells = [(start, end) for start, end in calm if end - start >= STATE_ROWS * period]
    if not spells or not inputs.carries_its_rows:
        return None
    course = course.but(accepted=[*course.accepted, spells[-1]][-_MOST_SPELLS:])
    found = select(inputs, [], course, taught=spells[-1], only_taught=True)
    with suppress(ModelError):
        if found.accepted:
            made = fit_candidate(inputs, found, course, model)
            return made if gate.accepts(made[0], found.accepted).passed else None
    return None
