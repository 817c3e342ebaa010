"""`changes`, and what an engineer says of them."""

from typing import Annotated, Any

import typer

from offnorm.agent.cli.common import (
    AsJson,
    By,
    ConfigFile,
    UnitName,
    act,
    print_json,
    print_table,
)
from offnorm.agent.cli.status import current_status

Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="TAG", help="Only this tag's change. Repeatable."),
]


def changes(config_file: ConfigFile, as_json: AsJson = False) -> None:
    """List how the units run differently from what a person last approved."""
    found: list[dict[str, Any]] = [
        {"unit": unit["name"]} | change
        for unit in current_status(config_file)["units"]
        for change in unit["changes"]
    ]
    if as_json:
        print_json(found)
    elif found:
        began = {True: "as an alarm", False: "gradually"}
        print_table(
            ["unit", "since", "began", ""],
            [[c["unit"], c["since"], began[c["was_an_alarm"]], c["message"]] for c in found],
        )
    else:
        print("no changes")


def accept(config_file: ConfigFile, unit: UnitName, by: By = None) -> None:
    """Take a unit's changes as normal from now on."""
    act(config_file, "accept", by, unit=unit)


def change_fault(
    config_file: ConfigFile,
    unit: UnitName,
    fault: Annotated[str, typer.Argument(metavar="NAME", help="The fault's name, in quotes.")],
    tags: Tags = None,
    by: By = None,
) -> None:
    """Call a change a fault. It is an alarm again, until the plant comes back."""
    act(config_file, "change-fault", by, unit=unit, fault=fault, tags=tags or [])


def accept_unwatched(config_file: ConfigFile, unit: UnitName, by: By = None) -> None:
    """Agree that the tags which the model could not learn are not watched."""
    act(config_file, "accept-unwatched", by, unit=unit)
