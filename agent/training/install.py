"""Puts in force the models that come from outside the gate: stored, supplied, or chosen by hand.

All that can fail or take time comes first, and gives a `Prepared`. What then changes the unit has
no `await` in it, so it is done wholly or not at all, and is one commit.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.pipeline.records import Standing, Version
from offnorm.agent.training import spans
from offnorm.agent.training.details import Course, Details
from offnorm.agent.training.job import Purpose
from offnorm.agent.training.model_files import why_unfit
from offnorm.agent.training.unit_training import UnitTraining
from offnorm.agent.training.versions import details_of
from offnorm.models.errors import ModelError
from offnorm.models.file import dumps, loads
from offnorm.models.model import Model


@dataclass(frozen=True)
class Prepared:
    """adjusted: the model and its file with the configuration's alarm settings, if they differ."""

    model: Model
    content: bytes
    adjusted: tuple[Model, bytes] | None


async def prepare(
    model: Model, content: bytes, config: UnitConfig, overridden: Mapping[str, Any]
) -> Prepared:
    """`overridden` are the model's own settings, which return if the configuration drops a key."""
    adjusted = model.with_alarm(**{**overridden, **config.alarm_settings})
    if adjusted.settings == model.settings:
        return Prepared(model, content, None)
    return Prepared(model, content, (adjusted, await asyncio.to_thread(dumps, adjusted)))


async def prepare_stored(version: Version, content: bytes, config: UnitConfig) -> Prepared | str:
    """Or else why the version cannot serve the unit as that is now."""
    try:
        model = await asyncio.to_thread(loads, content)
    except ModelError as error:
        return str(error)
    overridden = details_of(version).course.overridden
    return why_unfit(model, config) or await prepare(model, content, config, overridden)


def offer_waiting(training: UnitTraining, prepared: Prepared | str) -> None:
    """After a start or a pause, let the candidate that passed the gate take over."""
    if isinstance(prepared, str):
        training.versions.withdraw(prepared)
    elif training.config.promote == "manual" or training.state.paused_by:
        return
    elif prepared.adjusted is None:
        training.offer(prepared.model)
    else:
        training.versions.withdraw("the alarm settings changed while it waited")


def adopt(training: UnitTraining, prepared: Prepared, origin: str, who: str, file: str) -> str:
    """A person's own model counts as approved."""
    active, model = training.versions.active, prepared.model
    before = Course() if active is None else details_of(active).course
    learned = spans.merge(mode.span for mode in model.modes if mode.span)
    details = Details(course=before.of_the_samples().but(learned=learned))
    details = details.describing(model, prepared.content)
    version = training.versions.add(model, prepared.content, origin, details, who)
    training.cancel(
        lambda order: order.purpose in (Purpose.RELEARN, Purpose.RETIRE_MODE),
        f"is cancelled: version {version.id} was {origin}",
        who,
    )
    return put_in_force(training, version, prepared, f"{origin} from {file or 'a file'}", who)


def put_in_force(
    training: UnitTraining,
    version: Version,
    prepared: Prepared,
    why: str,
    who: str | None = None,
    back: bool = False,
) -> str:
    """With the configuration's alarm settings, which make a version of their own if they differ."""
    versions, message = training.versions, ""
    if version.standing is Standing.ACTIVE:
        versions.resume(version, prepared.model)
        training.reconsider()
    else:
        training.state.creep = None
        message = versions.put_in_force(version, prepared.model, why, who, back)
    if prepared.adjusted is not None:
        (model, content), details = prepared.adjusted, details_of(versions.kept[version.id])
        own = asdict(prepared.model.settings) | details.course.overridden
        overridden = {key: own[key] for key in training.config.alarm_settings}
        details = details.but(course=details.course.but(overridden=overridden))
        details = details.describing(model, content)
        copy = versions.add(model, content, "settings", details, version.approved_by)
        why = f"version {version.id} with the configuration's alarm settings"
        versions.put_in_force(copy, model, why, back=True)
    return message
