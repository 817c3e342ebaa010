"""`status`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from offnorm.agent.cli.common import (
    AsJson,
    ConfigFile,
    print_json,
    print_table,
    read_config,
    read_data_dir,
)
from offnorm.agent.control import NotRunning, ask
from offnorm.agent.errors import OperationError
from offnorm.agent.text import printable

if TYPE_CHECKING:
    from offnorm.agent.config.plant import Config


def status(config_file: ConfigFile, as_json: AsJson = False) -> None:
    """Show how each unit stands. With the agent stopped, show how it was left."""
    found = current_status(config_file)
    if as_json:
        print_json(found)
    else:
        _print(found)


def current_status(config_file: Path) -> dict[str, Any]:
    try:
        found: dict[str, Any] = ask(read_data_dir(config_file), {"ask": "status"}, timeout_s=5)
    except OperationError as error:
        why = "the agent is not running" if isinstance(error, NotRunning) else str(error)
        return _as_left(read_config(config_file), why)
    return found


def _as_left(config: "Config", why: str) -> dict[str, Any]:
    from offnorm.agent.store.database import Database
    from offnorm.agent.store.last_status import last_status
    from offnorm.agent.times import wall_clock

    return last_status(config, Database(config.data_dir), why, wall_clock()).model_dump(mode="json")


def _print(found: dict[str, Any]) -> None:
    print_table(
        ["unit", "state", "index", "mode", "batch", "model", "last sample", ""],
        [
            [
                unit["name"],
                unit["state"].replace("_", " ").replace("alarm", "ALARM"),
                None if unit["index"] is None else f"{unit['index']:.2f}",
                unit["mode"],
                unit["batch"],
                f"{unit['model']} (provisional)" if unit["provisional"] else unit["model"],
                unit["time"],
                unit["detail"],
            ]
            for unit in found["units"]
        ],
    )
    notes = [each["message"] for each in found["problems"]]
    for part in found["sources"] + found["units"]:
        messages = [each["message"] for each in part["problems"] if each not in found["problems"]]
        if alarm := part.get("alarm"):
            messages.append(f"alarm {alarm['id']} is {alarm['state'].replace('_', ', ')}")
        if part.get("changes") and part["state"] != "changed":
            messages.append("it has changes too; see `offnorm changes`")
        notes += [f"{part['name']}: {message}" for message in messages]
    if notes:
        print("", *map(printable, notes), sep="\n")
