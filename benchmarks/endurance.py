"""The real agent under link cuts, server restarts and kills, and through 90 days of plant time.

    python -m benchmarks.endurance [--faults N] [--write]

Everything runs on loopback and ends by itself. The exit status is 1 if a check fails.
"""

import argparse
import asyncio
import random
import re
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.studies.pages import rewrite, table
from offnorm.agent.times import DAY, SECOND, parse_time, wall_clock
from offnorm.models.file import dumps
from tests.support import node_peer
from tests.support.agent import RunningAgent, running_agent, unit_table, write_config
from tests.support.mixer import PERIOD, START, TAGS, mixer_model, mixer_rows, write_csv
from tests.support.proxy import proxy
from tests.support.simulator import simulator

Check = tuple[str, str, bool]

TICK = SECOND // 10
LOAD = [f"T{number}" for number in range(20)]
KINDS = {"cut": 4, "stall": 2, "swallow": 2, "restart": 3, "kill": 4}
CAP = 10_000_000


def is_sound(path: Path) -> Check:
    with closing(sqlite3.connect(path)) as database:
        (verdict,) = database.execute("PRAGMA integrity_check").fetchone()
    return "SQLite's integrity check", verdict, verdict == "ok"


def seconds_until_flowing(agent: RunningAgent, since: int) -> float:
    """Until the agent has a sample that was taken after `since`."""
    agent.until(
        lambda: (last := agent.unit("line")["time"]) and parse_time(last) > since,
        longest_pause=0.05,
    )
    return (wall_clock() - since) / SECOND


def flows_in_time(after: str, waits: list[float]) -> Check:
    figures = f"median {np.median(waits):.1f} s, worst {max(waits):.1f} s"
    return f"Data flowing within 5 s of {after}", figures, max(waits) <= 5


async def fault_run(folder: Path, faults: int) -> list[Check]:
    """The server's `tick` counts tenths of a second, and its history covers every outage."""
    chance, waits = random.Random(1), []
    kinds = chance.choices(list(KINDS), list(KINDS.values()), k=faults)
    serve = partial(node_peer.node_peer, folder, "--load", len(LOAD), "--history", 1200)
    with ExitStack() as server, ExitStack() as process:
        port = server.enter_context(serve()).port
        async with proxy(port) as link:
            unit = unit_table("line", ["tick", *LOAD], "100ms", node=node_peer.node)
            config = write_config(folder, link.url, unit)
            agent = await asyncio.to_thread(process.enter_context, running_agent(config))
            await asyncio.to_thread(seconds_until_flowing, agent, wall_clock())
            for number, kind in enumerate(kinds, 1):
                await asyncio.sleep(chance.uniform(0, 0.5))
                breaks = {"restart": server.close, "kill": process.close}
                (breaks.get(kind) or getattr(link, kind))()
                await asyncio.sleep(chance.choice([0.1, 0.5, 1, 2, 6]) * chance.random())
                if kind == "restart":
                    await asyncio.to_thread(server.enter_context, serve(port=port))
                link.restore()
                back = wall_clock()
                if kind == "kill":
                    agent = await asyncio.to_thread(process.enter_context, running_agent(config))
                waits.append(await asyncio.to_thread(seconds_until_flowing, agent, back))
                print(f"{number}/{faults} {kind}: back in {waits[-1]:.1f} s", file=sys.stderr)
            await asyncio.to_thread(agent.stop)
    blocks = agent.blocks("line")
    times = np.concatenate([block.times for block in blocks])
    values = np.concatenate([block.usable.values for block in blocks])
    whole = ~np.isnan(values).any(axis=1)
    lost = (times.max() - times.min()) // TICK + 1 - len(set(times[whole].tolist()))
    doubled = len(times) - len(set(times.tolist()))
    # Tag Tn stays within 2 of n, so another tag's value would show as well as another moment's.
    astray = (np.abs(values[:, 1:] - np.arange(len(LOAD))) > 2).any(axis=1)
    wrong = int((whole & (astray | (values[:, 0] != times // TICK))).sum())
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(kinds).most_common())
    killed = np.array(kinds) == "kill"
    return [
        ("Faults", counts, True),
        ("Samples lost or incomplete", f"{lost} of {len(times):,}", lost == 0),
        ("Samples doubled", str(doubled), doubled == 0),
        ("Samples with a wrong value", str(wrong), wrong == 0),
        flows_in_time("the link's or the server's return", np.array(waits)[~killed].tolist()),
        flows_in_time("starting a killed agent", np.array(waits)[killed].tolist()),
        is_sound(agent.database.path),
    ]


def resident_mib(agent: RunningAgent) -> float:
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def long_run(folder: Path) -> list[Check]:
    """Six tags a minute with a fault every three days, retrained every 15 s."""
    rows = mixer_rows(90 * DAY // PERIOD)
    for number, start in enumerate(range(2000, len(rows), 3 * DAY // PERIOD)):
        rows.values[start : start + 60, number % len(TAGS)] += 8
    (folder / "mixer.model").write_bytes(dumps(mixer_model()))
    unit = unit_table("mixer", TAGS, "1m", model="mixer.model", retrain="15s")
    memory, largest, day = {}, 0, 0
    with simulator(write_csv(folder / "plant.csv", rows), speed=60_000) as server:
        config = write_config(folder, server.url, unit, f"[store]\nmax_size = {CAP}\n")
        with running_agent(config) as agent:
            deadline = time.monotonic() + 1800
            while day < 90 and time.monotonic() < deadline:
                time.sleep(0.5)
                last = agent.unit("mixer")["time"]
                day = (parse_time(last) - START) // DAY if last else 0
                memory[min(day, 90) // 10 * 10] = resident_mib(agent)
                largest = max(largest, agent.database.path.stat().st_size)
            agent.stop()
    settled = [size for decade, size in memory.items() if decade >= 20]
    by_day = ", ".join(f"{size:.0f}" for size in memory.values())
    promoted = len(agent.events("model.promoted"))
    return [
        ("Plant time", f"{day} days, {len(agent.alarms())} alarms, {promoted} models", day >= 90),
        ("Memory every ten days", f"{by_day} MiB", max(settled) < 1.05 * min(settled)),
        (f"Largest database, cap {CAP / 1e6:g} MB", f"{largest / 1e6:.1f} MB", largest <= CAP),
        is_sound(agent.database.path),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--write", action="store_true", help="put the figures in the manual")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        runs = {
            "faults": asyncio.run(fault_run(Path(first), options.faults)),
            "ninety days": long_run(Path(second)),
        }
    tables = {
        name: table(
            ["Check", "Result", ""], [(*row, "met" if met else "missed") for *row, met in run]
        )
        for name, run in runs.items()
    }
    print(*tables.values(), sep="\n\n")
    if options.write:
        rewrite("endurance.md", tables)
    return int(not all(met for run in runs.values() for *_, met in run))


if __name__ == "__main__":
    sys.exit(main())
