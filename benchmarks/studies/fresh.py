"""New runs of our own simulators, named and shaped like the public sets."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from offnorm.agent.times import format_time, parse_time
from offnorm.models.rows import Floats
from offnorm.sim.penicillin.plant import Fermenter
from offnorm.sim.penicillin.tags import NAMES
from offnorm.sim.plant import Setup
from offnorm.sim.tennessee.plant import TennesseeEastman
from offnorm.sim.tennessee.simulation import TAGS, Simulation
from studies.product import offnorm, write_lines

LONG_RUNS, LONG_ROWS = 8, 2400


def simulated(cache: Path, make: Callable[[Path, int], None], seed: int) -> Path:
    """The folder that `make` fills. It is kept, because simulating takes minutes."""
    folder = cache / f"{make.__name__}-{seed}"
    if not folder.exists():
        print(f"simulating {folder}", file=sys.stderr)
        draft = folder.with_suffix(".part")
        draft.mkdir(parents=True, exist_ok=True)
        make(draft, 1000 * seed)
        draft.rename(folder)
    return folder


def tennessee(folder: Path, seed: int) -> None:
    simulation = Simulation(range(seed, seed + 23))
    before = simulation.rows(TennesseeEastman.normal_rows)
    for fault in range(1, 22):
        simulation.start_fault(fault, fault)
    after = simulation.rows(TennesseeEastman.run_rows - TennesseeEastman.normal_rows)
    runs = np.concatenate([before, after], axis=1)
    _write(folder / "normal-500.csv", runs[0, :500], "2026-01-01")
    _write(folder / "normal-960.csv", runs[22], "2026-01-15")
    for fault in range(1, 22):
        _write(folder / f"fault-{fault:02}.csv", runs[fault], "2026-02-01")


def long_normal(folder: Path, seed: int) -> None:
    runs = Simulation(range(seed + 100, seed + 100 + LONG_RUNS)).rows(LONG_ROWS)
    for number, run in enumerate(runs, 1):
        _write(folder / f"long-{number}.csv", run, "2026-03-01")


def penicillin(folder: Path, seed: int) -> None:
    def export(name: str, batches: int, offset: int, *more: object) -> None:
        words = ("--out", folder / f"{name}.csv", "--batches", batches, "--seed", seed + offset)
        offnorm("sim", "export", "penicillin", *words, *more)

    export("train", 36, 0)
    export("normal", 50, 7)
    for fault in range(1, 7):
        export(f"fault-{fault}", 10, fault, "--fault", fault)


def dosed_penicillin(folder: Path, seed: int) -> None:
    """Uneven batches with every tag that the simulator serves, the dosing flows among them."""
    for name, batches, offset in (("train", 20, 10), ("normal", 120, 11)):
        rows = Fermenter(Setup(seed + offset, uneven=True)).benchmark(batches, None)
        lines = (
            [row.labels["batch"], row.labels["step"], *(f"{x:.7g}" for x in row.values)]
            for row in rows
            if row.labels["batch"]
        )
        write_lines(folder / f"{name}.csv", [["batch", "step", *NAMES], *lines])


def _write(path: Path, values: Floats, day: str) -> None:
    start = parse_time(day)
    rows = (
        [format_time(start + at * TennesseeEastman.period), *(f"{x:.5g}" for x in row)]
        for at, row in enumerate(values[:, : len(TAGS)].tolist())
    )
    write_lines(path, [["time", *(tag.name for tag in TAGS)], *rows])
