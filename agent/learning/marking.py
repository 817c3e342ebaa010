"""What follows when a person says that a period was normal, bad or a fault."""

from typing import Literal

from offnorm.agent.learning.job import Order, Purpose
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm, Mark


def take_verdict(policy: Policy, alarm: Alarm, batch: Span | None, who: str) -> str:
    """`batch` is the time of the batch that the alarm came in, if it came in one."""
    assert alarm.verdict is not None
    now = max(policy.unit.annunciator.time or 0, alarm.raised)
    span = batch or (alarm.onset, now if alarm.cleared is None else alarm.cleared)
    return mark(policy, span, alarm.verdict, alarm.fault, who, goes_on=alarm.cleared is None)


def mark(
    policy: Policy,
    span: Span,
    kind: Literal["normal", "fault", "bad"],
    name: str | None,
    who: str,
    *,
    goes_on: bool,
) -> str:
    """Returns what follows from it. `goes_on`: the period reaches the latest sample."""
    unit, versions, (start, end) = policy.unit, policy.versions, span
    policy.marks.append(Mark(policy.store.next_id("marks"), unit.name, *span, kind, who, name))
    policy.store.put(policy.marks[-1])
    if versions.waiting is not None and policy.is_tainted(versions.waiting):
        versions.withdraw("it learned a period that was then marked bad")
    _cut_short_teaching(policy, span)
    policy.reconsider()
    if kind == "fault" and goes_on:
        unit.watch.confirm_fault()
    if kind == "normal":
        if versions.active is None:
            return "it will be part of the first model"
        standing = unit.annunciator.alarm if unit.annunciator.standing else None
        alarm = standing.id if standing and goes_on else None
        policy.order(Order(purpose=Purpose.TEACH, who=who, since=start, until=end, alarm=alarm))
        return "it is being learned" + (", and then the alarm will clear" if alarm else "")
    kept = "later models must catch it" if kind == "fault" else "it will never be learned"
    if versions.active is None or not policy.is_tainted(versions.active):
        return kept
    if not any(order.purpose is Purpose.REBUILD for order in policy.orders):
        policy.order(Order(purpose=Purpose.REBUILD, who=who))
    return f"{kept}, and the model in force is being rebuilt without it"


def _cut_short_teaching(policy: Policy, span: Span) -> None:
    """A new mark is the later word on the end of a period that was still to be learned."""
    start, end = span
    for order in policy.orders:
        if order.purpose is Purpose.TEACH and start <= (order.until or start) <= end:
            policy.orders.remove(order)
            if (order.since or start) < start:
                policy.orders.add(order.model_copy(update={"until": start - 1, "alarm": None}))
