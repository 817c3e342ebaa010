"""`init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from offnorm.agent.cli import connection
from offnorm.agent.cli.common import read_config
from offnorm.agent.errors import InputError
from offnorm.agent.times import parse_duration


def _control(meaning: str) -> Any:
    return typer.Option(metavar="TAG", help=f"{meaning}, by its name or the end of its path.")


@connection.connects
def init(
    server: connection.Server,
    folder: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Make a unit of this folder's tags. May be repeated."),
    ] = None,
    match: connection.Match = "",
    period: Annotated[
        str, typer.Option(metavar="DURATION", help="The time between samples.")
    ] = "10s",
    batch_tag: Annotated[str | None, _control("The batch id of a batch unit")] = None,
    step_tag: Annotated[str | None, _control("The step within a batch")] = None,
    mode_tag: Annotated[str | None, _control("The grade or operating mode")] = None,
    running_tag: Annotated[str | None, _control("The tag that is 0 in a stop")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
        "plant.toml"
    ),
    data_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The data folder; by default data, beside the file."),
    ] = None,
) -> None:
    """Write a first configuration from a server's tags."""
    from offnorm.agent.config.unit import MOST_TAGS
    from offnorm.agent.source import template

    if out.exists():
        raise InputError(f"{out} exists, and is left alone; name another with --out")
    if not out.parent.is_dir():
        raise InputError(f"{out.parent} is not a folder")
    parse_duration(period)
    given = {"batch": batch_tag, "step": step_tag, "mode": mode_tag, "running": running_tag}
    wanted = {f"{role}_tag": name for role, name in given.items() if name}
    folders = list(dict.fromkeys(folder or [""]))
    searches = [(each, match) for each in folders] + [("", name) for name in wanted.values()]
    found = connection.explore(server, data_dir or out.parent / "data", searches)
    candidates = dict(zip(wanted, found[len(folders) :], strict=True))

    keys = server.source.model_dump(include=server.source.model_fields_set)
    lines = template.write_head(str(data_dir.absolute()) if data_dir else "data", keys)
    for name, path, variables in zip(template.unit_names(folders), folders, found, strict=False):
        count = sum(each.kind == "number" for each in variables)
        if not 0 < count <= MOST_TAGS:
            raise InputError(
                f"found {count:,} numeric tags in {path or 'the server'}, and a unit takes 1 to "
                f"{MOST_TAGS:,}; see `offnorm browse`, and choose with --folder or --match"
            )
        controls = {key: template.pick(candidates[key], tag, path) for key, tag in wanted.items()}
        lines += template.write_unit(name, period, variables, controls)

    out.write_text("\n".join([*lines, *template.TAIL]) + "\n", encoding="utf-8")
    try:
        config = read_config(out)
    except InputError:
        out.unlink()
        raise
    for name, unit in config.units.items():
        print(f"{out}: unit {name}, {len(unit.tags)} tags every {period}")
    file = shlex.quote(str(out))
    print(
        f"Next: offnorm check {file} --connect\n"
        f"Then: offnorm run {file}, or on an installed box: sudo systemctl start offnorm",
        file=sys.stderr,
    )
