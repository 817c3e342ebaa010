"""Detection against its targets, through `offnorm train`, `score` and `evaluate`.

    python benchmarks/detection.py DATA_FOLDER [--only NAME ...] [--write]

docs/detection.md gives the folder's layout. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from studies import pages
from studies.targets import TARGETS, Bench, Result

from offnorm.agent.errors import InputError
from offnorm.models.errors import ModelError

HEADS = ("Data", "Target", "Measured", "")


def measure(name: str, bench: Bench) -> Result:
    try:
        return TARGETS[name](bench)
    except (InputError, ModelError) as error:
        cause = str(error).replace(str(bench.data), "DATA").replace(str(bench.scratch), "")
        return Result(name, "", f"refused: {cause}", False)


def by_fault(bench: Bench) -> str:
    rows = enumerate(zip_longest(*bench.by_fault.values()), 1)
    cells = ([n, *("" if x is None else f"{100 * x:.1f}" for x in rates)] for n, rates in rows)
    return pages.table(["Fault", *bench.by_fault], cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--only", nargs="+", choices=TARGETS, metavar="NAME", help="%(choices)s")
    which.add_argument("--write", action="store_true", help="rewrite docs/detection.md's tables")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated runs")
    cache = Path.home() / ".cache/offnorm-benchmarks"
    parser.add_argument("--cache", type=Path, default=cache, help="keeps the simulated runs")
    given = parser.parse_args()
    if not given.data.is_dir():
        parser.error(f"{given.data} is no folder")
    rows = []
    print(pages.table(HEADS, []))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.data, given.cache, Path(scratch), given.seed)
        for name in given.only or TARGETS:
            *cells, met = measure(name, bench)
            rows.append([*cells, "met" if met else "**missed**"])
            print(pages.line(rows[-1]), flush=True)
    if bench.by_fault:
        print(f"\n{by_fault(bench)}")
    if given.write:
        tables = {"targets": pages.table(HEADS, rows), "faults": by_fault(bench)}
        pages.rewrite("detection.md", tables)
    return int(any(row[-1] != "met" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
