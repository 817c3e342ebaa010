"""The options that every command has which reads users' files."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offnorm.agent.cli.common import read_config, require_unit
from offnorm.agent.cli.output import Progress
from offnorm.agent.cli.shared_options import with_options
from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import DateOrder, Decimal, Dialect

if TYPE_CHECKING:
    from offnorm.agent.tables.feed import Reading
    from offnorm.models.rows import Control

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="From `offnorm train`.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV, xlsx or Parquet.")]
Resample = Annotated[
    bool, typer.Option("--resample", help="Sample a faster file at the model's period.")
]


def option(metavar: str, text: str, **bounds: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **bounds)


Events = Annotated[
    Path | None, option("FILE", "The known faults, with the columns start, end and name.")
]


def dialect_options(
    time_column: Annotated[str | None, option("COLUMN", "The time, if several hold one.")] = None,
    timezone: Annotated[
        str | None,
        option("ZONE", "The zone of times that name none, such as Europe/Berlin. Default: UTC."),
    ] = None,
    date_order: Annotated[
        DateOrder | None, option("dmy|mdy|ymd", "How to read a date such as 03/04/2026.")
    ] = None,
    decimal: Annotated[
        Decimal | None, option("point|comma", "The decimal mark, if the file leaves it open.")
    ] = None,
    encoding: Annotated[
        str, option("NAME", "The file's encoding, such as cp1252. Default: utf-8.")
    ] = Dialect.encoding,
    sheet: Annotated[str | None, option("NAME", "The sheet, if several hold a table.")] = None,
) -> Dialect:
    return Dialect(time_column, timezone, date_order, decimal, encoding, sheet)


def _reading(
    dialect: Dialect,
    batch_column: Annotated[str | None, option("COLUMN", "The batch id; empty is idle.")] = None,
    idle_batch: Annotated[
        str | None, option("ID", "A batch id that is idle too. Default: 0, if between batches.")
    ] = None,
    step_column: Annotated[str | None, option("COLUMN", "The step of the batch.")] = None,
    mode_column: Annotated[str | None, option("COLUMN", "The mode, grade or recipe.")] = None,
    running_column: Annotated[str | None, option("COLUMN", "Not 0 while the unit runs.")] = None,
    config: Annotated[
        Path | None, option("CONFIG", "Take the tags and settings of a unit in this plant.toml.")
    ] = None,
    unit: Annotated[str | None, option("UNIT", "Which unit, if --config has several.")] = None,
) -> "Reading":
    from offnorm.agent.tables.feed import Reading

    named: dict[Control, str | None] = {
        "batch": batch_column,
        "step": step_column,
        "mode": mode_column,
        "running": running_column,
    }
    controls = {role: column for role, column in named.items() if column is not None}
    if config is None:
        if unit is not None:
            raise InputError("--unit needs --config")
        return Reading(dialect, controls, idle=idle_batch)
    plant = read_config(config)
    if unit is None and len(plant.units) != 1:
        raise InputError(f"{config} has units {', '.join(plant.units)}; choose one with --unit")
    unit = unit or next(iter(plant.units))
    require_unit(unit, plant.units)
    return Reading(dialect, controls, plant.units[unit], idle=idle_batch, plant=plant)


def reads_files(command: Callable[..., Callable[[], None] | None]) -> Callable[..., None]:
    """Gives a command these options in place of its `reading` argument.

    What the command returns prints its result, once the progress line has gone.
    """

    @functools.wraps(command)
    def run(reading: "Reading", **given: Any) -> None:
        progress = Progress()
        try:
            reading = replace(reading, note=progress.note, progress=progress.show)
            report = command(reading=reading, **given)
        finally:
            progress.clear()
        if report:
            report()

    return with_options(dialect_options, "dialect", with_options(_reading, "reading", run))
