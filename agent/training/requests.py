"""Carries out what people ask of a unit's models. What takes long becomes an order."""

import asyncio
import base64

from offnorm.agent import actions
from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.pipeline.records import Standing, Version
from offnorm.agent.times import format_time, from_datetime
from offnorm.agent.training import install, marking
from offnorm.agent.training.install import Prepared
from offnorm.agent.training.job import Order, Purpose
from offnorm.agent.training.model_files import why_unfit
from offnorm.agent.training.unit_training import UnitTraining
from offnorm.agent.training.versions import details_of
from offnorm.models.amend import without_mode
from offnorm.models.file import loads
from offnorm.models.model import Model

# These follow from marks, which would stand all the same.
_FROM_MARKS = (Purpose.TEACH, Purpose.REBUILD)


async def perform(action: actions.Action, who: str, training: UnitTraining) -> str:
    """Returns what was done, in a line."""
    match action:
        case actions.Retrain():
            _latest_time(training)
            training.orders.stop_waiting()
            purpose = Purpose.RETRAIN if training.versions.active else Purpose.LEARN
            return _order(training, Order(purpose=purpose, who=who))
        case actions.Promote():
            return await _promote(training, action.version, who)
        case actions.RollBack():
            return await _roll_back(training, action.version, who)
        case actions.Resume():
            return await _resume(training, who)
        case actions.Approve():
            return _approve(training, action.version, who)
        case actions.ImportModel():
            return await _import(training, action, who)
        case actions.MarkPeriod():
            return await _mark_period(training, action, who)
        case actions.RetireMode():
            without_mode(_in_force(training)[1], action.mode)  # raises if it cannot be done
            return _order(training, Order(purpose=Purpose.RETIRE_MODE, who=who, mode=action.mode))
        case actions.Relearn():
            return _relearn(training, _since(training, action), who)
        case actions.Rebaseline():
            return _rebaseline(training, action.tag, _since(training, action), who)
        case actions.Cancel():
            return _cancel(training, action.tag, who)
    raise InputError(f"unknown action {action.name}")


def _in_force(training: UnitTraining) -> tuple[Version, Model]:
    if (version := training.versions.active) is None or training.unit.scorer is None:
        raise InputError(f"{training.unit.name} has no model yet")
    return version, training.unit.scorer.model


def _latest_time(training: UnitTraining) -> int:
    if (time := training.unit.annunciator.time) is None:
        raise InputError(f"{training.unit.name} has no samples yet")
    return time


def _since(
    training: UnitTraining, action: actions.Relearn | actions.Rebaseline | actions.MarkPeriod
) -> int:
    now = _latest_time(training)
    since = now if action.since is None else from_datetime(action.since)
    if since > now:
        raise InputError(
            f"{format_time(since)} is after the latest sample, {format_time(now)};"
            " a time that names no zone is UTC"
        )
    return since


def _order(training: UnitTraining, order: Order) -> str:
    training.order(order)
    training.versions.announce("requested", f"{order.words} was asked for", order.who)
    return f"{order.words} in the background; `offnorm models list` shows the result"


async def _prepared(training: UnitTraining, version: Version) -> Prepared | str:
    content = await training.versions.file_of(version)
    return await install.prepare_stored(version, content, training.config)


async def _chosen(training: UnitTraining, number: int) -> tuple[Version, Prepared]:
    prepared = await _prepared(training, await training.versions.find(number))
    # It may have taken over, or been pruned, while its file was read.
    version = await training.versions.find(number)
    if isinstance(prepared, str):
        raise InputError(f"version {number} cannot serve the unit: {prepared}")
    if version.standing is Standing.ACTIVE:
        raise InputError(f"version {number} is in force already")
    return version, prepared


def _approved(training: UnitTraining, version: Version, who: str) -> Version:
    details = details_of(version).as_own_anchor().but(anchor=version.id, provisional=False)
    return training.versions.update(version, details, approved_by=who)


async def _promote(training: UnitTraining, number: int, who: str) -> str:
    version, prepared = await _chosen(training, number)
    version = _approved(training, version, who)
    return install.put_in_force(training, version, prepared, "promoted by hand", who)


async def _roll_back(training: UnitTraining, number: int | None, who: str) -> str:
    if (number := number or details_of(_in_force(training)[0]).replaced) is None:
        raise InputError(f"{training.unit.name} had no model before this one")
    version, prepared = await _chosen(training, number)
    if version.standing is not Standing.RETIRED:
        raise InputError(f"version {number} was never in force; promote it instead")
    training.state.paused_by, active = who, training.versions.active
    why = "rolled back" if active is None else f"rolled back from {active.id}"
    done = install.put_in_force(training, version, prepared, why, who, back=True)
    return f"{done}; automatic promotion is paused until `offnorm models resume`"


async def _resume(training: UnitTraining, who: str) -> str:
    if training.state.paused_by is None:
        raise InputError(f"automatic promotion is not paused for {training.unit.name}")
    versions, prepared = training.versions, None
    while (waiting := versions.waiting) is not None and prepared is None:
        prepared = await _prepared(training, waiting)
        if versions.waiting != waiting:  # a newer one came while its file was read
            prepared = None
    training.state.paused_by = None
    training.save()
    if prepared is not None:
        install.offer_waiting(training, prepared)
    return versions.announce("resumed", "automatic promotion is resumed", who)


def _approve(training: UnitTraining, number: int | None, who: str) -> str:
    version, _ = _in_force(training)
    if number not in (None, version.id):
        raise InputError(f"version {version.id} is the one in force; promote {number} instead")
    version = _approved(training, version, who)
    training.versions.withdraw(f"it was measured against the anchor before {version.id}")
    training.unit.provisional, training.state.creep = False, None
    training.save()
    training.reconsider()
    message = f"model {version.id} approved; creep is counted from it"
    return training.versions.announce("approved", message, who, version)


async def _import(training: UnitTraining, action: actions.ImportModel, who: str) -> str:
    name = action.file or "the file"
    try:
        content = await asyncio.to_thread(base64.b64decode, action.content)
        model = await asyncio.to_thread(loads, content)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    if why := why_unfit(model, training.config, every_tag=True):
        raise InputError(f"{name} cannot serve {training.unit.name}: {why}")
    prepared = await install.prepare(model, content, training.config, {})
    return install.adopt(training, prepared, "imported", who, action.file)


def _relearn(training: UnitTraining, since: int, who: str) -> str:
    training.versions.withdraw("the unit is learning afresh")
    training.cancel(
        lambda order: order.purpose in (Purpose.RELEARN, Purpose.RETRAIN), "is superseded", who
    )
    if training.versions.active is None:
        # The training process counts what there is since then.
        training.state.start_at = since
        training.has_collected(training.config.to_collect, training.counter.collected)
        training.save()
        message = f"learning from {format_time(since)} on"
        return training.versions.announce("requested", message, who)
    now = _latest_time(training)
    return _order(training, Order(purpose=Purpose.RELEARN, who=who, since=since, until=now))


def _rebaseline(training: UnitTraining, tag: str, since: int, who: str) -> str:
    _, model = _in_force(training)
    tags = [t for t in model.tags if t in training.config.tags and t not in model.settings.context]
    if tag not in tags:
        raise InputError(f"the model watches no tag {tag!r}{near_miss(tag, tags)}")
    training.cancel(lambda order: order.tag == tag, "is superseded", who)
    return _order(training, Order(purpose=Purpose.REBASELINE, who=who, since=since, tag=tag))


def _cancel(training: UnitTraining, tag: str | None, who: str) -> str:
    asked = [order for order in training.orders if order.who]
    chosen = [o for o in asked if o.purpose not in _FROM_MARKS and tag in (None, o.tag)]
    if chosen:
        training.state.last = "; ".join(training.cancel(chosen.__contains__, "is cancelled", who))
        if (training.state.failure or "").startswith(tuple(order.words for order in chosen)):
            training.state.failure = None
        training.save()
        return training.state.last
    if tag is not None:
        tags = [order.tag for order in asked if order.tag]
        raise InputError(f"no re-baselining of {tag!r} is waiting{near_miss(tag, tags)}")
    if asked:
        raise InputError(f"{asked[0].words} follows from a mark; mark that period again instead")
    raise InputError(f"{training.unit.name} has no request that is waiting")


async def _mark_period(training: UnitTraining, action: actions.MarkPeriod, who: str) -> str:
    now, unit = _latest_time(training), training.unit
    if action.batch is None:
        until = now if action.until is None else min(from_datetime(action.until), now)
        span = _since(training, action), until
        what = f"{format_time(span[0])} to {format_time(until)}"
    elif not unit.is_batch:
        raise InputError(f"{unit.name} is not a batch unit; mark a period instead")
    elif found := await marking.batch_span(training, action.batch, now):
        span, what = found, f"batch {action.batch}"
    else:
        raise InputError(f"{unit.name} has no stored batch {action.batch!r}")
    said = f"{what} marked {f'as the fault {action.fault}' if action.fault else action.kind}"
    training.versions.announce("marked", said, who)
    follows = marking.mark(training, span, action.kind, action.fault, who, goes_on=span[1] >= now)
    return f"{said}; {follows}"
