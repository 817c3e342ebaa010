"""Runs a scenario against the real agent, at full speed and in a scratch folder."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic

import numpy as np
import tomli_w

from offnorm.agent.cli.rig.process import Child, child
from offnorm.agent.cli.rig.rewire import Rewired, rewire
from offnorm.agent.cli.rig.scenario_file import load_scenario, scenario_player
from offnorm.agent.cli.rig.verdict import Evidence, Verdict, judge
from offnorm.agent.config.load import load_config
from offnorm.agent.control import ask
from offnorm.agent.errors import InputError, OperationError, near_miss
from offnorm.agent.store.blocks import list_segments, read_blocks
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import list_alarms, list_events
from offnorm.agent.times import parse_time
from offnorm.sim.player import Player

_MESSAGE_ROWS = 5  # the agent reports health once a message, so this is how exact its delay is
_STALLED_SECONDS = 120


async def run_trial(config_file: Path, path: Path, folder: Path) -> tuple[Verdict, Evidence]:
    scenario = load_scenario(path)
    opened = scenario.open_feed()
    rewired = rewire(config_file, scenario.units, opened[0], folder)
    for tag in (tag for event in scenario.events for tag in event.blame):
        if tag not in rewired.columns:
            raise InputError(f"{path}: no unit has a tag {tag!r}{near_miss(tag, rewired.columns)}")
    player, events = scenario_player(path, scenario, opened, rewired.columns)
    for note in rewired.notes:
        print(note, file=sys.stderr)

    async with player.serving(0) as url:
        if any(event.expected in ("health", "anything") for event in scenario.events):
            subscriptions = player.server.subscriptions
            subscriptions.window = min(subscriptions.window, _MESSAGE_ROWS)
        copy = folder / "plant.toml"
        copy.write_text(tomli_w.dumps(rewired.document(url)), encoding="utf-8")
        config = load_config(copy)
        period = max(player.feed.period, *(unit.period for unit in config.units.values()))
        async with child(folder / "agent.log", "run", copy) as agent:
            await _play_through(player, agent, config.data_dir, period)
    if player.feed.ending:
        print(player.feed.ending, file=sys.stderr)
    evidence = _gather(Database(config.data_dir), rewired, player, period)
    return judge(scenario, events, evidence), evidence


async def _play_through(player: Player, agent: Child, data_dir: Path, period: int) -> None:
    """Until the agent has taken the last sample."""
    reached, moved = player.archive.now, monotonic()
    while not (player.finished.is_set() and await _sampled_to(data_dir, player.end - period)):
        agent.check_running()
        if player.archive.now > reached and not player.finished.is_set():
            reached, moved = player.archive.now, monotonic()
            _show_progress(f"{(reached - player.start) / (player.end - player.start):.0%}")
        if monotonic() - moved > _STALLED_SECONDS:
            raise OperationError("the agent has stopped taking samples; --keep DIR keeps its log")
        await asyncio.sleep(0.1)
    _show_progress("")


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"{text:4}", end="\r", file=sys.stderr, flush=True)


async def _sampled_to(data_dir: Path, time: float) -> bool:
    with suppress(OperationError):
        units = (await asyncio.to_thread(ask, data_dir, {"ask": "status"}))["units"]
        return all(unit["time"] and parse_time(unit["time"]) >= time for unit in units)
    return False


def _gather(database: Database, rewired: Rewired, player: Player, period: int) -> Evidence:
    with database.read() as connection:
        alarms = sorted(list_alarms(connection), key=lambda alarm: alarm.raised)
        health = list_events(connection, kind="health.raised")
        worsened = list_events(connection, kind="alarm.worsened")
        segments = {unit: list_segments(connection, unit) for unit in rewired.units}
    scored = {
        unit: [
            time
            for segment in segments[unit]
            for block in read_blocks(database, segment)
            if block.judgement is not None
            for time in block.times[~np.isnan(block.judgement.index)].tolist()
        ]
        for unit in rewired.units
    }
    end = int(player.end)
    alarms = [alarm for alarm in alarms if alarm.raised < end]
    return Evidence(player.start, end, period, alarms, health, scored, rewired.columns, worsened)
