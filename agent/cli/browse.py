"""`browse`."""

from pathlib import Path
from typing import Annotated

import typer

from offnorm.agent.cli import connection
from offnorm.agent.cli.common import print_table
from offnorm.agent.errors import InputError


@connection.connects
def browse(
    server: connection.Server,
    folder: Annotated[
        str, typer.Option(metavar="PATH", help="Only this folder, such as Plant/Line1.")
    ] = "",
    match: connection.Match = "",
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the certificates are kept.")
    ] = Path("data"),
) -> None:
    """Show a server's tags, with their values, units, types and node ids."""
    (variables,) = connection.explore(server, data_dir, [(folder, match)])
    if not variables:
        raise InputError(f"no tag matches {match!r}" if match else "the server shows no tag here")
    rows: list[list[str]] = []
    shown: tuple[str, ...] = ()
    for each in variables:
        for depth, name in enumerate(each.path[:-1]):
            if each.path[: depth + 1] != shown[: depth + 1]:
                rows.append([f"{'  ' * depth}{name}/", "", "", "", ""])
        shown = each.path[:-1]
        name = "  " * len(shown) + each.path[-1]
        state = each.states.get(int(each.value)) if each.value.lstrip("-").isdigit() else None
        value = f"{each.value} ({state})" if state else each.value
        rows.append([name, value, each.info.unit, each.type, each.node])
    print_table(["name", "value", "unit", "type", "node id"], rows)
