"""The experiments of the MPNMF paper: its two cases of mode identification, and faults 5 and 10."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from offnorm.models.gaussian import principal_axes, rank_for
from offnorm.models.monitors import mpnmf, pca
from offnorm.models.rows import Floats
from studies import pages
from studies.product import offnorm, read_lines, score, write_lines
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

NORMAL_ROWS = 160
BLOCKS = 3  # the paper gives no count
CASE_1 = (0, 400, 560, 960)
OURS, DEFAULT = "`--monitor mpnmf`", "Default monitors"

# Published detection in per cent, as (N², SPE), by fault.
PAPER = {
    "PNMF": {5: (35.9, 34.3), 10: (57, 57.8)},
    "MPNMF": {5: (36.8, 98.9), 10: (63.6, 59.5)},
}


def _scaler(training: Floats) -> Callable[[Floats], Floats]:
    """Under Ricker's control some valves never move, and are left out."""
    moves = np.ptp(training, axis=0) > 0
    centre, spread = training[:, moves].mean(axis=0), training[:, moves].std(axis=0)
    return lambda rows: (rows[:, moves] - centre) / spread


def faults(data: Path, scratch: Path) -> Study:
    path = data / "te-braatz/normal-500.csv"
    scale = _scaler(read_tags(path))
    z = scale(read_tags(path))
    covariance = np.cov(z, rowvar=False)
    baseline = pca.learn(covariance, rank_for(principal_axes(covariance)[0]))
    whole, blocked = mpnmf.fit_printed(z, 1), mpnmf.fit_printed(z, BLOCKS)
    printed: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
        "PCA": ("T²", with_training_limits(baseline.settled, z)),
        "PNMF": ("N²", lambda rows: whole.ratios(rows)[:, :, 0]),
        "MPNMF": ("N²", lambda rows: blocked.bic(rows) / mpnmf.ALPHA),
    }
    own, default = scratch / "mpnmf.model", scratch / "default.model"
    offnorm("train", path, "--out", own, "--monitor", "mpnmf", "--false-rate", 2 * RATE)
    offnorm("train", path, "--out", default)

    def run(name: str) -> dict[str, Ratios]:
        file = data / f"te-braatz/{name}.csv"
        rows = scale(read_tags(file))
        return {
            **{
                method: dict(zip((first, "SPE"), ratios(rows).T[:, None], strict=True))
                for method, (first, ratios) in printed.items()
            },
            OURS: product_ratios(own, file, 1, {"N²": "mpnmf.n2", "SPE": "mpnmf.spe"}),
            DEFAULT: product_ratios(default, file, 1, {"index": "index"}),
        }

    normal, found = run("normal-960"), {n: run(f"fault-{n:02}") for n in (5, 10)}
    rows = [
        [
            method,
            label,
            *(
                f"{rates(found[n][method][label], NORMAL_ROWS)[0]:.1f}"
                + (f" ({PAPER[method][n][at]:.1f})" if method in PAPER else "")
                for n in found
            ),
            f"{100 * (ratios > 1).mean():.1f}",
        ]
        for method, statistics in normal.items()
        for at, (label, ratios) in enumerate(statistics.items())
    ]
    heads = ("Method", "Statistic", "Fault 5", "Fault 10", "False, on the 960 normal rows")
    charts = {
        f"te-{n}": Chart(
            f"Tennessee Eastman, fault {n}",
            (NORMAL_ROWS,),
            {
                method: {label: runs[0] for label, runs in found[n][method].items()}
                for method in ("PNMF", "MPNMF", DEFAULT)
            },
        )
        for n in found
    }
    sweep = _by_block_count(z, scale(read_tags(data / "te-braatz/fault-05.csv")))
    return Study({"faults": pages.table(heads, rows), "blocks": sweep}, charts)


def _by_block_count(training: Floats, faulty: Floats) -> str:
    counts = range(2, 11)
    fused = [mpnmf.fit_printed(training, count).bic(faulty)[:, 1] for count in counts]
    detected = [f"{rates(bic[None] / mpnmf.ALPHA, NORMAL_ROWS)[0]:.1f}" for bic in fused]
    return pages.table(["Blocks", *map(str, counts)], [["Fault 5, SPE", *detected]])


def modes(data: Path, scratch: Path) -> Study:
    """The paper's modes are Ricker's 1 and 2, and Lyman and Georgakis's plant as the third."""
    folders = [data / "te-modes/mode-1", data / "te-modes/mode-2", data / "te-braatz"]
    training = [folder / "normal-500.csv" for folder in folders]
    runs = [read_lines(folder / "normal-960.csv") for folder in folders]
    spliced = [run[1:][a:b] for run, a, b in zip(runs, CASE_1, CASE_1[1:], strict=False)]
    # Without their times, the three stretches follow one another as in the paper.
    lines = [row[1:] for rows in ([runs[0][0]], *spliced) for row in rows]
    cases = {
        "Case 1": (
            write_lines(scratch / "case-1.csv", lines),
            np.repeat([1, 2, 3], np.diff(CASE_1)),
        ),
        "Case 2": (folders[1] / "fault-01.csv", np.full(960, 2)),
    }
    scalers = [_scaler(read_tags(path)) for path in training]
    fitted = [
        mpnmf.fit_printed(scale(read_tags(path)), BLOCKS)
        for scale, path in zip(scalers, training, strict=True)
    ]
    model = scratch / "modes.model"
    offnorm("train", *training, "--out", model)
    true_mode = {
        Counter(row["mode"] for row in score(model, path)).most_common(1)[0][0]: number
        for number, path in enumerate(training, 1)
    }
    rows, panels = [], {}
    for case, (path, truth) in cases.items():
        values = read_tags(path)
        costs = [
            m.ratios(s(values))[:, 0].sum(axis=1) for m, s in zip(fitted, scalers, strict=True)
        ]
        found = {
            "as printed": np.argmin(costs, axis=0) + 1.0,
            "offnorm": np.array([true_mode.get(row["mode"], 0.0) for row in score(model, path)]),
        }
        rows.append([case, "100", *(f"{100 * (x == truth).mean():.1f}" for x in found.values())])
        panels[case] = {"true": truth.astype(float), **found}
    heads = ("", "Paper, by its text", "Joint probability of N², as printed", "offnorm, no labels")
    chart = Chart("Identified mode", (), panels, modes=True)
    return Study({"modes": pages.table(heads, rows)}, {"modes": chart})
