"""Puts in force the models that come from outside the gate: stored, supplied, or chosen by hand.

All that can fail or take time comes first, and gives a `Prepared`. What then changes the unit is
done wholly or not at all, and is one commit.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.learning import spans
from offnorm.agent.learning.details import Course, Details
from offnorm.agent.learning.fitness import why_unfit
from offnorm.agent.learning.job import Purpose
from offnorm.agent.learning.life import Move
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.versions import details_of
from offnorm.agent.pipeline.records import Origin, Standing, Version
from offnorm.agent.times import EARLIEST
from offnorm.models.errors import ModelError
from offnorm.models.file import dumps, loads
from offnorm.models.model import Model


@dataclass(frozen=True)
class Prepared:
    """adjusted: the model and its file with the configuration's alarm settings, if they differ."""

    model: Model
    content: bytes
    adjusted: tuple[Model, bytes] | None


def prepare(
    model: Model, content: bytes, config: UnitConfig, overridden: Mapping[str, Any]
) -> Prepared:
    """`overridden` are the model's own settings, which return if the configuration drops a key."""
    adjusted = model.with_alarm(**{**overridden, **config.alarm_settings})
    if adjusted.settings == model.settings:
        return Prepared(model, content, None)
    return Prepared(model, content, (adjusted, dumps(adjusted)))


def prepare_file(
    content: bytes, config: UnitConfig, overridden: Mapping[str, Any], *, every_tag: bool = False
) -> Prepared | str:
    """Or else why the file cannot serve the unit as that is now."""
    try:
        model = loads(content)
    except ModelError as error:
        return str(error)
    unfit = why_unfit(model, config, every_tag=every_tag)
    return unfit or prepare(model, content, config, overridden)


def prepare_stored(
    version: Version, content: bytes, config: UnitConfig, *, approving: bool = False
) -> Prepared | str:
    """With `approving`, the ranges that it has learned become the approved ones."""
    overridden = details_of(version).course.overridden
    found = prepare_file(content, config, overridden)
    if not approving or isinstance(found, str):
        return found
    model = found.model.as_approved()
    return found if model is found.model else prepare(model, dumps(model), config, overridden)


def offer_waiting(policy: Policy, prepared: Prepared | str) -> None:
    """After a start or a pause, let the candidate that passed the gate take over."""
    if isinstance(prepared, str):
        policy.versions.withdraw(prepared)
    elif policy.config.promote == "manual" or policy.state.paused_by:
        return
    elif prepared.adjusted is None:
        policy.offer(prepared.model)
    else:
        policy.versions.withdraw("the alarm settings changed while it waited")


def adopt(policy: Policy, prepared: Prepared, origin: Origin, who: str, file: str, now: int) -> str:
    """A person's own model counts as approved."""
    active, model = policy.versions.active, prepared.model
    before = Course() if active is None else details_of(active).course
    learned = spans.merge(mode.span for mode in model.modes if mode.span)
    came_after = policy.unit.annunciator.time or EARLIEST
    details = Details(course=before.of_the_samples().but(learned=learned, came_after=came_after))
    details = details.describing(model, prepared.content)
    version = policy.versions.add(model, prepared.content, origin, details, who, now)
    policy.cancel(
        lambda order: order.purpose in (Purpose.RELEARN, Purpose.RETIRE_MODE),
        f"is cancelled: version {version.id} was {origin}",
        who,
    )
    why = f"{origin} from {file or 'a file'}"
    return put_in_force(policy, version, prepared, Move.TAKE_OVER, why, who, now)


def put_in_force(
    policy: Policy,
    version: Version,
    prepared: Prepared,
    move: Move,
    why: str,
    who: str | None,
    now: int,
) -> str:
    """With the configuration's alarm settings, which make a version of their own if they differ."""
    versions, message = policy.versions, ""
    if version.standing is Standing.ACTIVE:
        versions.resume(version, prepared.model)
        policy.reconsider()
    else:
        policy.state.creep = None
        message = versions.put_in_force(version, prepared.model, move, why, who)
    if prepared.adjusted is not None:
        (model, content), details = prepared.adjusted, details_of(versions.kept[version.id])
        own = asdict(prepared.model.settings) | details.course.overridden
        overridden = {key: own[key] for key in policy.config.alarm_settings}
        details = details.but(course=details.course.but(overridden=overridden))
        details = details.describing(model, content)
        copy = versions.add(model, content, Origin.SETTINGS, details, version.approved_by, now)
        why = f"version {version.id} with the configuration's alarm settings"
        versions.put_in_force(copy, model, Move.TAKE_OVER, why)
    return message
