"""The running agent: CPU, memory and capacity."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed.bench import Bench, Figure
from benchmarks.speed.meters import command_cost, cpu_share, program, resident_mib
from benchmarks.speed.plant import Plant, watching
from offnorm.agent.times import SECOND, wall_clock
from offnorm.models.rows import Rows
from tests.support.agent import RunningAgent, running_agent

USUAL = Plant(units=20, tags=50, period=SECOND // 10)
_ROUNDS = 3
# The first hundred rows also go through the check that the model fits the feed.
_SETTLE_S = 12
# A value that is not stored by now counts as lost: the agent is not keeping up.
_MOST_BEHIND = 3 * SECOND


def whole_agent(bench: Bench) -> Iterator[Figure]:
    folder, ours, stock, mib = bench.folder(), [], [], 0.0
    with USUAL.server(folder) as url, watching(USUAL.config(folder, url)) as agent:
        time.sleep(_SETTLE_S)
        for _ in range(_ROUNDS):
            ours.append(1e6 * cpu_share(agent.process.pid, 10) / USUAL.values_a_second)
            stock += program("stock_client", url, USUAL.units * USUAL.tags, 100, 4)
            mib = max(mib, resident_mib(agent.process.pid))
        lost = _lost(agent, USUAL)
    ratio = median(stock) / median(ours)
    yield Figure(
        "Whole agent: 1,000 tags in 20 units at 100 ms",
        "4 times less CPU a value than stock asyncua that only collects",
        f"{median(ours):.2f} µs against {median(stock):.1f}: {ratio:.1f} times, {lost} lost",
        ratio >= 4 and not lost,
    )
    yield Figure("Its memory, outputs off", "130 MiB", f"{mib:.0f} MiB", mib <= 130)


def capacity(bench: Bench) -> Iterator[Figure]:
    folder, plant = bench.folder(), Plant(units=100, tags=50, period=SECOND // 10)
    with plant.server(folder) as url, watching(plant.config(folder, url)) as agent:
        pid = agent.process.pid
        for thread in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {min(os.sched_getaffinity(0))})
        share, mib = cpu_share(pid, 20), resident_mib(pid)
        lost = _lost(agent, plant)
    yield Figure(
        "Capacity: 5,000 tags in 100 units at 100 ms",
        "50,000 values a second on one core, none lost",
        f"{share:.0%} of one core, {mib:.0f} MiB, {lost} lost",
        not lost,
    )


def _lost(agent: RunningAgent, plant: Plant) -> int:
    """The server changes every tag in every period, so a value that is held was lost too."""
    lost, due = 0, wall_clock() - _MOST_BEHIND
    for unit in agent.status()["units"]:
        rows = Rows.join([block.rows for block in agent.blocks(unit["name"])])
        assert rows.times is not None
        periods = (max(rows.times[-1], due) - rows.times[0]) // plant.period
        new = np.abs(np.diff(rows.values, axis=0)) > 0
        lost += int(periods * plant.tags - np.count_nonzero(new))
    return lost


def idle(bench: Bench) -> Iterator[Figure]:
    folder, plant = bench.folder(), Plant(units=1, tags=50, period=SECOND)
    with plant.server(folder) as url, watching(plant.config(folder, url)) as agent:
        time.sleep(2)
        share = cpu_share(agent.process.pid, 20)
    yield Figure("Idle: 50 tags at 1 s", "under 0.5% of a core", f"{share:.2%}", share < 0.005)


def start(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()
    times = {"`offnorm --help`": (command_cost("--help", runs=5).wall, 0.3)}
    with USUAL.server(folder) as url:
        config = USUAL.config(folder, url)
        for which in ("first", "later"):
            began = time.monotonic()
            with running_agent(config) as agent:
                times[f"Service ready, {which} start: 20 units"] = time.monotonic() - began, 2
                times["`offnorm status`"] = command_cost("status", config, runs=5).wall, 0.7
                agent.stop()
    times["`offnorm status`, agent stopped"] = command_cost("status", config, runs=5).wall, 0.7
    for work, (seconds, target) in times.items():
        yield Figure(work, f"{target} s", f"{seconds:.2f} s", seconds <= target)
