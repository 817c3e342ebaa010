"""A scenario file: what happens when, and what the agent is expected to make of it."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from offnorm.agent.cli.rig.file_feed import file_feed
from offnorm.agent.config.fields import Duration, LocalPath, Table
from offnorm.agent.config.load import load_table
from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.times import (
    describe_duration,
    format_time,
    from_datetime,
    parse_duration,
    wall_clock,
)
from offnorm.sim.errors import SimError
from offnorm.sim.events import INSTRUMENT_FAULTS, LINK_FAULTS, SIZED, Event, Kind
from offnorm.sim.feeds import Feed, PlantFeed
from offnorm.sim.player import Player
from offnorm.sim.settings import Setup
from offnorm.sim.table import create_plant

Expectation = Literal["alarm", "health", "quiet", "anything"]
_PLANT_KEYS = ("mode", "uneven", "severity", "rho")
_FILE_KEYS = ("batch_column", "period", "format")


def _moment(value: object) -> int | datetime:
    if isinstance(value, datetime):
        return value
    try:
        return 0 if re.fullmatch(r"0(ms|s|m|h|d)?", str(value)) else parse_duration(str(value))
    except InputError as error:
        raise ValueError(f"{error}; a time is written without quotes") from None


class ScenarioEvent(Table):
    at: Annotated[int | datetime, BeforeValidator(_moment)]
    kind: Kind
    duration: Duration | None = None
    number: int | None = None
    tag: str | None = None
    size: float | None = None
    expect: Expectation | None = None
    within: Duration | None = None
    blame: tuple[str, ...] = ()
    recovery: Duration | None = None

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        needed = {
            "number": self.kind in ("fault", "mode"),
            "tag": self.kind in INSTRUMENT_FAULTS,
            "size": self.kind in SIZED,
        }
        if self.kind in ("mode", *LINK_FAULTS):
            needed["duration"] = self.kind != "mode"
        for key, need in needed.items():
            if need != (getattr(self, key) is not None):
                raise ValueError(f"kind {self.kind!r} {'needs a' if need else 'takes no'} {key}")
        if self.blame and self.expected != "alarm":
            raise ValueError('blame needs expect = "alarm"')
        if self.within and self.expected not in ("alarm", "health"):
            raise ValueError('within needs expect = "alarm" or "health"')
        return self

    @property
    def expected(self) -> Expectation:
        if self.kind in ("freeze", "bad", *LINK_FAULTS):
            return self.expect or "health"
        return self.expect or ("quiet" if self.kind == "mode" else "alarm")

    def event(self, start: int, columns: Mapping[str, str]) -> Event:
        at = from_datetime(self.at) - start if isinstance(self.at, datetime) else self.at
        tag = columns.get(self.tag or "", self.tag or "")
        return Event(self.kind, at, self.duration, self.number or 0, tag, self.size or 0.0)


class Scenario(Table):
    """docs/replay.md describes each key."""

    plant: str | None = None
    file: LocalPath | None = None
    duration: Duration | None = None
    units: tuple[str, ...] = ()
    false_alarms: int = Field(0, ge=0)
    seed: int = Field(0, ge=0)
    mode: int | None = None
    uneven: bool = False
    severity: float = Field(Setup.severity, ge=0, le=10)
    rho: float = Field(Setup.rho, ge=0, le=1)
    batch_column: str | None = None
    period: Duration | None = None
    format: Dialect = Dialect()
    events: tuple[ScenarioEvent, ...] = ()

    @model_validator(mode="after")
    def _has_one_feed(self) -> Self:
        if (self.plant is None) == (self.file is None):
            raise ValueError("name either a plant or a file")
        if self.plant is not None and self.duration is None:
            raise ValueError('a plant runs for ever, so give a duration, such as "48h"')
        if self.plant is not None and any(isinstance(e.at, datetime) for e in self.events):
            raise ValueError('a plant starts now, so write `at` as a duration, such as "8h"')
        for key in _FILE_KEYS if self.plant else _PLANT_KEYS:
            if key in self.model_fields_set:
                raise ValueError(f"{key} does not apply to a {'plant' if self.plant else 'file'}")
        return self

    def open_feed(self) -> tuple[Feed, int]:
        """What the scenario plays, and for how long."""
        if self.file is not None:
            feed = file_feed(self.file, self.format, self.batch_column, self.period)
            return feed, min(self.duration or feed.length, feed.length)
        assert self.plant is not None and self.duration is not None
        setup = Setup(self.seed, self.mode, self.uneven, self.severity, self.rho)
        return PlantFeed(self.plant, create_plant(self.plant, setup), wall_clock()), self.duration


def load_scenario(path: Path) -> Scenario:
    return load_table(path, Scenario)


def scenario_player(
    path: Path,
    scenario: Scenario,
    opened: tuple[Feed, int],
    columns: Mapping[str, str],
    speed: float = math.inf,
) -> tuple[Player, list[Event]]:
    """`columns` gives the feed's name for each tag that the configuration calls otherwise."""
    feed, length = opened
    assert feed.due is not None
    events = [each.event(feed.due, columns) for each in scenario.events]
    for event in events:
        if not 0 <= event.at < length:
            raise InputError(
                f"{path}: {event} is outside the scenario, which starts at "
                f"{format_time(feed.due)} and lasts {describe_duration(length)}"
            )
    try:
        player = Player(feed, speed, hold=True, events=events, duration=length, seed=scenario.seed)
    except SimError as error:
        raise InputError(f"{path}: {error}") from None
    return player, events
