"""From a sample's close to its alarm in the database, as another process sees it."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
from sqlalchemy import select

from benchmarks.speed import made_up
from benchmarks.speed.bench import Bench, Figure
from benchmarks.speed.live import USUAL
from benchmarks.speed.plant import Web, watching
from benchmarks.speed.stored import MONTH, MONTH_VIEWS, month
from offnorm.agent.config.load import load_config
from offnorm.agent.store.schema import alarms
from offnorm.agent.times import SECOND, wall_clock
from offnorm.models.rows import Rows
from tests.support.agent import RunningAgent, write_config

_QUIET_S, _BUSY_S = 15, 30
_FAULT_EVERY, _FAULT_ROWS = 37, 8
_SCREENS = 4
_VIEWS = (*MONTH_VIEWS.values(), "/api/status", "/api/alarms", "/api/units/f0/tags?tag=t0")


def latency(bench: Bench) -> Iterator[Figure]:
    """Twenty units that keep faulting, beside one with a month of samples to draw."""
    folder, web = month(bench), Web()
    with USUAL.server(folder, _faults(folder / "faults.csv")) as url:
        units = [USUAL.table(folder, f"f{i}", i * USUAL.tags) for i in range(USUAL.units)]
        config = write_config(folder, url, MONTH.table(folder, "u0", 0), *units, web.table)
        with watching(config) as agent, ThreadPoolExecutor(_SCREENS + 1) as threads:
            yield _figure("From a sample's close to its alarm stored", _delays(agent, _QUIET_S))
            until = time.monotonic() + _BUSY_S
            screens = [threads.submit(_browse, web, until) for _ in range(_SCREENS)]
            training = threads.submit(_retrain, agent, until)
            delays = _delays(agent, _BUSY_S)
            requests = sum(screen.result() for screen in screens)
            work = f"The same, retraining {training.result():.0%} of the time"
            yield _figure(f"{work} and answering {requests} dashboard requests", delays)


def _figure(work: str, delays: list[float]) -> Figure:
    middle, worst = np.percentile(delays, [50, 99])
    measured = f"{worst:.2f} s; median {middle:.2f}; {len(delays)} alarms"
    return Figure(work, "1 s at the 99th percentile", measured, worst <= 1)


def _faults(path: Path) -> Path:
    """Each unit's last tag leaps every few seconds, out of step with the other units."""
    rows, count = 2 * (_QUIET_S + _BUSY_S) * SECOND // USUAL.period, USUAL.units * USUAL.tags
    values = made_up.values(rows, count)
    phase = np.arange(rows)[:, None] + 7 * np.arange(USUAL.units)
    values[:, USUAL.tags - 1 :: USUAL.tags] += 5 * (phase % _FAULT_EVERY < _FAULT_ROWS)
    return made_up.write_csv(path, Rows(tuple(f"T{i}" for i in range(count)), values))


def _delays(agent: RunningAgent, seconds: float) -> list[float]:
    """A sample closes when the source's `wait` for late values is over."""
    wait, since = load_config(agent.config).sources["plc"].wait, wall_clock()
    delays: dict[int, float] = {}
    while wall_clock() < since + seconds * SECOND:
        new = alarms.c.raised > since, alarms.c.id > max(delays, default=0)
        with agent.database.read() as connection:
            for number, raised in connection.execute(select(*alarms.c["id", "raised"]).where(*new)):
                delays[number] = (wall_clock() - raised - wait) / SECOND
        time.sleep(0.02)
    return list(delays.values())


def _browse(web: Web, until: float) -> int:
    """One request after another, with no pause. Gives their number."""
    requests, paths = 0, cycle(_VIEWS)
    with web.client() as client:
        while time.monotonic() < until:
            client.get(next(paths)).raise_for_status()
            requests += 1
    return requests


def _retrain(agent: RunningAgent, until: float) -> float:
    """Asks again as soon as it is done. Gives the share of the time that a training ran."""
    children = Path(f"/proc/{agent.process.pid}/task/{agent.process.pid}/children")
    running = []
    while time.monotonic() < until:
        running.append(bool(children.read_text()))
        if not running[-1]:
            agent.act("retrain", unit="u0")
        time.sleep(0.2)
    return float(np.mean(running))
