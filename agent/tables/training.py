"""A model from files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from offnorm.agent.errors import InputError
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.history import Choice, History, read_history
from offnorm.agent.tables.names import Names, listed
from offnorm.models.fit import fit
from offnorm.models.model import Model
from offnorm.models.settings import Settings


def train_on_files(
    paths: Sequence[Path], reading: Reading, choice: Choice, settings: Settings
) -> tuple[Model, History]:
    history = read_history(paths, reading, choice)
    try:
        context = Names(history.parts[0].tags).need(settings.context)
    except InputError as error:
        raise InputError(f"--context: {error}") from None
    if settings.steps:
        if "step" not in history.columns:
            raise InputError("--steps needs --step-column")
        met = dict.fromkeys(step for part in history.parts for step in part.controls["step"])
        if unmet := [step for step in settings.steps if step not in met]:
            raise InputError(f"--steps: no step {listed(unmet)}; there are {listed(list(met))}")
    model = fit(
        history.parts,
        replace(settings, context=tuple(context)),
        period=history.period,
        columns=history.columns,
        accepted=history.accepted,
        progress=reading.progress,
    )
    return model, history
