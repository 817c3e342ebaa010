"""Slow faults with frequent retraining, beside the same model never retrained.

    python -m benchmarks.retraining DATA_FOLDER [--only WORDS] [--seconds N] [--write]

Each case is a back-test, so it repeats exactly. docs/detection.md gives the folder's layout.
A last one times samples across swaps in a real agent; `--only back-tests` leaves it out.
The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import csv
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from unittest.mock import patch

import numpy as np

from benchmarks.studies import pages
from offnorm.agent.pipeline.records import Block, Record
from offnorm.agent.service.run import run
from offnorm.agent.store.store import Store
from offnorm.agent.times import SECOND, format_duration, format_time, parse_duration, parse_time
from tests.support.agent import csv_rows, offnorm, unit_table, write_config
from tests.support.simulator import simulator

Table = list[dict[str, str]]

HEADS = (
    "Data",
    "First model",
    "Promoted, rejected",
    "Detected %, never retrained",
    "Retrained",
    "False %, never retrained",
    "Retrained",
    "Bias caught, last model over first",
    "",
)
BACK_TESTS, SWAPS = "back-tests", "Samples across swaps"
SWAP_HEADS = (
    "Swaps",
    "Samples",
    "Lost or unscored",
    "Longest delay within 1 s of a swap",
    "Elsewhere: 99th percentile",
    "Longest",
    "",
)
SWAP_PERIOD = SECOND // 10
RETRAININGS = 30
MOST_LOST = 2.0
DRIFTING = "reactor_temperature"


@dataclass(frozen=True)
class Case:
    """`faulty` has a flag for each replayed row. An empty row is a gap of one period."""

    name: str
    training: Table
    replayed: Table
    faulty: list[bool]
    period: str = "3m"
    ends_in_alarm: bool = False


def read(path: Path) -> Table:
    """Without its times, and with batch ids that no other file has."""
    with path.open() as file:
        rows = [{k: v for k, v in row.items() if k != "time"} for row in csv.DictReader(file)]
    return [
        row | {"batch": f"{path.stem}-{row['batch']}"} if "batch" in row else row for row in rows
    ]


def mode_1(data: Path) -> Table:
    rows = read(data / "te-modes/mode-1/normal-4000.csv")
    return [{tag: value for tag, value in row.items() if tag != "mode"} for row in rows]


def cases(data: Path) -> Iterator[Case]:
    gap: Table = [{}] * 20
    short, long = (read(data / f"te-braatz/normal-{count}.csv") for count in (500, 960))
    for number in (13, 21):
        fault, faulty = read(data / f"te-braatz/fault-{number}.csv"), [False] * 160 + [True] * 800
        yield Case(f"TE fault {number}", short + gap + long, fault, faulty)
        name = f"960 normal rows, then TE fault {number}"
        yield Case(name, short, long + gap + fault, [False] * 960 + faulty)
    starts = [read(path)[:160] + gap for path in sorted(data.glob("te-braatz/fault-*.csv"))]
    name = f"The 160 normal rows before each of {len(starts)} TE faults"
    yield Case(name, short, [row for rows in starts for row in rows], [False] * 160 * len(starts))
    batches = read(data / "penicillin/train.csv")
    for number in (2, 4, 6):
        ramps = read(data / f"penicillin/fault-{number}.csv")
        faulty = ([False] * 150 + [True] * 250) * (len(ramps) // 400)
        yield Case(f"Penicillin ramp {number}", batches, ramps, faulty, "1h")
        faulty = [False] * 24 * 400 + faulty
        name = f"24 normal batches, then penicillin ramp {number}"
        yield Case(name, batches[: 12 * 400], batches[12 * 400 :] + ramps, faulty, "1h")
    normal = mode_1(data)
    yield Case("3,500 normal rows of TE mode 1", normal[:500], normal[500:], [False] * 3500)
    level = np.array([float(row[DRIFTING]) for row in normal])
    level[1000:] += np.linspace(0, 10 * level.std(), 3000)
    drifting = [row | {DRIFTING: str(value)} for row, value in zip(normal, level, strict=True)]
    name = "500 of those, then a sensor drifting 10 deviations over 3,000"
    yield Case(name, normal[:500], drifting[500:], [False] * 500 + [True] * 3000, "3m", True)


def write(path: Path, rows: Table, start: str, period: int) -> list[str]:
    """Returns the time of each row that is not a gap."""
    times = (format_time(parse_time(start) + number * period) for number in range(len(rows)))
    timed = [{"time": time} | row for time, row in zip(times, rows, strict=True) if row]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(timed[0]))
        writer.writeheader()
        writer.writerows(timed)
    return [row["time"] for row in timed]


def above_one(scores: Table, times: list[str]) -> np.ndarray:
    by_time = {row["time"]: row for row in scores}
    return np.array([float(by_time[time]["index"] or "nan") > 1 for time in times])


def measure(case: Case) -> tuple[list[str], bool]:
    period, is_batch = parse_duration(case.period), "batch" in case.training[0]
    with tempfile.TemporaryDirectory() as scratch:
        history, replayed, model, scores = (
            Path(scratch) / name for name in ("history.csv", "replay.csv", "first", "scores.csv")
        )
        write(history, case.training, "2020-01-01", period)
        times = write(replayed, case.replayed, "2022-01-01", period)
        offnorm("train", history, "--out", model, *["--batch-column", "batch"] * is_batch)
        fixed = csv_rows(offnorm("score", model, replayed))
        every = format_duration(len(case.replayed) // RETRAININGS * period)
        options = "--model", model, "--retrain", every, "--scores", scores, "--json"
        _, *candidates = models = json.loads(offnorm("backtest", replayed, *options))["models"]
        live = csv_rows(scores.read_text())

    faulty, above = np.array(case.faulty), [above_one(each, times) for each in (fixed, live)]
    detected = [100 * each[faulty].mean() for each in above] if faulty.any() else []
    false = [100 * each[~faulty].mean() for each in above]
    promoted, rejected = (sum(each[key] for each in candidates) for key in ("promoted", "rejected"))
    keenness = [each["bias"] for each in models if each["promoted"]][-1]
    if detected:
        met = detected[1] >= detected[0] - MOST_LOST
    else:
        met = promoted > 0 and (keenness < 1 or false[1] < false[0])
    if case.ends_in_alarm:
        met = met and all(row["alarm"] == "1" for row in live if row["time"] in times[-500:])
    size = len(list(filter(None, case.training)))
    return [
        case.name,
        f"{size // 400} batches" if is_batch else f"{size:,} rows",
        f"{promoted}, {rejected}",
        *([f"{rate:.1f}" for rate in detected] or ["", ""]),
        *(f"{rate:.1f}" for rate in false),
        f"{keenness:.2f}",
        "met" if met else "**missed**",
    ], bool(met)


async def scored_blocks(config: Path, last: int, timeout: float) -> list[tuple[float, Block]]:
    """Run the agent in this process up to a plant time, noting when each block has been scored."""
    blocks: list[tuple[float, Block]] = []
    ended, put = asyncio.Event(), Store.put

    def noting(store: Store, record: Record) -> None:
        if isinstance(record, Block):
            blocks.append((monotonic(), record))
            if record.times[-1] >= last:
                ended.set()
        put(store, record)

    with patch.object(Store, "put", noting):
        agent = asyncio.create_task(run(config))
        await asyncio.wait_for(ended.wait(), timeout)
        agent.cancel()
        with suppress(asyncio.CancelledError):
            await agent
    return blocks


def measure_swaps(data: Path, seconds: float) -> tuple[list[str], bool]:
    """In real time. A sample's delay is counted from that of the promptest sample.

    One near a swap is late if it is a whole period behind the 99th percentile of the others.
    """
    normal = mode_1(data)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        history, replayed, model = folder / "history.csv", folder / "replay.csv", folder / "first"
        write(history, normal[:500], "2020-01-01", SWAP_PERIOD)
        rows = normal[500:][: round(seconds * SECOND / SWAP_PERIOD)]
        sent = [parse_time(time) for time in write(replayed, rows, "2022-01-01", SWAP_PERIOD)]
        offnorm("train", history, "--out", model)
        table = unit_table("u", normal[0], format_duration(SWAP_PERIOD), model=model, retrain="2s")
        with simulator(replayed, speed=1) as server:
            config = write_config(folder, server.url, table)
            blocks = asyncio.run(scored_blocks(config, sent[-1], 2 * seconds + 60))
    at, time, version = np.array(
        [
            (at, time, block.judgement.model_id)
            for at, block in blocks
            if block.judgement is not None
            for time in block.times[np.isfinite(block.judgement.index)]
        ]
    ).T
    swaps, lost = at[1:][np.diff(version) != 0], len(np.setdiff1d(sent, time))
    if not len(swaps):
        raise SystemExit("no model was swapped; raise --seconds")
    delay = at - time / SECOND
    delay, near = delay - delay.min(), np.abs(at[:, None] - swaps).min(axis=1) <= 1
    delays = delay[near].max(), np.quantile(delay[~near], 0.99), delay[~near].max()
    met = not lost and delays[0] < delays[1] + SWAP_PERIOD / SECOND
    cells = [f"{count:,}" for count in (len(swaps), len(sent), lost)]
    cells += [f"{1000 * each:.0f} ms" for each in delays]
    return [*cells, "met" if met else "**missed**"], bool(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--only", default="", metavar="WORDS", help='in a name, such as "swaps"')
    parser.add_argument("--seconds", type=float, default=120, help="that the swaps are timed for")
    parser.add_argument("--write", action="store_true", help="rewrite docs/retraining.md's tables")
    given = parser.parse_args()
    known = list(cases(given.data))
    chosen = [case for case in known if given.only == BACK_TESTS or given.only in case.name]
    if not chosen and given.only not in SWAPS:
        parser.error(f"no case has {given.only!r} in its name")
    if given.write and 0 < len(chosen) < len(known):
        parser.error(f"--write needs a whole table: --only {BACK_TESTS}, --only swaps, or neither")
    results, tables = [], {}
    if chosen:
        print(pages.table(HEADS, []))
        for cells, met in map(measure, chosen):
            print(pages.line(cells), flush=True)
            results.append((cells, met))
        tables["figures"] = pages.table(HEADS, [cells for cells, _ in results])
    if given.only in SWAPS:
        results.append(measure_swaps(given.data, given.seconds))
        tables["swaps"] = pages.table(SWAP_HEADS, [results[-1][0]])
        print(f"\n{tables['swaps']}")
    if given.write:
        pages.rewrite("retraining.md", tables)
    return 0 if all(met for _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
