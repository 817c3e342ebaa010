"""What operators do to alarms and tags, against the running agent."""

from typing import Annotated

import typer

from offnorm.agent.cli.common import By, ConfigFile, UnitName, act
from offnorm.agent.errors import InputError

AlarmId = Annotated[
    int | None, typer.Option("--alarm", metavar="ID", help="Which alarm. Default: the latest.")
]
For = Annotated[
    str, typer.Option("--for", metavar="DURATION", help="For how long, such as 30m or 8h.")
]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the journal.")]
Tag = Annotated[str | None, typer.Option(metavar="NAME", help="One tag. Default: the whole unit.")]


def ack(config_file: ConfigFile, unit: UnitName, alarm: AlarmId = None, by: By = None) -> None:
    """Acknowledge a unit's alarm."""
    act(config_file, "acknowledge", by, unit=unit, alarm=alarm)


def shelve(
    config_file: ConfigFile, unit: UnitName, duration: For, reason: Reason = "", by: By = None
) -> None:
    """Silence a unit's alarm for a time. It is still announced if it worsens."""
    act(config_file, "shelve", by, unit=unit, duration=duration, reason=reason)


def unshelve(config_file: ConfigFile, unit: UnitName, by: By = None) -> None:
    """End the shelving early."""
    act(config_file, "unshelve", by, unit=unit)


def comment(
    config_file: ConfigFile,
    unit: UnitName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The note, in quotes.")],
    alarm: AlarmId = None,
    by: By = None,
) -> None:
    """Add a note to an alarm."""
    act(config_file, "comment", by, unit=unit, text=text, alarm=alarm)


def verdict(
    config_file: ConfigFile,
    unit: UnitName,
    fault: Annotated[
        str | None, typer.Option(metavar="NAME", help="It was a real fault, with this name.")
    ] = None,
    normal: Annotated[
        bool, typer.Option("--normal", help="It was normal operation: learn it.")
    ] = False,
    alarm: AlarmId = None,
    by: By = None,
) -> None:
    """Say what an alarm was: a real fault, or normal operation."""
    if normal == (fault is not None):
        raise InputError("give either --fault NAME or --normal")
    said = "normal" if normal else "fault"
    act(config_file, "verdict", by, unit=unit, verdict=said, fault=fault, alarm=alarm)


def out_of_service(
    config_file: ConfigFile,
    unit: UnitName,
    duration: For,
    tag: Tag = None,
    reason: Reason = "",
    by: By = None,
) -> None:
    """Leave a tag, or a whole unit's alarm, out during maintenance."""
    act(config_file, "out-of-service", by, unit=unit, tag=tag, duration=duration, reason=reason)


def in_service(config_file: ConfigFile, unit: UnitName, tag: Tag = None, by: By = None) -> None:
    """Put a tag or a unit back in service early."""
    act(config_file, "in-service", by, unit=unit, tag=tag)


def test_alarm(config_file: ConfigFile, unit: UnitName, by: By = None) -> None:
    """Send a test alarm through every output."""
    act(config_file, "test-alarm", by, unit=unit)
