"""What follows each of the three ways in which a job can end."""

from dataclasses import replace

from offnorm.agent.learning.details import Question
from offnorm.agent.learning.job import Candidate, Cause, Job, NoCandidate, Order, Purpose
from offnorm.agent.learning.life import Move
from offnorm.agent.learning.policy import Policy
from offnorm.agent.pipeline.records import Origin
from offnorm.models.model import Model

_AMENDMENTS = (Purpose.REBASELINE, Purpose.ACCEPT, Purpose.RETIRE_MODE)


def on_failure(policy: Policy, order: Order, why: str, now_s: float) -> None:
    """Nothing has changed. Retraining waits for its next turn; all else is tried again."""
    message = policy.versions.announce("failed", f"{order.words} failed: {why}")
    policy.learning_note = f"{message}. `offnorm retrain` tries again"
    if order.purpose is Purpose.RETRAIN:
        policy.orders.remove(order)
    else:
        policy.orders.back_off(order, now_s)
    _record(policy, message, failed=order)


def on_no_candidate(policy: Policy, order: Order, outcome: NoCandidate, as_of: int) -> None:
    """`as_of` is what the counter stood at when the job began."""
    state, orders = policy.state, policy.orders
    waits = outcome.more is not None and order.purpose is not Purpose.RETRAIN
    message = f"{order.words} {'waits' if waits else 'came to nothing'}: {outcome.why}"
    # The same news with other counts is not worth another line.
    skipped = order.purpose, outcome.cause, outcome.left_out
    if order.who or skipped != state.skipped:
        policy.versions.announce("skipped", message)
    if not waits or order.purpose is Purpose.LEARN:
        orders.remove(order)
    if order.purpose is Purpose.RELEARN and outcome.start_at is not None:
        orders.remove(order)
        orders.add(order := order.model_copy(update={"since": outcome.start_at}))
    if outcome.more is not None and (waits or order.who is None):
        orders.wait_for_samples(order, outcome.more, as_of, policy.config.to_collect // 4)
    if order.purpose is Purpose.LEARN:
        state.start_at = outcome.start_at or state.start_at
        policy.learning_note = outcome.why if outcome.note is None else outcome.note
        if outcome.have is not None:
            policy.has_collected(outcome.have, as_of)
    _record(policy, message, skipped=skipped)


def on_candidate(
    policy: Policy, job: Job, order: Order, found: Candidate, model: Model, content: bytes, now: int
) -> None:
    """Reject it, let it wait, or put it in force."""
    versions, state, details = policy.versions, policy.state, found.details
    purpose, approved_by = order.purpose, order.who if found.approved else None
    version = versions.add(model, content, Origin(purpose.value), details, approved_by, now)
    policy.orders.remove(order)
    if found.normal_until is not None and not details.failed:
        _extend_mark(policy, order, found.normal_until)
    if purpose is Purpose.RETRAIN:
        crept = next((each.message for each in details.failed if each.name is Question.CREEP), None)
        state.tried = job.now
        state.creep = crept and (
            f"{crept}. Check the instrument; if this is normal, promote version {version.id}"
        )
    if details.failed:
        why = "; ".join(check.message for check in details.failed)
        if purpose is Purpose.RETRAIN and policy.has_other_tags:
            # The new tags have a short history, and may wait long for one that equals the old.
            why += f". To watch the unit's present tags all the same, promote version {version.id}"
        message = versions.reject(version, why)
    elif policy.config.promote == "manual" and purpose not in _AMENDMENTS:
        message = versions.hold(version, "waits for a person to promote it")
    elif purpose is not Purpose.RETRAIN:
        state.creep = None
        message = versions.put_in_force(version, model, Move.TAKE_OVER, found.why, order.who)
    elif state.paused_by:
        message = versions.hold(version, "passed the gate, but a rollback has paused promotion")
    else:
        message = versions.hold(version, "passed the gate, and waits for a quiet moment")
        policy.offer(model)
    _record(policy, message)


def _extend_mark(policy: Policy, order: Order, end: int) -> None:
    for place, mark in enumerate(policy.marks):
        if (mark.kind, mark.start, mark.end) == ("normal", order.since, order.until):
            policy.marks[place] = replace(mark, end=end)
            policy.store.put(policy.marks[place])


def _record(
    policy: Policy,
    message: str,
    failed: Order | None = None,
    skipped: tuple[Purpose, Cause, str | None] | None = None,
) -> None:
    state = policy.state
    state.last, state.failed, state.skipped = message, failed, skipped
    state.failure = None if failed is None else policy.learning_note
    policy.save()
    policy.show_progress()
