"""Whether a model can serve a unit."""

import numpy as np

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.times import format_duration
from offnorm.models.errors import ModelError
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, Rows


def why_unfit(model: Model, unit: UnitConfig, *, every_tag: bool = False) -> str | None:
    """Why the model cannot serve the unit. One that is at work already may lose a few tags."""
    if model.period not in (None, unit.period):
        return (
            f"it was trained at a period of {format_duration(model.period or 0)},"
            f" and the unit's is {format_duration(unit.period)}"
        )
    if model.batch != (unit.batch_tag is not None):
        if model.batch:
            return "it was trained on batches, and the unit has no batch_tag"
        return "it was not trained on batches, and the unit has a batch_tag"
    lacking = [tag for tag in model.tags if tag not in unit.tags]
    watched = [model.tags[j] for j in model.watched]
    if lacking and (every_tag or 2 * len(set(lacking) & set(watched)) > len(watched)):
        return f"it needs {name_some(lacking)}, which the unit's tags lack"
    controls = {role: np.array([IDLE], object) for role in unit.controls}
    try:
        model.score(Rows(model.tags, np.zeros((1, len(model.tags))), None, controls), model.start())
    except ModelError as error:
        return str(error)
    return None
