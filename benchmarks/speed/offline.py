"""Scoring one sample, training, and scoring a long file."""

from collections.abc import Iterator

import numpy as np

from benchmarks.speed import made_up
from benchmarks.speed.bench import Bench, Figure
from benchmarks.speed.meters import Cost, command_cost, program
from offnorm.agent.model_file import write_model
from offnorm.models.rows import Rows

GIGABYTE = 1e9 / 2**20
MILLION = 1_000_000


def one_sample(bench: Bench) -> Iterator[Figure]:
    file = bench.folder() / "rows.npy"
    np.save(file, made_up.values(1000, 33))
    for scorer, work, peer, peer_name in (
        ("pca", "PCA", "pyphi", "pyphi-mvda"),
        ("defaults", "default monitors", "pyod", "pyod MCD"),
    ):
        rounds = [
            program("one_sample", scorer, file)
            + program("one_sample", peer, file, python=bench.peers)
            for _ in range(3)
        ]
        ours, theirs = np.median(rounds, axis=0)
        yield Figure(
            f"One new sample, 33 tags, {work}",
            f"2 times faster than {peer_name}",
            f"{ours:.1f} µs against {theirs:.1f}: {theirs / ours:.1f} times",
            theirs >= 2 * ours,
        )


def training_cost(bench: Bench, rows: Rows, *options: str) -> Cost:
    folder = bench.folder()
    file = made_up.write_csv(folder / "rows.csv", rows)
    cost = command_cost("train", file, "--out", folder / "model", *made_up.options(rows), *options)
    file.unlink()
    return cost


def training(bench: Bench) -> Iterator[Figure]:
    for work, shape, make, size, tags, options, target in (
        (
            "MDNGNPE",
            "{:,} batches of 400 rows, {} tags",
            made_up.batches,
            36,
            10,
            ("--monitor", "mdngnpe"),
            5,
        ),
        ("defaults", "{:,} rows, {} tags", made_up.continuous, 4000, 33, (), 2),
    ):
        small, large = (training_cost(bench, make(n, tags), *options) for n in (size, 10 * size))
        yield Figure(
            f"`train`, {work}: {shape.format(size, tags)}",
            f"{target} s",
            f"{small.cpu:.1f} s, {small.mib:.0f} MiB",
            small.cpu <= target,
        )
        yield _near_linear("The same on ten times that", large, small, 10)
    wide = training_cost(bench, made_up.continuous(100_000, 200))
    yield _near_linear(
        "The same on 100,000 rows, 200 tags", wide, small, 100_000 * 200 / size / tags
    )


def _near_linear(work: str, large: Cost, small: Cost, growth: float) -> Figure:
    return Figure(
        work,
        f"at most {growth:.0f} times as long, under 1 GB",
        f"{large.cpu:.1f} s: {large.cpu / small.cpu:.1f} times, {large.mib:.0f} MiB",
        large.cpu <= growth * small.cpu and large.mib < GIGABYTE,
    )


def score(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()
    write_model(folder / "model", made_up.model(33))
    costs = []
    for rows in (MILLION // 4, MILLION):
        file = made_up.write_csv(folder / "rows.csv", made_up.continuous(rows, 33))
        costs.append(command_cost("score", folder / "model", file))
    yield streaming("score", *costs)


def streaming(command: str, quarter: Cost, whole: Cost) -> Figure:
    """Memory counts as bounded if four times the rows take at most a quarter more of it."""
    rate = MILLION / whole.cpu
    return Figure(
        f"`{command}`: a million rows, 33 tags",
        "50,000 rows a second, bounded memory",
        f"{round(rate, -3):,.0f} a second, {whole.mib:.0f} MiB ({quarter.mib:.0f} on a quarter)",
        rate >= 50_000 and whole.mib <= 1.25 * quarter.mib,
    )
