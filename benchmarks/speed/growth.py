"""Every other command and endpoint, on a small input and on large ones."""

import time
from collections.abc import Iterator, Mapping

from benchmarks.speed import made_up
from benchmarks.speed.bench import Bench
from benchmarks.speed.meters import command_cost, cpu_share, request_seconds, resident_mib
from benchmarks.speed.plant import Plant, Web
from benchmarks.speed.stored import begun, fill
from benchmarks.studies import pages
from offnorm.agent.times import SECOND
from offnorm.models.rows import Rows
from tests.support.agent import running_agent

_ROWS = 2000
_PLANTS = {
    "1 unit, 5 tags": Plant(1, 5, SECOND),
    "1 unit, 2,000 tags": Plant(1, 2000, SECOND),
    "200 units, 5 tags each": Plant(200, 5, SECOND),
}
_COMMANDS = (
    "check CONFIG",
    "check CONFIG --connect",
    "browse URL --security none",
    "init URL --security none --folder Plant/Line --out NEW",
    "status CONFIG",
    "alarms CONFIG",
    "alarm-report CONFIG",
    "journal CONFIG",
    "models list CONFIG",
    "models export CONFIG u0 --out NEW",
    "export CONFIG u0",
    "test-alarm CONFIG u0",
    "out-of-service CONFIG u0 --tag t0 --for 1h",
    "reload CONFIG",
    "backup CONFIG NEW",
)
_PATHS = (
    "/healthz",
    "/metrics",
    "/api/status",
    "/api/alarms",
    "/api/events",
    "/api/units/u0",
    "/api/units/u0/models",
    "/api/units/u0/models/1/file",
    "/api/units/u0/trend",
    "/api/units/u0/tags?tag=t0",
    "/api/units/u0/moment",
)

Column = Iterator[tuple[str, str]]


def files(bench: Bench) -> str:
    inputs = {
        f"{_ROWS:,} rows, 5 tags": made_up.continuous(_ROWS, 5),
        f"{_ROWS:,} rows, 2,000 tags": made_up.continuous(_ROWS, 2000),
        "10 batches": made_up.batches(10, 10),
        "1,000 batches": made_up.batches(1000, 10),
    }
    return _side_by_side({name: _on_a_file(bench, rows) for name, rows in inputs.items()})


def plants(bench: Bench) -> str:
    return _side_by_side({name: _on_a_plant(bench, plant) for name, plant in _PLANTS.items()})


def _side_by_side(columns: Mapping[str, Column]) -> str:
    cells = [dict(column) for column in columns.values()]
    return pages.table(["", *columns], ([row, *(each[row] for each in cells)] for row in cells[0]))


def _on_a_file(bench: Bench, rows: Rows) -> Column:
    folder = bench.folder()
    file, model = made_up.write_csv(folder / "rows.csv", rows), folder / "model"
    for command, *arguments in (
        ("train", file, "--out", model, *made_up.options(rows)),
        ("score", model, file),
        ("evaluate", model, file, "--fault-row", 300),
        ("report", model, file, "--out", folder / "report.html"),
    ):
        cost = command_cost(command, *arguments)
        yield f"`{command}`", f"{cost.cpu:.1f} s, {cost.mib:.0f} MiB"


def _on_a_plant(bench: Bench, plant: Plant) -> Column:
    folder, web = begun(bench, plant).parent, Web()
    fill(folder / "plant.toml", _ROWS, at_once=_ROWS)
    with plant.server(folder) as url:
        config, began = plant.config(folder, url, web.table), time.monotonic()
        with running_agent(config) as agent, web.client() as client:
            yield "Service ready", f"{time.monotonic() - began:.2f} s"
            time.sleep(7)
            pid = agent.process.pid
            yield "Running", f"{cpu_share(pid, 5):.1%} of a core, {resident_mib(pid):.0f} MiB"
            for path in _PATHS:
                yield f"`{path}`", f"{1000 * request_seconds(client, path):.0f} ms"
            for command in _COMMANDS:
                given = {"CONFIG": config, "URL": url, "NEW": bench.folder() / "new"}
                cost = command_cost(*(given.get(word, word) for word in command.split()))
                yield f"`{command}`", f"{cost.wall:.2f} s"
