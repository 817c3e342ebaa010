"""What receivers are told: an event, the state and a heartbeat, as JSON and as one line."""

from collections import Counter
from typing import Any

from offnorm.agent.outputs.output import is_failed_output
from offnorm.agent.pipeline.records import Event
from offnorm.agent.pipeline.status import AgentStatus, EventView, UnitState, UnitStatus
from offnorm.agent.text import printable
from offnorm.agent.times import SECOND, format_time

Json = dict[str, Any]

_HEADS = {
    "alarm.raised": "ALARM ",
    "alarm.worsened": "ALARM ",
    "change.began": "CHANGE ",
    "change.joined": "CHANGE ",
    "health.raised": "HEALTH ",
    "health.cleared": "health problem ",
}


def event_json(box: str, event: Event) -> Json:
    return {"agent": box} | EventView.of(event).model_dump(mode="json")


def event_line(box: str, event: Event) -> str:
    """It says when, because it may have waited through an outage."""
    subject = event.unit or event.data.get("source")
    when = format_time(event.recorded - event.recorded % SECOND)
    return printable(
        f"{subject or box}: {_HEADS.get(event.kind, '')}{event.message}"
        f"{f' (by {event.who})' if event.who else ''} [{box}, {when}, event {event.id}]"
    )


def state_json(box: str, status: AgentStatus) -> Json:
    """Units and sources go by name, so that a receiver can pick one with a fixed path."""
    state = status.model_dump(mode="json")
    for key in ("units", "sources"):
        state[key] = {each["name"]: each for each in state[key]}
    for unit in status.units:
        if unit.index is None and unit.alarm_state == "normal":
            state["units"][unit.name]["alarm_state"] = None  # no alarm, but nobody is looking
    return {"agent": box} | state


def blind_spots(status: AgentStatus) -> list[str]:
    """Why a fault in the plant might go unseen or untold now. Empty if it would not."""
    if not status.running:
        return [problem.message for problem in status.problems]
    dead = {source.name for source in status.sources if not source.delivering}
    return [
        f"{unit.name}: {unit.detail}"
        for unit in status.units
        if unit.source in dead or _blind(unit)
    ] + [problem.message for problem in status.problems if is_failed_output(problem)]


def _blind(unit: UnitStatus) -> bool:
    """A unit that is idle or changing mode is not scored, but misses nothing by that."""
    if unit.index is not None or unit.state is UnitState.IDLE:
        return False
    return unit.state in (UnitState.NO_DATA, UnitState.LEARNING) or bool(unit.problems)


def heartbeat_json(box: str, status: AgentStatus) -> Json:
    reasons = blind_spots(status)
    head = {"kind": "heartbeat", "ok": not reasons, "reasons": reasons}
    return head | state_json(box, status)


def heartbeat_line(box: str, status: AgentStatus) -> str:
    states = Counter(unit.state.replace("_", " ") for unit in status.units)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    reasons = blind_spots(status)
    warning = f"; NOT ALL IS WATCHED: {'; '.join(reasons)}" if reasons else ""
    return printable(f"{box}: heartbeat; units: {counts}{warning}")
