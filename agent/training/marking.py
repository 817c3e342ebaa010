"""What follows when a person says that a period was normal, bad or a fault."""

from functools import partial
from typing import Literal

from offnorm.agent.pipeline.records import Alarm, Mark
from offnorm.agent.store.training import find_batch
from offnorm.agent.training.job import Order, Purpose
from offnorm.agent.training.spans import Span
from offnorm.agent.training.unit_training import UnitTraining


async def batch_span(training: UnitTraining, label: str, by: int) -> Span | None:
    await training.store.flush()
    query = partial(find_batch, unit=training.unit.name, label=label, by=by)
    return await training.store.read(query)


async def take_verdict(training: UnitTraining, alarm: Alarm, who: str) -> str:
    assert alarm.verdict is not None
    now = max(training.unit.annunciator.time or 0, alarm.raised)
    span = alarm.onset, now if alarm.cleared is None else alarm.cleared
    if alarm.batch:
        span = await batch_span(training, alarm.batch, alarm.raised) or span
    return mark(training, span, alarm.verdict, alarm.fault, who, goes_on=alarm.cleared is None)


def mark(
    training: UnitTraining,
    span: Span,
    kind: Literal["normal", "fault", "bad"],
    name: str | None,
    who: str,
    *,
    goes_on: bool,
) -> str:
    """Returns what follows from it. `goes_on`: the period reaches the latest sample."""
    unit, versions, (start, end) = training.unit, training.versions, span
    training.marks.append(Mark(training.store.next_id("marks"), unit.name, *span, kind, who, name))
    training.store.put(training.marks[-1])
    if versions.waiting is not None and training.is_tainted(versions.waiting):
        versions.withdraw("it learned a period that was then marked bad")
    _cut_short_teaching(training, span)
    training.reconsider()
    if kind == "normal":
        if versions.active is None:
            return "it will be part of the first model"
        standing = unit.annunciator.alarm if unit.annunciator.standing else None
        alarm = standing.id if standing and goes_on else None
        training.order(Order(purpose=Purpose.TEACH, who=who, since=start, until=end, alarm=alarm))
        return "it is being learned" + (", and then the alarm will clear" if alarm else "")
    kept = "later models must catch it" if kind == "fault" else "it will never be learned"
    if versions.active is None or not training.is_tainted(versions.active):
        return kept
    if not any(order.purpose is Purpose.REBUILD for order in training.orders):
        training.order(Order(purpose=Purpose.REBUILD, who=who))
    return f"{kept}, and the model in force is being rebuilt without it"


def _cut_short_teaching(training: UnitTraining, span: Span) -> None:
    """A new mark is the later word on the end of a period that was still to be learned."""
    start, end = span
    for order in training.orders:
        if order.purpose is Purpose.TEACH and start <= (order.until or start) <= end:
            training.orders.remove(order)
            if (order.since or start) < start:
                training.orders.add(order.model_copy(update={"until": start - 1, "alarm": None}))
