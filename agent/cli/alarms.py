"""`alarms`, `alarm-report` and `journal`: what has happened, read from the database."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offnorm.agent.cli.common import (
    AsJson,
    ConfigFile,
    Since,
    Until,
    open_database,
    print_json,
    print_table,
    read_config,
    read_data_dir,
    require_unit,
)
from offnorm.agent.control import ask
from offnorm.agent.errors import OperationError
from offnorm.agent.times import format_time, parse_time

if TYPE_CHECKING:
    from sqlalchemy import Connection

OnlyUnit = Annotated[str | None, typer.Option("--unit", metavar="NAME", help="Only this unit.")]


def _data_dir(config_file: Path) -> Path:
    """Where no agent has run the whole file is checked, or a wrong one would give "no alarms"."""
    from offnorm.agent.store.database import FILE_NAME

    found = read_data_dir(config_file)
    return found if (found / FILE_NAME).exists() else read_config(config_file).data_dir


def _require_known(unit: str | None, config_file: Path, connection: "Connection") -> None:
    from offnorm.agent.store.blocks import stored_units

    if unit is not None and unit not in (stored := stored_units(connection)):
        require_unit(unit, [*read_config(config_file).units, *stored])


def alarms(
    config_file: ConfigFile,
    unit: OnlyUnit = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List alarms, oldest first."""
    from offnorm.agent.pipeline.status import AlarmView
    from offnorm.agent.store.queries import list_alarms

    data_dir, found = _data_dir(config_file), []
    start, end = (None if text is None else parse_time(text) for text in (since, until))
    if database := open_database(data_dir):
        with database.read() as connection:
            _require_known(unit, config_file, connection)
            found = list_alarms(connection, unit, since=start, until=end)
    by_id = {alarm.id: AlarmView.of(alarm).model_dump(mode="json") for alarm in found}
    with suppress(OperationError):
        # The agent knows a standing alarm's latest peak, and has it even when the disk is full.
        for live in ask(data_dir, {"ask": "status"}, timeout_s=5)["units"]:
            wanted = unit in (None, live["name"]) and start is None and end is None
            if (alarm := live["alarm"]) and (wanted or alarm["id"] in by_id):
                by_id[alarm["id"]] = alarm
    views = [by_id[number] for number in sorted(by_id)]
    if as_json:
        print_json(views)
    elif views:
        keys = ["id", "unit", "raised", "cleared", "state", "verdict", "message"]
        print_table(keys, [[view[key] for key in keys] for view in views])
    else:
        print("no alarms")


def alarm_report(
    config_file: ConfigFile, since: Since = None, until: Until = None, as_json: AsJson = False
) -> None:
    """Report the alarm rate, standing and chattering alarms, and the most blamed tags."""
    from offnorm.agent.pipeline.alarm_report import report
    from offnorm.agent.store.blocks import list_segments
    from offnorm.agent.store.queries import list_alarms
    from offnorm.agent.store.summaries import scored_rows
    from offnorm.agent.times import LATEST

    config, reports = read_config(config_file), []
    end = LATEST if until is None else parse_time(until)
    if database := open_database(config.data_dir):
        for name, unit in config.units.items():
            with database.read() as connection:
                if not (segments := list_segments(connection, name)):
                    continue
                # A rate needs the time watched, which is known only while its samples are kept.
                start = min(segment.start for segment in segments)
                start = start if since is None else max(start, parse_time(since))
                found = list_alarms(connection, name, since=start, until=end)
                watched = sum(
                    scored_rows(connection, each, start, end) * each.layout.period
                    for each in segments
                )
            reports.append(report(name, found, watched, unit.period, min(end, segments[-1].end)))
    if as_json:
        print_json([asdict(each) for each in reports])
        return
    print_table(
        ["unit", "days", "alarms", "a day", "standing", "chattering", "faults", "normal", "blamed"],
        [
            [
                each.unit,
                f"{each.days_watched:.1f}",
                each.alarms,
                None if each.per_day is None else f"{each.per_day:.2f}",
                len(each.standing),
                len(each.chattering),
                each.faults,
                each.normal,
                ", ".join(f"{tag} ({count})" for tag, count in each.most_blamed.items()),
            ]
            for each in reports
        ],
    )


def journal(
    config_file: ConfigFile,
    unit: OnlyUnit = None,
    kind: Annotated[
        str, typer.Option(metavar="KIND", help="Only kinds that begin so, such as health or model.")
    ] = "",
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many of the latest.")] = 200,
    as_json: AsJson = False,
) -> None:
    """List what has happened and who did what: alarms, health, models and actions."""
    from offnorm.agent.pipeline.status import EventView
    from offnorm.agent.store.queries import list_events

    data_dir, found = _data_dir(config_file), []
    if database := open_database(data_dir):
        with database.read() as connection:
            _require_known(unit, config_file, connection)
            found = list_events(connection, unit, kind=kind, newest=last)
    if as_json:
        print_json([EventView.of(event).model_dump(mode="json") for event in found])
        return
    print_table(
        ["recorded", "plant time", "about", "kind", "by", ""],
        [
            [
                format_time(event.recorded - event.recorded % 1_000_000),
                None if event.time is None else format_time(event.time),
                event.unit or event.data.get("source"),
                event.kind,
                event.who,
                event.message,
            ]
            for event in found
        ],
    )
