"""What people ask a unit to learn or forget. What takes long becomes an order."""

from collections.abc import Sequence

from offnorm.agent import actions
from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.learning import marking
from offnorm.agent.learning.job import Order, Purpose
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Version
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.times import format_time, from_datetime
from offnorm.models.amend import without_mode
from offnorm.models.model import Model

# These follow from marks, which would stand all the same.
_FROM_MARKS = (Purpose.TEACH, Purpose.REBUILD)


def perform(action: actions.Action, who: str, policy: Policy) -> str:
    """Returns what was done, in a line."""
    match action:
        case actions.Retrain():
            latest_time(policy)
            policy.orders.stop_waiting()
            purpose = Purpose.RETRAIN if policy.versions.active else Purpose.LEARN
            return _order(policy, Order(purpose=purpose, who=who))
        case actions.MarkPeriod():
            return _mark_period(policy, action, who)
        case actions.RetireMode():
            without_mode(in_force(policy)[1], action.mode)  # raises if it cannot be done
            return _order(policy, Order(purpose=Purpose.RETIRE_MODE, who=who, mode=action.mode))
        case actions.Relearn():
            return _relearn(policy, _since(policy, action), who)
        case actions.Rebaseline():
            return _rebaseline(policy, action.tag, _since(policy, action), who)
        case actions.AcceptChanges():
            return accept_changes(policy, action.tags, who)
        case actions.CallChangeFault():
            return _call_fault(policy, action, who)
        case actions.AcceptUnwatched():
            return policy.unit.accept_unwatched(who)
        case actions.Cancel():
            return _cancel(policy, action.tag, who)
    raise InputError(f"unknown action {action.name}")


def in_force(policy: Policy) -> tuple[Version, Model]:
    if (version := policy.versions.active) is None or policy.unit.scorer is None:
        raise InputError(f"{policy.unit.name} has no model yet")
    return version, policy.unit.scorer.model


def latest_time(policy: Policy) -> int:
    if (time := policy.unit.annunciator.time) is None:
        raise InputError(f"{policy.unit.name} has no samples yet")
    return time


def _since(
    policy: Policy, action: actions.Relearn | actions.Rebaseline | actions.MarkPeriod
) -> int:
    now = latest_time(policy)
    since = now if action.since is None else from_datetime(action.since)
    if since > now:
        raise InputError(
            f"{format_time(since)} is after the latest sample, {format_time(now)};"
            " a time that names no zone is UTC"
        )
    return since


def _order(policy: Policy, order: Order) -> str:
    policy.order(order)
    policy.versions.announce("requested", f"{order.words} was asked for", order.who)
    return f"{order.words} in the background; `offnorm models list` shows the result"


def _relearn(policy: Policy, since: int, who: str) -> str:
    policy.versions.withdraw("the unit is learning afresh")
    policy.cancel(
        lambda order: order.purpose in (Purpose.RELEARN, Purpose.RETRAIN), "is superseded", who
    )
    if policy.versions.active is None:
        # The training process counts what there is since then.
        policy.state.start_at = since
        policy.has_collected(policy.config.to_collect, policy.counter.collected)
        policy.save()
        message = f"learning from {format_time(since)} on"
        return policy.versions.announce("requested", message, who)
    now = latest_time(policy)
    return _order(policy, Order(purpose=Purpose.RELEARN, who=who, since=since, until=now))


def _rebaseline(policy: Policy, tag: str, since: int, who: str) -> str:
    _, model = in_force(policy)
    tags = [t for t in model.tags if t in policy.config.tags and t not in model.settings.context]
    if tag not in tags:
        raise InputError(f"the model watches no tag {tag!r}{near_miss(tag, tags)}")
    policy.cancel(lambda order: order.tag == tag, "is superseded", who)
    return _order(policy, Order(purpose=Purpose.REBASELINE, who=who, since=since, tag=tag))


def accept_changes(policy: Policy, seen: Sequence[str] | None, who: str) -> str:
    tags = tuple(each.tag for each in policy.unit.watch.listed(()))
    if seen is not None and (newer := [tag for tag in tags if tag not in seen]):
        raise InputError(f"{name_some(newer)} has changed too; look at the changes again")
    policy.versions.withdraw("it was made before the changes were accepted")
    return _order(policy, Order(purpose=Purpose.ACCEPT, who=who, changed=tags))


def _call_fault(policy: Policy, action: actions.CallChangeFault, who: str) -> str:
    watch = policy.unit.watch
    changes = watch.listed(action.tags)
    span = from_datetime(min(each.since for each in changes)), latest_time(policy)
    said = f"the change of {name_some([c.tag for c in changes])} is the fault {action.fault}"
    policy.versions.announce("marked", said, who)
    watch.alarm_again(changes, action.fault)
    follows = marking.mark(policy, span, "fault", action.fault, who, goes_on=True)
    return f"{said}, and an alarm again; {follows}"


def _cancel(policy: Policy, tag: str | None, who: str) -> str:
    asked = [order for order in policy.orders if order.who]
    chosen = [o for o in asked if o.purpose not in _FROM_MARKS and tag in (None, o.tag)]
    if chosen:
        policy.state.last = "; ".join(policy.cancel(chosen.__contains__, "is cancelled", who))
        policy.state.skipped = None
        failed = policy.state.failed
        if failed and any((o.purpose, o.tag) == (failed.purpose, failed.tag) for o in chosen):
            policy.state.failure = policy.state.failed = None
        policy.save()
        return policy.state.last
    if tag is not None:
        tags = [order.tag for order in asked if order.tag]
        raise InputError(f"no re-baselining of {tag!r} is waiting{near_miss(tag, tags)}")
    if asked:
        raise InputError(f"{asked[0].words} follows from a mark; mark that period again instead")
    raise InputError(f"{policy.unit.name} has no request that is waiting")


def _mark_period(policy: Policy, action: actions.MarkPeriod, who: str) -> str:
    now = latest_time(policy)
    until = now if action.until is None else min(from_datetime(action.until), now)
    span = _since(policy, action), until
    return _mark(policy, action, span, f"{format_time(span[0])} to {format_time(until)}", who)


def mark_batch(policy: Policy, action: actions.MarkPeriod, batch: Span | None, who: str) -> str:
    """`batch` is the time of the stored batch that the action names, if there is one."""
    if not policy.unit.is_batch:
        raise InputError(f"{policy.unit.name} is not a batch unit; mark a period instead")
    if batch is None:
        raise InputError(f"{policy.unit.name} has no stored batch {action.batch!r}")
    return _mark(policy, action, batch, f"batch {action.batch}", who)


def _mark(policy: Policy, action: actions.MarkPeriod, span: Span, what: str, who: str) -> str:
    now = latest_time(policy)
    said = f"{what} marked {f'as the fault {action.fault}' if action.fault else action.kind}"
    policy.versions.announce("marked", said, who)
    follows = marking.mark(policy, span, action.kind, action.fault, who, goes_on=span[1] >= now)
    return f"{said}; {follows}"
