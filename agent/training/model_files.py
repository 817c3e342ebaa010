"""Model files that people supply, and whether a model can serve a unit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offnorm.agent.config.plant import Config
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.learning.details import digest
from offnorm.agent.learning.fitness import why_unfit
from offnorm.agent.learning.state import TrainingState
from offnorm.agent.model_file import read_model_file
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import read_memos
from offnorm.agent.times import describe_duration
from offnorm.models.model import Model


@dataclass(frozen=True)
class SuppliedFile:
    name: str
    content: bytes
    model: Model
    sha256: str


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
