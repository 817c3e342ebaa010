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
    settings = _by_column(settings, Names(history.parts[0].tags))
    if settings.steps:
        if "step" not in history.columns:
            raise InputError("--steps needs --step-column")
        met = dict.fromkeys(step for part in history.parts for step in part.controls["step"])
        if unmet := [step for step in settings.steps if step not in met]:
            raise InputError(f"--steps: no step {listed(unmet)}; there are {listed(list(met))}")
    model = fit(
        history.parts,
        settings,
        period=history.period,
        columns=history.columns,
        accepted=history.accepted,
        progress=reading.progress,
    )
    return model, history


def _by_column(settings: Settings, names: Names) -> Settings:
    """With each tag that the settings name spelled as the file spells it."""

    def column(option: str, tag: str) -> str:
        try:
            return names.need([tag])[0]
        except InputError as error:
            raise InputError(f"{option}: {error}") from None

    return replace(
        settings,
        context=tuple(column("--context", tag) for tag in settings.context),
        kinds=tuple({column("--kind", tag): kind for tag, kind in settings.kinds}.items()),
        codes=tuple({column("--missing", tag): codes for tag, codes in settings.codes}.items()),
    )
