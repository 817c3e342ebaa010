"""The experiments of the MDNGNPE paper: its numerical process, and its Tables 2 and 3."""

from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np

from offnorm.models.gaussian import principal_axes, rank_for, with_lags
from offnorm.models.monitors import mdngnpe, pca
from offnorm.models.monitors.protocol import VARIANCE_FLOOR
from offnorm.models.rows import Floats
from offnorm.sim import numerical
from studies import pages
from studies.product import offnorm
from studies.runs import (
    RATE,
    Chart,
    Ratios,
    Study,
    product_ratios,
    rates,
    read_tags,
    with_training_limits,
)

NORMAL_ROWS = 150
IN_A_ROW = 4  # offnorm's on-delay; the paper does not say what counts as the first alarm
OURS, DEFAULT = "`--monitor mdngnpe`", "Default monitors"

# Published, as (SPE, T²): the sample of the first alarm, then faults 1 to 6 in per cent.
PAPER_FIRST_ALARM = {"MPCA": (251, 223), "MGNPE": (241, 232), "MDNGNPE": (215, 205)}
Published = dict[str, tuple[tuple[float, ...], tuple[float, ...]]]
PAPER_DETECTED: Published = {
    "MPCA": ((100, 50.4, 100, 28.4, 38.4, 57.6), (50, 64.4, 65.2, 52.8, 35.6, 42.4)),
    "MGNPE": ((100, 58, 49.2, 47.2, 53, 57.2), (100, 54, 100, 50.8, 76, 73.6)),
    "MDNGNPE": ((100, 73.33, 85.94, 38.15, 61.32, 73.9), (100, 79.52, 100, 82.73, 83.05, 84.34)),
}
PAPER_FALSE: Published = {
    "MPCA": ((2, 0, 14, 1.33, 1.33, 11.33), (14, 10, 14, 14, 14, 3.33)),
    "MGNPE": ((9.33, 9.33, 9.33, 9.33, 8, 9.33), (1.33, 0.67, 1.33, 0.67, 8.67, 12)),
    "MDNGNPE": ((2.67, 4.67, 2, 2, 4.67, 4.67), (2.67, 2, 2, 2, 5.33, 5.33)),
}

Method = Callable[[Path], Ratios]


def _methods(training: Path, length: int, scratch: Path) -> dict[str, Method]:
    """The paper's three as printed, and the product's two, trained on one file of batches."""

    def batches(path: Path) -> Floats:
        values = read_tags(path)
        return values.reshape(-1, length, values.shape[1])

    normal = batches(training)
    centre, spread = normal.mean(axis=0), normal.std(axis=0, ddof=1)
    spread = np.maximum(spread, 0.05 * spread.mean(axis=0))  # some tags start at a fixed value

    def unfold(runs: Floats, lags: int) -> Floats:
        z = (runs - centre) / spread
        return np.vstack([with_lags(np.vstack([*[b[:1]] * lags, b]), lags) for b in z])

    covariance = np.cov(unfold(normal, 0), rowvar=False)
    rank = min(rank_for(principal_axes(covariance)[0]), len(covariance) - 1)

    def printed(statistics: Callable[[Floats], Floats], lags: int) -> Method:
        ratios = with_training_limits(statistics, unfold(normal, lags))

        def run(path: Path) -> Ratios:
            t2, spe = ratios(unfold(batches(path), lags)).T.reshape(2, -1, length)
            return {"SPE": spe, "T²": t2}

        return run

    def embedding(lags: int, depth: int) -> Method:
        h = unfold(normal, lags)
        room = np.full(h.shape[1], VARIANCE_FLOOR)
        return printed(mdngnpe.learn(h, lags, rank, depth, room).statistics, lags)

    def product(name: str, columns: dict[str, str], *options: object) -> Method:
        model = scratch / f"{training.stem}-{name}.model"
        offnorm("train", training, "--batch-column", "batch", "--out", model, *options)
        return lambda path: product_ratios(model, path, len(batches(path)), columns)

    own = {"SPE": "mdngnpe.spe", "T²": "mdngnpe.t2"}
    return {
        "MPCA": printed(pca.learn(covariance, rank).settled, 0),
        "MGNPE": embedding(0, 0),
        "MDNGNPE": embedding(1, 1),
        OURS: product("own", own, "--monitor", "mdngnpe", "--false-rate", 2 * RATE),
        DEFAULT: product("default", {"index": "index"}),
    }


def _first_alarm(ratios: Floats) -> str:
    """The median over the batches, counting samples from 1."""
    above = ratios[:, NORMAL_ROWS:] > 1
    lasting = np.lib.stride_tricks.sliding_window_view(above, IN_A_ROW, axis=1).min(axis=2)
    firsts = np.where(lasting.any(axis=1), NORMAL_ROWS + 1 + lasting.argmax(axis=1), np.inf)
    middle = np.quantile(firsts, 0.5, method="higher")
    return f"{middle:.0f}" if np.isfinite(middle) else "none"


def _chart(title: str, found: dict[str, Ratios]) -> Chart:
    shown = ("MPCA", "MDNGNPE", DEFAULT)
    panels = {name: {label: runs[0] for label, runs in found[name].items()} for name in shown}
    return Chart(title, (NORMAL_ROWS,), panels)


def _numerical_runs(scratch: Path, name: str) -> dict[str, Ratios]:
    training, faulty = scratch / f"{name}.csv", scratch / f"{name}-fault.csv"
    offnorm("sim", "export", "numerical", "--out", training, "--batches", 20, "--seed", 1)
    offnorm(
        "sim", "export", "numerical", "--out", faulty, "--batches", 11, "--seed", 2, "--fault", 1
    )
    methods = _methods(training, numerical.NumericalProcess.run_rows, scratch)
    return {name: method(faulty) for name, method in methods.items()}


def numerical_process(data: Path, scratch: Path) -> Study:
    printed = _numerical_runs(scratch, "printed")
    swap = {"V_DEVIATION": numerical.W_DEVIATION, "W_DEVIATION": numerical.V_DEVIATION}
    with patch.dict(vars(numerical), swap):
        swapped = _numerical_runs(scratch, "swapped")
    rows = [
        [
            name,
            label,
            PAPER_FIRST_ALARM[name][at] if name in PAPER_FIRST_ALARM else "",
            _first_alarm(ratios),
            _first_alarm(swapped[name][label]),
        ]
        for name, statistics in printed.items()
        for at, (label, ratios) in enumerate(statistics.items())
    ]
    heads = ("Method", "Statistic", "Paper", "Ours, variances as printed", "Ours, swapped")
    chart = _chart("Numerical process, variances as printed", printed)
    return Study({"numerical": pages.table(heads, rows)}, {"numerical": chart})


def penicillin(data: Path, scratch: Path) -> Study:
    methods = _methods(data / "penicillin/train.csv", 400, scratch)
    faults = [
        {name: method(data / f"penicillin/fault-{n}.csv") for name, method in methods.items()}
        for n in range(1, 7)
    ]
    tables = {}
    for side, (place, paper) in enumerate(
        {"table-2": PAPER_DETECTED, "table-3": PAPER_FALSE}.items()
    ):
        rows = []
        for name, statistics in faults[0].items():
            for at, label in enumerate(statistics):
                ours = [rates(fault[name][label], NORMAL_ROWS)[side] for fault in faults]
                cells = [f"{x:.1f}" for x in (*ours, np.mean(ours))]
                if name in paper:
                    theirs = (*paper[name][at], np.mean(paper[name][at]))
                    cells = [f"{cell} ({x:.1f})" for cell, x in zip(cells, theirs, strict=True)]
                rows.append([name, label, *cells])
        heads = ["Method", "Statistic", *(f"Fault {n}" for n in range(1, 7)), "Mean"]
        tables[place] = pages.table(heads, rows)
    charts = {f"penicillin-{n}": _chart(f"Penicillin, fault {n}", faults[n - 1]) for n in (2, 6)}
    return Study(tables, charts)
