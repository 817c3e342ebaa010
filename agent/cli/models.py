"""`models`: a unit's versions, and which of them is in force."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offnorm.agent.cli.common import (
    AsJson,
    By,
    ConfigFile,
    UnitName,
    act,
    open_database,
    print_json,
    print_table,
    read_config,
    require_unit,
)
from offnorm.agent.errors import InputError
from offnorm.agent.text import printable
from offnorm.agent.times import format_time

if TYPE_CHECKING:
    from offnorm.agent.pipeline.records import Version
    from offnorm.agent.store.database import Database

app = typer.Typer(
    name="models", help="List, compare and choose a unit's models.", no_args_is_help=True
)

_HEADS = ["version", "unit", "made", "origin", "standing", "approved by", "rows", "creep", ""]
Number = Annotated[int, typer.Argument(metavar="VERSION", help="As `models list` shows it.")]


def _or(default: str) -> Any:
    return typer.Argument(metavar="[VERSION]", help=f"Default: {default}.", show_default=False)


@app.command("list")
def list_(
    config_file: ConfigFile,
    unit: Annotated[str | None, typer.Argument(metavar="[UNIT]", help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the versions, oldest first, and say how training stands."""
    from offnorm.agent.learning.state import TrainingState
    from offnorm.agent.store.queries import list_versions, read_memos

    config = read_config(config_file)
    if unit is not None:
        require_unit(unit, config.units)
    names, versions, memos = [unit] if unit else list(config.units), [], {}
    if database := open_database(config.data_dir):
        with database.read() as connection:
            versions = [each for name in names for each in list_versions(connection, name)]
            memos = read_memos(connection)
    if as_json:
        print_json([vars(each) | {"created": format_time(each.created)} for each in versions])
        return
    if versions:
        print_table(_HEADS, map(_line, versions))
    else:
        print("no models yet")
    for name in names:
        state = TrainingState.of(name, memos)
        news = [f"last: {state.last}"] if state.last else []
        news += [f"to do: {order.words}" for order in state.orders]
        if state.paused_by:
            news.append(f"automatic promotion was paused by {state.paused_by}")
        for line in news:
            print(printable(f"{name}: {line}"))


def _line(version: "Version") -> list[object]:
    details = version.details
    return [
        version.id,
        version.unit,
        format_time(version.created - version.created % 1_000_000),
        version.origin,
        version.standing + (" (pruned)" if details["pruned"] else ""),
        version.approved_by or ("provisional" if details["provisional"] else None),
        details["rows"],
        _figure(details["creep"], ".2f"),
        version.note,
    ]


def _figure(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _find(config_file: Path, unit: str, *numbers: int | None) -> tuple["Database", list["Version"]]:
    """None is the version in force."""
    from offnorm.agent.store.queries import list_versions

    config = read_config(config_file)
    require_unit(unit, config.units)
    if (database := open_database(config.data_dir)) is None:
        raise InputError(f"no models yet: the agent has not run on {config.data_dir}")
    with database.read() as connection:
        versions: dict[int | None, Version] = {v.id: v for v in list_versions(connection, unit)}
    if active := [each for each in versions.values() if each.standing == "active"]:
        versions[None] = active[0]
    for number in numbers:
        if number not in versions:
            what = "model in force" if number is None else f"version {number}"
            raise InputError(f"{unit} has no {what}; see `offnorm models list`")
    return database, [versions[number] for number in numbers]


@app.command()
def compare(
    config_file: ConfigFile,
    unit: UnitName,
    version: Number,
    other: Annotated[int | None, _or("the one in force")] = None,
) -> None:
    """Show two versions side by side: what each learned, catches, and was found by the gate."""
    _, pair = _find(config_file, unit, other, version)
    pair = list({each.id: each for each in pair}.values())
    facts = [_facts(each) for each in pair]
    keys = dict.fromkeys(key for each in facts for key in each)
    heads = ["version", *(str(each.id) for each in pair)]
    print_table(heads, [[key, *(each.get(key) for each in facts)] for key in keys])
    for each in pair:
        for check in each.details["checks"]:
            verdict = "passed" if check["passed"] else "FAILED"
            print(printable(f"{each.id}: {check['name']} {verdict}: {check['message']}"))
        for note in each.details["notes"]:
            print(printable(f"{each.id}: {note}"))


def _facts(version: "Version") -> dict[str, object]:
    details = version.details
    times = {f"learned {w}": details[key] for w, key in (("from", "start"), ("to", "end"))}
    modes = [str(m["id"]) + (f" ({m['label']})" if m["label"] else "") for m in details["modes"]]
    settings = details["settings"]
    return {
        "origin": version.origin,
        "standing": version.standing,
        "approved by": version.approved_by,
        **{key: None if time is None else format_time(time) for key, time in times.items()},
        "rows": details["rows"],
        "batches": details["batches"] or None,
        "modes": ", ".join(modes),
        "monitors": ", ".join(details["monitors"]),
        **{key: settings[key] for key in ("false_rate", "on_delay", "off_delay", "deadband")},
        "held-out false rate": f"{details['false_rate']:.2%}",
        "anchor": details["anchor"],
        "creep": _figure(details["creep"], ".2f"),
        **{
            f"smallest bias caught: {tag}": _figure(bias, ".3g") or "none"
            for tag, bias in details["sensitivity"].items()
        },
        **{f"left out: {why}": rows for why, rows in details["left_out"].items()},
    }


@app.command()
def promote(config_file: ConfigFile, unit: UnitName, version: Number, by: By = None) -> None:
    """Put a version in force at once, whatever the gate said. This approves it."""
    act(config_file, "promote", by, unit=unit, version=version)


@app.command()
def rollback(
    config_file: ConfigFile,
    unit: UnitName,
    version: Annotated[int | None, _or("the one that was in force before")] = None,
    by: By = None,
) -> None:
    """Go back to an earlier version, and pause automatic promotion."""
    act(config_file, "rollback", by, unit=unit, version=version)


@app.command()
def resume(config_file: ConfigFile, unit: UnitName, by: By = None) -> None:
    """Resume automatic promotion after a rollback."""
    act(config_file, "resume", by, unit=unit)


@app.command()
def approve(
    config_file: ConfigFile,
    unit: UnitName,
    version: Annotated[int | None, _or("the one in force")] = None,
    by: By = None,
) -> None:
    """Confirm that the model in force learned normal operation. Creep is then counted from it."""
    act(config_file, "approve", by, unit=unit, version=version)


@app.command("import")
def import_(
    config_file: ConfigFile,
    unit: UnitName,
    file: Annotated[Path, typer.Argument(metavar="MODEL", help="From `train` or `models export`.")],
    by: By = None,
) -> None:
    """Put a model file in force at once. It counts as approved."""
    from offnorm.agent.model_file import read_model
    from offnorm.models.file import dumps

    content = base64.b64encode(dumps(read_model(file))).decode()
    act(config_file, "import", by, unit=unit, content=content, file=file.name)


@app.command()
def export(
    config_file: ConfigFile,
    unit: UnitName,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    version: Annotated[int | None, _or("the one in force")] = None,
) -> None:
    """Write a version to a file, for `score` or for another box."""
    from offnorm.agent.model_file import check_writable, write_model
    from offnorm.agent.store.queries import model_file
    from offnorm.models.file import loads

    check_writable(out)
    database, (found,) = _find(config_file, unit, version)
    with database.read() as connection:
        content = model_file(connection, found.id)
    if content is None:
        raise InputError(f"the file of version {found.id} has been pruned; choose a later one")
    # Whoever uses a model file vouches for it, so changes are counted from what it has learned.
    write_model(out, loads(content).as_approved())
    print(f"version {found.id} written to {out}")
