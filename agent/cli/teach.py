"""Telling the running agent what is normal and what is not."""

from datetime import datetime
from typing import Annotated

import typer

from offnorm.agent.cli.common import By, ConfigFile, Since, UnitName, Until, act
from offnorm.agent.errors import InputError
from offnorm.agent.times import parse_time

SinceOrNow = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="A plant time such as 2026-03-01T06:00Z. Default: now."),
]


def _time(text: str | None) -> str | None:
    """In the form that an action takes, which is stricter than what people may type."""
    if text is None:
        return None
    parse_time(text)
    return datetime.fromisoformat(text).isoformat()


def retrain(config_file: ConfigFile, unit: UnitName, by: By = None) -> None:
    """Train a candidate now. It goes through the gate like any other."""
    act(config_file, "retrain", by, unit=unit)


def mark(
    config_file: ConfigFile,
    unit: UnitName,
    normal: Annotated[bool, typer.Option("--normal", help="Learn it as normal.")] = False,
    bad: Annotated[bool, typer.Option("--bad", help="Never learn it, and unlearn it.")] = False,
    fault: Annotated[
        str | None, typer.Option(metavar="NAME", help="As --bad, and later models must catch it.")
    ] = None,
    since: Since = None,
    until: Until = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="A batch, not a period.")] = None,
    by: By = None,
) -> None:
    """Say that a period or a batch was normal, bad, or a fault."""
    kinds = {"normal": normal, "bad": bad, "fault": fault is not None}
    if sum(kinds.values()) != 1:
        raise InputError("give one of --normal, --bad and --fault NAME")
    if (batch is None) == (since is None):
        raise InputError("give either --since TIME or --batch ID")
    when = {"since": _time(since), "until": _time(until), "batch": batch}
    kind = max(kinds, key=kinds.__getitem__)
    act(config_file, "mark", by, unit=unit, kind=kind, fault=fault, **when)


def retire_mode(
    config_file: ConfigFile,
    unit: UnitName,
    mode: Annotated[int, typer.Argument(metavar="MODE", help="Its number, as in the scores.")],
    by: By = None,
) -> None:
    """Forget a mode, so that running in it is no longer normal."""
    act(config_file, "retire-mode", by, unit=unit, mode=mode)


def relearn(
    config_file: ConfigFile, unit: UnitName, since: SinceOrNow = None, by: By = None
) -> None:
    """Learn afresh from a time on. The old model serves until the new one is ready."""
    act(config_file, "relearn", by, unit=unit, since=_time(since))


def rebaseline(
    config_file: ConfigFile,
    unit: UnitName,
    tag: Annotated[str, typer.Argument(metavar="TAG", help="The tag's name.")],
    since: SinceOrNow = None,
    by: By = None,
) -> None:
    """Take a tag's new level as normal, after its transmitter was replaced or calibrated."""
    act(config_file, "rebaseline", by, unit=unit, tag=tag, since=_time(since))


def cancel(
    config_file: ConfigFile,
    unit: UnitName,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="Only the re-baselining of this tag.")
    ] = None,
    by: By = None,
) -> None:
    """Take back a relearn, rebaseline or retrain that is still waiting."""
    act(config_file, "cancel", by, unit=unit, tag=tag)
