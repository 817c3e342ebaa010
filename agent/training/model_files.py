"""Model files that people supply, and whether a model can serve a unit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from offnorm.agent.config.plant import Config
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.model_file import read_model_file
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import read_memos
from offnorm.agent.times import describe_duration, format_duration
from offnorm.agent.training.details import digest
from offnorm.agent.training.state import TrainingState
from offnorm.models.errors import ModelError
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, Rows


@dataclass(frozen=True)
class SuppliedFile:
    name: str
    content: bytes
    model: Model
    sha256: str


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


def read_supplied(config: Config, memos: Mapping[str, Any]) -> dict[str, SuppliedFile]:
    """Each unit's model file. One that was imported and has since vanished is passed over."""
    found: dict[str, SuppliedFile] = {}
    files: dict[Path, SuppliedFile] = {}
    for name, unit in config.units.items():
        if (path := unit.model) is None:
            continue
        imported_name, imported_digest = TrainingState.of(name, memos).supplied or (None, None)
        try:
            if imported_name == path.name and not path.exists():
                continue
            if path not in files:
                model, content = read_model_file(path)
                files[path] = SuppliedFile(path.name, content, model, digest(content))
        except (InputError, OSError) as error:
            raise InputError(f"units.{name}.model: {error}") from None
        found[name] = file = files[path]
        if why := why_unfit(file.model, unit, every_tag=file.sha256 != imported_digest):
            raise InputError(
                f"units.{name}.model: {path} cannot serve the unit: {why};"
                " train another, or remove `model` and let the unit learn"
            )
    return found


def check_models(config: Config) -> dict[str, str]:
    """Raise if a supplied model cannot serve its unit. Returns a few words on each unit's model."""
    memos, database = {}, Database(config.data_dir)
    # Whoever checks a file may have no right to the data folder.
    with suppress(OperationError, OSError, InputError):
        if database.is_ready():
            with database.read() as connection:
                memos = read_memos(connection)
    files = read_supplied(config, memos)
    return {name: _words(unit, files.get(name)) for name, unit in config.units.items()}


def _words(unit: UnitConfig, file: SuppliedFile | None) -> str:
    if file is not None:
        unwatched = [tag for tag in unit.tags if tag not in file.model.tags]
        without = f", without {name_some(unwatched)}" if unwatched else ""
        return f"{file.name}: {' and '.join(file.model.monitors)}{without}"
    if unit.model is not None:
        return f"{unit.model.name} is gone; the stored copy serves"
    if unit.batch_tag is not None:
        return f"learns from {unit.to_collect} batches"
    lasting = describe_duration(unit.to_collect * unit.period)
    return f"learns from {unit.to_collect:,} samples ({lasting})"
