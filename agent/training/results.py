"""What follows each of the three ways in which a job can end."""

from dataclasses import replace

from offnorm.agent.training.job import Candidate, Job, NoCandidate, Order, Purpose
from offnorm.agent.training.unit_training import UnitTraining
from offnorm.models.model import Model

_AMENDMENTS = (Purpose.REBASELINE, Purpose.RETIRE_MODE)


def on_failure(training: UnitTraining, order: Order, why: str) -> None:
    """Nothing has changed. Retraining waits for its next turn; all else is tried again."""
    message = training.versions.announce("failed", f"{order.words} failed: {why}")
    training.learning_note = f"{message}. `offnorm retrain` tries again"
    if order.purpose is Purpose.RETRAIN:
        training.orders.remove(order)
    else:
        training.orders.back_off(order)
    _record(training, message, failure=training.learning_note)


def on_no_candidate(training: UnitTraining, order: Order, outcome: NoCandidate, as_of: int) -> None:
    """`as_of` is what the counter stood at when the job began."""
    state, orders = training.state, training.orders
    waits = outcome.more is not None and order.purpose is not Purpose.RETRAIN
    message = f"{order.words} {'waits' if waits else 'came to nothing'}: {outcome.why}"
    # The counts are in brackets. The same news with other counts is not worth another line.
    if order.who or message.partition("(")[0] != state.last.partition("(")[0]:
        training.versions.announce("skipped", message)
    if not waits or order.purpose is Purpose.LEARN:
        orders.remove(order)
    if order.purpose is Purpose.RELEARN and outcome.start_at is not None:
        orders.remove(order)
        orders.add(order := order.model_copy(update={"since": outcome.start_at}))
    if outcome.more is not None and (waits or order.who is None):
        orders.wait_for_samples(order, outcome.more, as_of, training.config.to_collect // 4)
    if order.purpose is Purpose.LEARN:
        state.start_at = outcome.start_at or state.start_at
        training.learning_note = outcome.why if outcome.note is None else outcome.note
        if outcome.have is not None:
            training.has_collected(outcome.have, as_of)
    _record(training, message)


def on_candidate(
    training: UnitTraining, job: Job, order: Order, found: Candidate, model: Model, content: bytes
) -> None:
    """Reject it, let it wait, or put it in force."""
    versions, state, details = training.versions, training.state, found.details
    purpose = order.purpose
    version = versions.add(model, content, purpose, details, order.who if found.approved else None)
    training.orders.remove(order)
    if found.normal_until is not None and not details.failed:
        _extend_mark(training, order, found.normal_until)
    if purpose is Purpose.RETRAIN:
        crept = next((check.message for check in details.failed if check.name == "creep"), None)
        state.tried = job.now
        state.creep = crept and (
            f"{crept}. Check the instrument; if this is normal, promote version {version.id}"
        )
    if details.failed:
        why = "; ".join(check.message for check in details.failed)
        if purpose is Purpose.RETRAIN and training.has_other_tags:
            # The new tags have a short history, and may wait long for one that equals the old.
            why += f". To watch the unit's present tags all the same, promote version {version.id}"
        message = versions.reject(version, why)
    elif training.config.promote == "manual" and purpose not in _AMENDMENTS:
        message = versions.hold(version, "waits for a person to promote it")
    elif purpose is not Purpose.RETRAIN:
        state.creep = None
        message = versions.put_in_force(version, model, found.why, order.who)
    elif state.paused_by:
        message = versions.hold(version, "passed the gate, but a rollback has paused promotion")
    else:
        message = versions.hold(version, "passed the gate, and waits for a quiet moment")
        training.offer(model)
    _record(training, message)


def _extend_mark(training: UnitTraining, order: Order, end: int) -> None:
    for place, mark in enumerate(training.marks):
        if (mark.kind, mark.start, mark.end) == ("normal", order.since, order.until):
            training.marks[place] = replace(mark, end=end)
            training.store.put(training.marks[place])


def _record(training: UnitTraining, message: str, failure: str | None = None) -> None:
    training.state.last, training.state.failure = message, failure
    training.save()
    training.show_progress()
