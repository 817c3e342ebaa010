"""Carries out what operators ask of alarms and tags."""

from dataclasses import replace
from functools import partial

from offnorm.agent.actions import (
    Acknowledge,
    Action,
    Comment,
    ReturnToService,
    SendTest,
    Shelve,
    TakeOutOfService,
    Unshelve,
    Verdict,
)
from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.alarm_states import Trigger
from offnorm.agent.pipeline.annunciator import alarm_event
from offnorm.agent.pipeline.records import Alarm, Event
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.store import queries
from offnorm.agent.store.store import Store
from offnorm.agent.training.trainer import Trainer


async def perform(
    action: Action, who: str, unit: Unit, store: Store, trainer: Trainer, now: int
) -> str:
    """Returns what was done, in a line. `now` is the wall clock."""
    annunciator = unit.annunciator
    match action:
        case Acknowledge():
            return annunciator.acknowledge(who, action.alarm)
        case Shelve():
            return annunciator.silence(Trigger.SHELVE, now + action.duration, who, action.reason)
        case Unshelve():
            return annunciator.end_silence(Trigger.UNSHELVE, who)
        case TakeOutOfService(tag=None):
            return annunciator.silence(Trigger.REMOVE, now + action.duration, who, action.reason)
        case TakeOutOfService(tag=str(tag)):
            return unit.take_tag_out(tag, now + action.duration, who, action.reason)
        case ReturnToService(tag=None):
            return annunciator.end_silence(Trigger.RETURN, who)
        case ReturnToService(tag=str(tag)):
            return unit.put_tag_back(tag, who)
        case Comment():
            alarm = await _find_alarm(unit, action.alarm, store)
            store.put(alarm_event("alarm.comment", action.text, alarm, annunciator.time, who))
            return f"comment added to alarm {alarm.id}"
        case Verdict():
            return await _give_verdict(action, who, unit, store, trainer)
        case SendTest():
            message = "TEST of the alarm route; the plant is not involved"
            store.put(Event("alarm.test", message, unit.name, annunciator.time, who))
            return (
                "test alarm queued for every output; `offnorm status` shows any that cannot deliver"
            )
    return await trainer.perform(action, who)


async def _find_alarm(unit: Unit, alarm_id: int | None, store: Store) -> Alarm:
    await store.flush()
    if alarm_id is None:
        found = await store.read(partial(queries.list_alarms, unit=unit.name, newest=1))
        stored = found[0] if found else None
    else:
        stored = await store.read(partial(queries.find_alarm, alarm_id=alarm_id))
    # The one in memory is newer than its stored copy, and is there when the store is failing.
    if (current := unit.annunciator.alarm) is not None and alarm_id in (None, current.id):
        return current
    if stored is None or stored.unit != unit.name:
        raise InputError(f"{unit.name} has no alarm{'' if alarm_id is None else f' {alarm_id}'}")
    return stored


async def _give_verdict(
    action: Verdict, who: str, unit: Unit, store: Store, trainer: Trainer
) -> str:
    annunciator = unit.annunciator
    alarm = await _find_alarm(unit, action.alarm, store)
    alarm = replace(alarm, verdict=action.verdict, fault=action.fault)
    if annunciator.alarm is not None and annunciator.alarm.id == alarm.id:
        annunciator.alarm = alarm
    said = f"a real fault: {action.fault}" if action.fault else "normal operation"
    message = f"alarm {alarm.id} was {said}"
    store.put(alarm)
    store.put(alarm_event("alarm.verdict", message, alarm, annunciator.time, who))
    return f"{message}; {await trainer.take_verdict(alarm, who)}"
