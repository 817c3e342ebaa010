"""How a candidate is made for each purpose, and which of the gate's questions it must answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates import gate
from offnorm.agent.learning.candidates.accepting import accept_changes
from offnorm.agent.learning.candidates.amendments import rebaseline, retire_mode
from offnorm.agent.learning.candidates.archive import span_of
from offnorm.agent.learning.candidates.creep import creep_within_bound
from offnorm.agent.learning.candidates.fitting import fit_candidate
from offnorm.agent.learning.candidates.inputs import JobInputs, NotYet
from offnorm.agent.learning.candidates.sample_filter import STOOD_STILL
from offnorm.agent.learning.candidates.selection import Selection, select, without_thin_modes
from offnorm.agent.learning.candidates.steady_state import STATE_ROWS, end_of_normal_period
from offnorm.agent.learning.candidates.validation import confirmed_faults, hold_out
from offnorm.agent.learning.details import ITSELF, Check, Course
from offnorm.agent.learning.job import Candidate, Cause, Job, NoCandidate, Outcome, Purpose
from offnorm.agent.learning.records import RecordReader
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm
from offnorm.agent.pipeline.scorer import for_model
from offnorm.agent.times import DAY, EARLIEST, format_time
from offnorm.models.amend import approving
from offnorm.models.errors import ModelError
from offnorm.models.file import dumps
from offnorm.models.model import Model
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.ranges import BLOCK_ROWS
from offnorm.models.rows import Rows

_LASTING_ROWS = 60
"""A period marked normal that is shorter than this was a passing false alarm."""
_FITTING_BATCHES = 2
_GROWN = 2 * DAY
"""The running time in which a model has seen a daily cycle recur."""

Made = tuple[Model, Candidate]


def work(job: Job, records: RecordReader) -> tuple[Outcome, bytes]:
    """The outcome, and the candidate's file if there is one."""
    inputs = JobInputs(job, records)
    try:
        model, candidate = _MAKERS[job.order.purpose](inputs)
    except NotYet as refusal:
        return refusal.outcome, b""
    except ModelError as error:
        final = job.order.purpose in (
            Purpose.REBASELINE,
            Purpose.ACCEPT,
            Purpose.RETIRE_MODE,
            Purpose.TEACH,
        )
        return NoCandidate(
            cause=Cause.CANNOT_BE_DONE, why=str(error), more=None if final else job.to_collect // 2
        ), b""
    details, ancestor = candidate.details, None
    model = model.as_approved() if details.anchor == ITSELF else model
    if anchor := inputs.anchors.get(details.anchor):
        ancestor = {"version": details.anchor, "sha256": anchor[0].sha256}
    model = model.with_lineage({"unit": job.layout.unit, "descends_from": ancestor})
    content = dumps(model)
    return candidate.model_copy(update={"details": details.describing(model, content)}), content


def _known_faults(inputs: JobInputs, model: Model) -> Check:
    return gate.catches_faults(model, inputs.in_force, inputs.anchor, confirmed_faults(inputs))


def learn(inputs: JobInputs) -> Made:
    """From nothing. It is provisional, and anchors creep until a person approves a model."""
    job, order, before = inputs.job, inputs.job.order, inputs.course
    since = EARLIEST if order.since is None else order.since
    course = before.of_the_samples().but(since=since, overridden=before.overridden)
    if job.current is not None and _mostly_in_alarm(inputs, since) and not _still_fitted(inputs):
        course = course.but(void_before=job.current + 1)
    found = select(inputs, [(since, job.now)], course, afresh=True)
    have, need = found.stored, job.to_collect
    if order.purpose is Purpose.LEARN and order.who:
        need = BATCHES_NEEDED if inputs.is_batch else rows_needed(len(found.filter.tags))
    if have < need and found.filter.main_reason == STOOD_STILL:
        why = f"{STOOD_STILL}, so collecting goes on"
        raise NotYet(
            Cause.STOOD_STILL,
            why,
            more=need - have,
            have=have,
            start_at=None if have else job.now + 1,
        )
    if have < need:
        why = f"too few {inputs.clean_words} so far ({have:,} of {need:,}{found.filter.shortfall})"
        raise NotYet(
            Cause.TOO_FEW_SAMPLES,
            why,
            left_out=found.filter.main_reason,
            more=need - have,
            have=have,
            note=found.filter.shortfall.lstrip("; "),
        )
    course = _young_or_not(inputs, found, course) if job.is_early and not order.who else course
    model, details = fit_candidate(inputs, found, course, None)
    checks = [] if job.current is None else [_known_faults(inputs, model)]
    period = " to ".join(format_time(each or 0) for each in (details.start, details.end))
    return model, Candidate(
        details=details.as_own_anchor().but(provisional=True, checks=checks),
        why=f"learned from {period}",
    )


def _young_or_not(inputs: JobInputs, found: Selection, course: Course) -> Course:
    """A young model learns again each time that its history has doubled."""
    seen = found.stored * inputs.period
    more = max(min(seen, _GROWN - seen), _GROWN // 100)
    return course.but(grows_at=None if seen >= _GROWN else inputs.job.now + more)


def grow(inputs: JobInputs) -> Made:
    """From all that there is, in place of a young model."""
    before = inputs.course
    course = before.of_the_samples().but(overridden=before.overridden)
    everything = [(course.since, inputs.job.now)]
    found = select(inputs, everything, course, afresh=True, false_alarms=inputs.false_alarms)
    model, details = fit_candidate(inputs, found, _young_or_not(inputs, found, course), None)
    details = details.as_own_anchor().but(provisional=True, checks=[_known_faults(inputs, model)])
    return model, Candidate(details=details, why="it has seen more of the plant")


def _mostly_in_alarm(inputs: JobInputs, since: int) -> bool:
    """If so, the old model no longer describes the plant, and its alarms are no evidence."""
    alarms = spans.overlap(inputs.alarm_spans(inputs.course), [(since, inputs.job.now)])
    if not inputs.is_batch:
        return 2 * spans.length(alarms) > inputs.job.now - since
    latest = islice(inputs.archive().batches([(since, inputs.job.now)]), 20)
    alarmed = [bool(spans.overlap(alarms, [span_of(each.rows)])) for each in latest]
    return 2 * sum(alarmed) > len(alarmed)


def _still_fitted(inputs: JobInputs) -> bool:
    """Whether the old model has called a good stretch normal since relearning was asked for.

    An alarm after that is news to the person who asked, and is not learned however long it stands.
    """
    job = inputs.job
    quiet = [(job.order.until or job.order.since or EARLIEST, job.now)]
    if not inputs.is_batch:
        quiet = spans.subtract(quiet, inputs.alarm_spans(inputs.course))
        quiet = [(start, end) for start, end in quiet if end - start >= STATE_ROWS * inputs.period]
    clean = select(inputs, quiet, inputs.course, afresh=True).ordinary
    return len(clean) >= _FITTING_BATCHES if inputs.is_batch else sum(map(len, clean)) >= STATE_ROWS


def retrain(inputs: JobInputs) -> Made:
    """From what the model in force has learned, and the clean samples since.

    It learns from the false alarms too, unless the gate finds that this costs too much.
    """
    if inputs.course.grows_at is not None:
        return grow(inputs)
    made, cried_wolf = _retrained(inputs, inputs.false_alarms)
    if not cried_wolf or not (failed := made[1].details.failed):
        return made
    # Alarms that cannot be learned must not hold up all retraining.
    with suppress(NotYet):
        (model, plain), _ = _retrained(inputs, ())
        if not plain.details.failed:
            details = plain.details.but(uncured=failed[0].message)
            return model, plain.model_copy(update={"details": details})
    return made


def _retrained(inputs: JobInputs, false_alarms: Sequence[Alarm]) -> tuple[Made, bool]:
    """A candidate that is tested on the newest samples, and whether it learned a false alarm."""
    job, current, anchor = inputs.job, inputs.in_force, inputs.anchor
    during = [(each.onset, each.cleared or each.raised) for each in false_alarms]
    unlearned = spans.subtract(during, inputs.course.learned)
    allowed = [*inputs.unread, *unlearned]
    found = select(inputs, allowed, inputs.course, new_tags=True, false_alarms=false_alarms)
    ordinary, held_out = hold_out(inputs, found)
    found = replace(found, ordinary=without_thin_modes(inputs, ordinary))
    model, details = fit_candidate(inputs, found, inputs.course.but(taught={}), inputs.inheritable)
    if {id(mode.sections) for mode in model.modes} == {id(mode.sections) for mode in current.modes}:
        more = 2 if inputs.is_batch else rows_needed(0)
        raise NotYet(
            Cause.TOO_FEW_SAMPLES,
            f"too few {inputs.clean_words} of any one mode to add to the model",
            more=more,
        )
    cried_wolf = bool(spans.overlap(unlearned, details.course.learned))
    # These have moved for all to see, so the gate does not hold them to the anchor.
    free = {*job.changes, *(each.tag for each in job.settled if each.again)}
    close, size = creep_within_bound(model, inputs.anchors, job.max_creep, free)
    checks = [
        gate.limits_hold(model, [anchor, current], held_out),
        _known_faults(inputs, model),
        gate.catches_test_faults(model, [anchor, current], max(held_out, key=len), cried_wolf),
        gate.keeps_sensitivity(model, anchor, current, held_out, bool(inputs.false_alarms), free),
        close,
    ]
    widened = gate.widened(model, current) if cried_wolf else {}
    details = details.but(checks=checks, creep=size, widened=widened)
    new_product = {m.label for m in model.modes} - {m.label for m in current.modes} - {None}
    # The successor of a model from 0.1.0 is the first to know which tags wander.
    upgraded = not inputs.is_batch and not any(mode.ranges for mode in anchor.modes)
    if new_product or upgraded or set(model.tags) != set(current.tags):
        # Nobody has said that a new product or tag was normal in the period that it is known from.
        unconfirmed = bool(new_product or set(model.tags) - set(current.tags))
        details = details.as_pioneer().but(provisional=details.provisional or unconfirmed)
    return (model, Candidate(details=details, why="it passed the gate")), cried_wolf


def _not_carried(inputs: JobInputs) -> list[Span]:
    """The time that the model in force has learned, if its file has only a sample of that."""
    return [] if inputs.carries_its_rows else inputs.course.learned


def teach(inputs: JobInputs) -> Made:
    """What the model in force has learned, and the period marked normal. Nothing else gets in."""
    order, course = inputs.job.order, inputs.course
    assert order.since is not None and order.until is not None
    if order.until < course.since:
        raise NotYet(
            Cause.NOTHING_TO_DO,
            f"the unit learned afresh from {format_time(course.since)}, which is later",
        )
    period = order.since, end_of_normal_period(inputs)
    found = select(inputs, _not_carried(inputs), course, taught=period)
    taught = [rows for rows in found.accepted if spans.overlap([span_of(rows)], [period])]
    if not taught:
        why = select(inputs, [], course, taught=period, only_taught=True).filter.shortfall
        raise NotYet(Cause.CANNOT_BE_DONE, f"no usable samples are stored for that period{why}")
    model, details = fit_candidate(inputs, found, course, inputs.inheritable)
    rows = sum(map(len, taught))
    if rows >= BLOCK_ROWS and not inputs.is_batch:
        model = approving(model, for_model(Rows.join(taught), model))
    new_modes = {mode.id for mode in model.modes} - {mode.id for mode in inputs.in_force.modes}
    details = details.but(
        checks=[
            gate.accepts(model, taught),
            _known_faults(inputs, model),
            gate.not_blinded(model, inputs.in_force),
        ],
        course=details.course.but(taught=course.taught | dict.fromkeys(new_modes, rows)),
    )
    # The anchor moves only if it must, or each small verdict would wipe out the creep so far.
    close, size = creep_within_bound(model, inputs.anchors, inputs.job.max_creep, ())
    new_state = rows >= _LASTING_ROWS and not gate.accepts(inputs.anchor, taught).passed
    departs = bool(new_modes) or new_state or not close.passed
    return model, Candidate(
        details=details.as_own_anchor() if departs else details.but(creep=size),
        why=f"it has learned {' to '.join(map(format_time, period))} as normal",
        approved=departs,
        normal_until=period[1] if period[1] > order.until else None,
    )


def _rows_carried(model: Model | None) -> int:
    return 0 if model is None else sum(len(mode.reference) for mode in model.modes)


def rebuild(inputs: JobInputs) -> Made:
    """What the model in force has learned, less what has since been marked bad."""
    course, inheritable = inputs.course, inputs.inheritable
    if not spans.overlap(course.learned, inputs.bad):
        raise NotYet(Cause.NOTHING_TO_DO, "the model in force has not learned that period")
    try:
        model, details = fit_candidate(
            inputs, select(inputs, _not_carried(inputs), course), course, inheritable
        )
    except ModelError:
        # Too little is left, so what has come since must make up for it, unconfirmed as it is.
        found = select(inputs, [(EARLIEST, inputs.job.now)], course)
        if found.stored < inputs.job.to_collect:
            why = (
                f"too little is left without it ({found.stored:,} {inputs.clean_words});"
                " collecting more. If the plant's present state is normal and in alarm,"
                " use `offnorm relearn`"
            )
            raise NotYet(
                Cause.TOO_FEW_SAMPLES, why, more=inputs.job.to_collect - found.stored
            ) from None
        model, details = fit_candidate(inputs, found, course, inheritable)
        details = details.but(provisional=True)
    if any(spans.overlap(each.course.learned, inputs.bad) for each, _ in inputs.anchors.values()):
        details = details.as_own_anchor()
    left = _rows_carried(inheritable) / _rows_carried(inputs.in_force)
    sensitive = gate.rebuilt_as_sensitive(model, inputs.in_force, left)
    details = details.but(checks=[_known_faults(inputs, model), sensitive])
    return model, Candidate(details=details, why="rebuilt without the periods marked bad")


_MAKERS: dict[Purpose, Callable[[JobInputs], Made]] = {
    Purpose.LEARN: learn,
    Purpose.RELEARN: learn,
    Purpose.RETRAIN: retrain,
    Purpose.TEACH: teach,
    Purpose.REBUILD: rebuild,
    Purpose.REBASELINE: rebaseline,
    Purpose.ACCEPT: accept_changes,
    Purpose.RETIRE_MODE: retire_mode,
}
