"""What the commands that work on a configuration share."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offnorm.agent.control import ask
from offnorm.agent.errors import InputError, OperationError, near_miss
from offnorm.agent.text import printable

if TYPE_CHECKING:
    from offnorm.agent.config.plant import Config
    from offnorm.agent.store.database import Database

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The plant.toml file.")]
UnitName = Annotated[str, typer.Argument(metavar="UNIT", help="The unit's name in that file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
By = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Your name, for the journal, beside your account."),
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="From this plant time, such as 2026-03-01T06:00Z."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to this plant time.")]


def read_config(path: Path) -> "Config":
    from offnorm.agent.config.load import load_config

    return load_config(path)


def read_data_dir(path: Path) -> Path:
    from offnorm.agent.config.load import load_data_dir

    return load_data_dir(path)


def require_unit(name: str, known: Iterable[str]) -> None:
    if name not in (names := list(dict.fromkeys(known))):
        raise InputError(f"no unit named {name!r}{near_miss(name, names)}")


def open_database(data_dir: Path) -> "Database | None":
    """Up to date, if the agent is running. None if it has never run."""
    from offnorm.agent.store.database import Database

    with suppress(OperationError):
        if not ask(data_dir, {"ask": "flush"}, timeout_s=5):
            print(
                "the agent cannot write to its database, so the latest is missing", file=sys.stderr
            )
    database = Database(data_dir)
    return database if database.is_ready() else None


def act(config_file: Path, name: str, by: str | None, **action: Any) -> None:
    """Have the running agent carry out one of `agent.actions`, and print what it did."""
    request = {"ask": name, "action": action, "by": by or os.environ.get("SUDO_USER")}
    print(printable(ask(read_data_dir(config_file), request)))


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that survive a pipe. The last is as long as it needs to be."""
    lines = [
        [printable("-" if cell is None else str(cell)) for cell in row] for row in (heads, *rows)
    ]
    widths = [max(len(cell) for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
