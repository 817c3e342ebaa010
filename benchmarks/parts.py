"""What each tuned part earns: the real plants and a few benchmarks, with one part off at a time.

    python benchmarks/parts.py DATA_FOLDER [--write]

To be quick, each real plant keeps its first model. So the figures compare with each other, and
not with those of real_plants.py.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from studies import pages, plants, targets
from studies.plants import Summary

from offnorm.models import tuning

NEVER = 10**9
PARTS: dict[str, dict[str, float]] = {
    "Nothing": {},
    "Margin beyond a recurring peak": {"MARGIN": 1, "NOISE_MARGIN": 1, "FEW_BATCHES": 0},
    "Forward run": {"MOST_WIDENING": 1},
    "Short history": {"SHORT_HISTORY_ROWS": 0, "SHORT_CONTRAST_ROWS": 0},
    "Drift": {"DRIFT_SD": 0, "RESIDUAL_DRIFT_SD": 0, "SLOPE_DRIFT": 0, "CAMPAIGN_MARGIN": 0},
    "Wander": {"MOST_WANDER": 1},
    "Scaling by recent size": {"VOLATILITY_POWER": 0},
    "Curved relations": {"MIXTURE_COMPONENTS": 1},
    "Straightening of residuals": {"ROWS_FOR_CURVATURE": NEVER},
    "Last digit": {"LEAST_DIGITS": 0},
    "Bursts that recur": {"RECURRENCES": NEVER},
}
HEADS = (
    *("Switched off", "False alarms a week, median", "Worst", "In alarm, mean", "Worst"),
    *("Made-up caught", "Real caught", "Short runs in alarm"),
)
OTHERS = {"SKAB": targets.skab, "Ricker, 500 rows": targets.ricker_500, "Nylon": targets.nylon}


def without(data: Path, part: str) -> tuple[list[str], list[str]]:
    folder, watch = data / "plants", partial(plants.backtest, options=("--retrain", "never"))
    with patch.dict(vars(tuning), PARTS[part]), tempfile.TemporaryDirectory() as scratch:
        outcomes = [plants.measure(plants.load(folder, n), watch) for n in plants.names_in(folder)]
        bench = targets.Bench(data, Path(scratch), Path(scratch), seed=1)
        others = [target(bench).measured.split(";")[0] for target in OTHERS.values()]
    return [part, *Summary.of(outcomes).cells()], [part, *others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--write", action="store_true", help="rewrite docs/real-plants.md's tables")
    given = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        real, others = zip(*pool.map(partial(without, given.data), PARTS), strict=True)
    tables = {
        "parts": pages.table(HEADS, real),
        "parts elsewhere": pages.table((HEADS[0], *OTHERS), others),
    }
    print(*tables.values(), sep="\n\n")
    if given.write:
        pages.rewrite("real-plants.md", tables)


if __name__ == "__main__":
    main()
