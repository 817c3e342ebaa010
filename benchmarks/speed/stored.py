"""The store: its size, what it writes, and reading a month back from it."""

import os
import socket
from collections.abc import Iterator
from contextlib import closing
from dataclasses import fields
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.speed import made_up
from benchmarks.speed.bench import Bench, Figure
from benchmarks.speed.meters import bytes_written, command_cost, request_seconds
from benchmarks.speed.offline import MILLION, streaming
from benchmarks.speed.plant import Plant, Web, watching
from offnorm.agent.config.load import load_config
from offnorm.agent.pipeline.records import Block, Judgement
from offnorm.agent.store.database import FILE_NAME
from offnorm.agent.store.retention import prune_by_size, used_bytes
from offnorm.agent.store.store import COMMIT_EVERY_S
from offnorm.agent.store.writer import Writer
from offnorm.agent.times import DAY, SECOND, format_duration, format_time, wall_clock
from offnorm.models.rows import Rows
from tests.support.agent import running_agent

MONTH = Plant(units=1, tags=33, period=SECOND)
_MONTH_ROWS = 30 * DAY // SECOND


def fill(config: Path, rows: int, at_once: int, max_bytes: int | None = None) -> None:
    """Gives each unit a past that ends now, through the agent's writer, `at_once` rows a commit."""
    settings = load_config(config)
    with closing(Writer(settings.data_dir / FILE_NAME)) as writer:
        for number, (name, unit) in enumerate(settings.units.items()):
            trained = made_up.model(len(unit.tags), unit.period)
            some = made_up.continuous(at_once, len(unit.tags), unit.period)
            scores, _ = trained.score(some, trained.start())
            judged = Judgement(
                number + 1, *(getattr(scores, f.name) for f in fields(Judgement)[1:])
            )
            layout, values = unit.layout(name), some.values + number * len(unit.tags)
            good = np.zeros(values.shape, np.uint8)
            times = (wall_clock() // unit.period + np.arange(-rows, 0)) * unit.period
            for part in times.reshape(-1, at_once):
                writer.commit([Block(layout, Rows(some.tags, values, part), good, judged)])
                if max_bytes and writer.transact(used_bytes) > max_bytes:
                    writer.transact(partial(prune_by_size, units=[name]))


def begun(bench: Bench, plant: Plant) -> Path:
    """A configuration whose database has its models and no samples."""
    folder = bench.folder()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        config = plant.config(folder, f"opc.tcp://127.0.0.1:{deaf.getsockname()[1]}")
        with running_agent(config) as agent:
            agent.stop()
    return config


def store(bench: Bench) -> Iterator[Figure]:
    """Hours of samples in seconds, committed as the agent commits them."""
    rows, tags = 24_000, 50
    for period in (SECOND // 10, SECOND):
        config = begun(bench, Plant(1, tags, period))
        file, at_once = config.parent / "data" / FILE_NAME, round(COMMIT_EVERY_S * SECOND / period)
        empty, counts = file.stat().st_size, [bytes_written(os.getpid())]
        fill(config, rows, at_once)
        size = file.stat().st_size
        counts.append(bytes_written(os.getpid()))
        fill(config, rows, at_once, max_bytes=size)
        counts.append(bytes_written(os.getpid()))
        on_disk, (growing, full) = (size - empty) / (rows * tags), np.diff(counts) / (rows * tags)
        yield Figure(
            f"Store, scores included: {tags} tags at {format_duration(period)}",
            "12 bytes a value on disk, 40 written",
            f"{on_disk:.1f} on disk; {growing:.0f} written, {full:.0f} once it is full",
            on_disk <= 12 and 0 < max(growing, full) <= 40,
        )


@cache
def month(bench: Bench) -> Path:
    """A folder in which unit u0 has a month of samples."""
    config = begun(bench, MONTH)
    fill(config, _MONTH_ROWS, at_once=7200)
    return config.parent


def export(bench: Bench) -> Iterator[Figure]:
    config = month(bench) / "plant.toml"
    costs = []
    for rows in (MILLION // 4, MILLION):
        since = wall_clock() - 20 * DAY
        span = "--since", format_time(since), "--until", format_time(since + rows * SECOND)
        costs.append(command_cost("export", config, "u0", *span))
    yield streaming("export", *costs)


MONTH_VIEWS = {
    "the index": "/api/units/u0/trend?span=30d",
    "three tags": "/api/units/u0/tags?span=30d&tag=t0&tag=t1&tag=t2",
    "the worst moment": "/api/units/u0/moment?span=30d",
}


def dashboard(bench: Bench) -> Iterator[Figure]:
    folder, web = month(bench), Web()
    with (
        MONTH.server(folder) as url,
        watching(MONTH.config(folder, url, web.table)),
        web.client() as client,
    ):
        times = {view: request_seconds(client, path) for view, path in MONTH_VIEWS.items()}
    yield Figure(
        "Dashboard: a month of 1 s samples",
        "under 300 ms",
        ", ".join(f"{view} {1000 * seconds:.0f} ms" for view, seconds in times.items()),
        max(times.values()) < 0.3,
    )
