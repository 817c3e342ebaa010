"""Real plants through `offnorm backtest`, beside PCA on a moving window.

    python benchmarks/real_plants.py DATA_FOLDER [--write]

docs/real-plants.md gives the protocol and the data. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from studies import moving_pca, pages, plants
from studies.plants import Outcome, Summary

FIGURES = (
    "False alarms a week, median",
    "False alarms a week, worst",
    "Normal time in alarm, mean",
    "Normal time in alarm, worst",
    "Made-up faults caught",
    "Real faults caught",
    "Short runs in alarm",
)
TARGETS = Summary(0.25, 3, 0.03, 0.10, 0.65, 0.90, 0.10)


def both(folder: Path, name: str) -> tuple[Outcome, Outcome]:
    plant = plants.load(folder, name)
    return plants.measure(plant, plants.backtest), plants.measure(plant, moving_pca.watch)


def met(found: Summary) -> list[bool]:
    return [
        mine >= target if name.endswith("caught") else mine <= target
        for name, mine, target in zip(FIGURES, found, TARGETS, strict=True)
    ]


def by_plant(outcomes: tuple[Outcome, ...]) -> str:
    def caught(faults: list[bool]) -> str:
        return f"{sum(faults)} of {len(faults)}" if faults else ""

    heads = ("Plant", "False alarms a week", "In alarm", "Real faults", "Made-up faults")
    rows = (
        (name, f"{weekly:.2f}" * is_long, f"{100 * share:.1f} %", caught(real), caught(made_up))
        for name, is_long, weekly, share, real, made_up in outcomes
    )
    return pages.table(heads, rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--write", action="store_true", help="rewrite docs/real-plants.md's tables")
    given = parser.parse_args()
    if not (names := plants.names_in(folder := given.data / "plants")):
        parser.error(f"{folder} has no sets.csv")
    with ProcessPoolExecutor() as pool:
        ours, peer = zip(*pool.map(partial(both, folder), names), strict=True)
    found = Summary.of(ours)
    verdicts = ["met" if each else "**missed**" for each in met(found)]
    columns = FIGURES, found.cells(), Summary.of(peer).cells(), TARGETS.cells(), verdicts
    heads = ("", "offnorm", "PCA on a moving window", "Target", "")
    tables = {"summary": pages.table(heads, zip(*columns, strict=True)), "plants": by_plant(ours)}
    print(*tables.values(), sep="\n\n")
    if given.write:
        pages.rewrite("real-plants.md", tables)
    return int(not all(met(found)))


if __name__ == "__main__":
    sys.exit(main())
