"""Decides the one word and the one sentence for a unit. Whatever is in doubt is not "normal"."""

from collections.abc import Collection, Sequence
from itertools import compress

from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.blame import number
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.status import (
    AlarmView,
    Statistic,
    UnitState,
    UnitStatus,
    change_sentence,
    moment,
    sentence,
)
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.times import to_datetime
from offnorm.models.rows import UNKNOWN
from offnorm.models.scores import Reason

UNSCORED: dict[Reason, tuple[UnitState, str]] = {
    Reason.IDLE: (UnitState.IDLE, "between batches"),
    Reason.NOT_RUNNING: (UnitState.IDLE, "not running"),
    Reason.UNWATCHED_STEP: (UnitState.IDLE, "in a step that is not watched"),
    Reason.POSITION_UNKNOWN: (UnitState.NOT_SCORED, "the start of this batch was not seen"),
    Reason.CONTROL_UNKNOWN: (UnitState.NOT_SCORED, "a control tag has no good value"),
    Reason.TOO_FEW_TAGS: (UnitState.NOT_SCORED, "too few tags have a good value"),
    Reason.LEARNING: (UnitState.LEARNING, "a product or step that the model has not met"),
    Reason.CHANGING_MODE: (UnitState.NOT_SCORED, "a planned change of mode is under way"),
}
_SILENCES = {
    AlarmState.SHELVED: UnitState.SHELVED,
    AlarmState.OUT_OF_SERVICE: UnitState.OUT_OF_SERVICE,
}


def unit_status(
    unit: Unit,
    source: str,
    blind: str | None,
    problems: Sequence[Problem],
    failed: Collection[str] = (),
) -> UnitStatus:
    """`blind` says why no samples are coming, if none are. `failed` tags are bad just now."""
    annunciator, latest, scorer = unit.annunciator, unit.latest, unit.scorer
    state, detail = _watching(unit, blind, problems, failed)
    watched, changes = state in (UnitState.NORMAL, UnitState.DEGRADED), unit.changes
    if changes and state is UnitState.NORMAL:
        state, detail = UnitState.CHANGED, change_sentence(changes)
    elif changes and watched:
        detail = f"{detail}. Also {change_sentence(changes)}"
    alarm = annunciator.alarm
    if silence := _SILENCES.get(annunciator.state):
        state = silence if watched else state
        detail = sentence(alarm) if watched and alarm is not None else detail
    elif alarm is not None and annunciator.standing:
        state = UnitState.ALARM
        detail = sentence(alarm) + ("" if watched else f" (not scored now: {detail})")
    status = UnitStatus(
        name=unit.name,
        source=source,
        kind="batch" if unit.is_batch else "continuous",
        state=state,
        detail=detail,
        time=moment(annunciator.time),
        alarm_state=annunciator.state,
        alarm=None if alarm is None else AlarmView.of(alarm),
        top_tags=alarm.top_tags if alarm is not None and annunciator.standing else [],
        changes=changes,
        silenced_until=moment(annunciator.silenced_until),
        tags_out_of_service={tag: to_datetime(t) for tag, t in unit.out_of_service.items()},
        model=None if scorer is None else scorer.version.id,
        provisional=unit.provisional,
        learning=unit.learning,
        problems=list(problems),
    )
    if scorer is not None:
        status.statistics = dict.fromkeys(
            scorer.model.statistics, Statistic(value=None, limit=None)
        )
    if latest is not None and blind is None:
        labels = {role: column[-1] for role, column in latest.rows.controls.items()}
        known = {role: label for role, label in labels.items() if label not in ("", UNKNOWN)}
        status.batch, status.step = known.get("batch"), known.get("step")
    if watched and scorer is not None and latest is not None and latest.judgement is not None:
        judged = latest.judgement
        status.index, status.mode = number(judged.index[-1]), int(judged.mode[-1])
        if judged.model_id == scorer.version.id:
            pairs = zip(status.statistics, judged.statistics[-1], judged.limits[-1], strict=True)
            status.statistics = {
                name: Statistic(value=number(value), limit=number(limit))
                for name, value, limit in pairs
            }
    return status


def _watching(
    unit: Unit, blind: str | None, problems: Sequence[Problem], failed: Collection[str]
) -> tuple[UnitState, str]:
    latest = unit.latest
    if blind is not None:
        return UnitState.NO_DATA, blind
    if latest is not None and latest.quality[-1].all():
        return UnitState.NO_DATA, "no tag has a good value"
    if unit.scorer is None:
        return UnitState.LEARNING, unit.learning.words if unit.learning else "no model yet"
    if latest is None:
        return UnitState.NO_DATA, "waiting for the first sample"
    if latest.judgement is None:
        return UnitState.NOT_SCORED, problems[0].message if problems else "waiting for a sample"
    if reason := Reason(latest.judgement.reason[-1]):
        if reason is Reason.UNWATCHED_STEP and unit.unscored.steps_never_come:
            return UnitState.NOT_SCORED, "the steps that are watched never come"
        return UNSCORED[reason]
    if problems:
        return UnitState.DEGRADED, problems[0].message
    bad = compress(unit.layout.tags, latest.quality[-1].tolist())
    if missing := list(dict.fromkeys([*bad, *failed])):
        return UnitState.DEGRADED, f"no good value for {name_some(missing)}"
    tags = len(unit.layout.tags)
    context = len(set(unit.scorer.model.settings.context) & set(unit.layout.tags))
    unwatched = len(unit.unwatched)
    rest = [f"{context} as context"] * bool(context) + [
        f"{unwatched} accepted as unwatched"
    ] * bool(unwatched)
    if not rest:
        return UnitState.NORMAL, f"all {tags} tags watched"
    return (
        UnitState.NORMAL,
        f"{tags - context - unwatched} of {tags} tags watched; {', '.join(rest)}",
    )
