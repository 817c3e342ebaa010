"""The variables of the agent's own OPC UA server, and what each holds in a given state."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from offnorm.agent.outputs.messages import blind_spots
from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.status import AgentStatus, UnitState, UnitStatus

# Written out, because displays are built on these numbers. 0, which many show for a variable that
# they cannot read, must not mean normal.
STATE_CODES = {
    UnitState.NO_DATA: 0,
    UnitState.NORMAL: 1,
    UnitState.ALARM: 2,
    UnitState.DEGRADED: 3,
    UnitState.IDLE: 4,
    UnitState.LEARNING: 5,
    UnitState.NOT_SCORED: 6,
    UnitState.SHELVED: 7,
    UnitState.OUT_OF_SERVICE: 8,
    UnitState.CHANGED: 9,
}
_WHY_NOT_SCORED = {
    UnitState.NO_DATA: "BadNoCommunication",
    UnitState.LEARNING: "BadWaitingForInitialData",
    UnitState.IDLE: "BadOutOfService",
}


class Variable(NamedTuple):
    """path: the names below the offnorm folder. With a `value` of None, the status is `bad`."""

    path: tuple[str, ...]
    type: Literal["Boolean", "Double", "Int32", "String", "String[]"]
    description: str
    value: object
    time: datetime | None = None
    bad: str = "BadNoData"


def variables(status: AgentStatus, beat: int) -> Iterator[Variable]:
    problems = [problem.message for problem in status.problems]
    problems += [f"{s.name}: {problem.message}" for s in status.sources for problem in s.problems]
    yield Variable(("heartbeat",), "Int32", "Counts up while the agent works", beat)
    watching = not blind_spots(status)
    yield Variable(("ok",), "Boolean", "No unit is blind, and every output delivers", watching)
    yield Variable(("problems",), "String[]", "Of the agent and its sources", problems)
    for unit in status.units:
        yield from _of_unit(unit)


def _of_unit(unit: UnitStatus) -> Iterator[Variable]:
    here, alarm = ("units", unit.name), unit.state is UnitState.ALARM
    bad = _WHY_NOT_SCORED.get(unit.state, "BadNoData")
    scored = unit.index is not None
    # "No alarm" is a judgement too. An alarm that stands is a fact, scored or not.
    known = scored or alarm
    waiting = unit.alarm_state is not AlarmState.NORMAL
    top_tag = next(iter(unit.top_tags), "")
    changes = [each.message for each in unit.changes] if scored or unit.changes else None
    facts = [
        Variable(("state",), "String", "One word for the unit", unit.state.value),
        Variable(("state_code",), "Int32", "1 is normal, 2 is alarm", STATE_CODES[unit.state]),
        Variable(("detail",), "String", "The state, in a sentence", unit.detail),
        Variable(("alarm",), "Boolean", "An alarm stands, unshelved", alarm if known else None),
        Variable(
            ("alarm_state",),
            "String",
            "As in ISA-18.2, such as unacknowledged",
            unit.alarm_state.value if known or waiting else None,
        ),
        Variable(("top_tag",), "String", "The tag most to blame", top_tag if known else None),
        Variable(("top_tags",), "String[]", "The tags to blame", unit.top_tags if known else None),
        Variable(("changes",), "String[]", "How it runs differently", changes),
        Variable(("model",), "Int32", "The version of the model in force", unit.model),
    ]
    if unit.kind == "batch":
        facts.append(Variable(("batch",), "String", "The running batch", unit.batch))
    scores = [
        Variable(("index",), "Double", "Above 1 is outside normal", unit.index),
        Variable(("mode",), "Int32", "The operating mode, as the model numbers it", unit.mode),
    ]
    for name, statistic in unit.statistics.items():
        scores += [
            Variable(("statistics", name), "Double", "A monitor's statistic", statistic.value),
            Variable(("limits", name), "Double", "The statistic's limit", statistic.limit),
        ]
    yield from (each._replace(path=here + each.path, bad=bad) for each in facts)
    time = unit.time if scored else None
    yield from (each._replace(path=here + each.path, bad=bad, time=time) for each in scores)
