"""Each detection target, and the protocol that measures it. Every model has default settings."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from studies import fresh
from studies.product import Figures, evaluate, offnorm, read_lines, score, write_lines

TE_FAULT_ROW, PENICILLIN_FAULT_ROW, SKAB_TRAINING_ROWS = 161, 151, 400
DUPONT_ABNORMAL = {37, 39, *range(43, 56)}

# The measurements and valves of the loop that each Tennessee Eastman fault disturbs.
_REACTOR_COOLING = {"reactor_temperature", "reactor_coolant_valve", "reactor_coolant_outlet"}
LOOPS = {
    4: _REACTOR_COOLING,
    5: {"condenser_coolant_valve", "condenser_coolant_outlet", "product_flow"},
    6: {"a_feed", "a_feed_valve"},
    7: {"ac_feed", "ac_feed_valve"},
    10: {"stripper_temperature", "steam_flow", "steam_valve"},
    11: _REACTOR_COOLING,
    14: _REACTOR_COOLING,
    17: _REACTOR_COOLING,
}


class Result(NamedTuple):
    data: str
    target: str
    measured: str
    met: bool


@dataclass
class Bench:
    """data: the public sets. cache: simulated ones. scratch: models and derived files."""

    data: Path
    cache: Path
    scratch: Path
    seed: int
    by_fault: dict[str, list[float]] = field(default_factory=dict)
    """The detection rate of each Tennessee Eastman fault, under each protocol that was run."""
    _models: dict[tuple[object, ...], Path] = field(default_factory=dict)

    def train(self, *words: object) -> Path:
        if words not in self._models:
            model = self.scratch / f"{len(self._models)}.model"
            offnorm("train", *words, "--out", model)
            self._models[words] = model
        return self._models[words]

    def simulated(self, make: Callable[[Path, int], None]) -> Path:
        return fresh.simulated(self.cache, make, self.seed)


def _rates(data: str, found: Figures, detected: float, false: float) -> Result:
    """Targets are in per cent."""
    return Result(
        data,
        f"{detected:g} % at {false:g} %",
        f"{100 * found['detection_rate']:.1f} % at {100 * found['false_rate']:.2f} %",
        100 * found["detection_rate"] >= detected and 100 * found["false_rate"] <= false,
    )


def _also(result: Result, target: str, measured: str, met: bool) -> Result:
    return Result(
        result.data,
        f"{result.target}; {target}",
        f"{result.measured}; {measured}",
        result.met and met,
    )


def _faults(folder: Path) -> list[Path]:
    return sorted(folder.glob("fault-*.csv"))


def _on_both(bench: Bench, folder: Path) -> Path:
    return bench.train(folder / "normal-500.csv", folder / "normal-960.csv")


def _each_fault(found: Figures) -> list[float]:
    return [file["detection_rate"] for file in found["files"] if file["faulty_rows"]]


def _both_runs(bench: Bench, folder: Path, name: str) -> Result:
    found = evaluate(_on_both(bench, folder), *_faults(folder), "--fault-row", TE_FAULT_ROW)
    bench.by_fault[name] = _each_fault(found)
    alarms = found["false_alarms"]
    return _also(
        _rates(name, found, 92, 1),
        "at most 1 false alarm",
        f"{alarms} in {found['normal_days']:.0f} days",
        alarms <= 1,
    )


def _short_history(bench: Bench, folder: Path, *options: str) -> Figures:
    model = bench.train(folder / "normal-500.csv", *options)
    unseen = [folder / "normal-960.csv"]
    return evaluate(model, *_faults(folder), "--fault-row", TE_FAULT_ROW, normal=unseen)


def braatz(bench: Bench) -> Result:
    return _both_runs(bench, bench.data / "te-braatz", "Braatz, both normal runs")


def braatz_500(bench: Bench) -> Result:
    found = _short_history(bench, bench.data / "te-braatz")
    bench.by_fault["Braatz, 500 rows"] = _each_fault(found)
    return _rates("Braatz, 500 rows", found, 83, 1.5)


def braatz_missing(bench: Bench) -> Result:
    """Five draws of three tags for each fault, so that no lucky draw decides it."""
    folder, draw, files = bench.data / "te-braatz", random.Random(bench.seed), []
    for path in _faults(folder):
        header, *rows = read_lines(path)
        for turn in range(5):
            gone = draw.sample(range(1, len(header)), 3)
            holed = (["" if at in gone else cell for at, cell in enumerate(row)] for row in rows)
            files.append(write_lines(bench.scratch / f"{turn}-{path.name}", [header, *holed]))
    found = evaluate(_on_both(bench, folder), *files, "--fault-row", TE_FAULT_ROW)
    return _rates("Braatz, 3 random tags missing", found, 80, 1.5)


def modes(bench: Bench) -> Result:
    folders = sorted((bench.data / "te-modes").glob("mode-?"))
    parts = [read_lines(folder / "normal-4000.csv") for folder in folders]
    joined = [parts[0][0], *(row for part in parts for row in part[1:])]
    model = bench.train(write_lines(bench.scratch / "modes.csv", joined))
    unseen = {f: [f / "normal-500.csv", f / "normal-960.csv"] for f in folders}
    found = evaluate(
        model,
        *(path for folder in folders for path in _faults(folder)),
        *("--fault-row", TE_FAULT_ROW),
        normal=[path for paths in unseen.values() for path in paths],
    )
    rates = _each_fault(found)
    count = len(rates) // len(folders)
    bench.by_fault["Three modes"] = [sum(rates[at::count]) / len(folders) for at in range(count)]
    # A true mode's id is the one that its training rows get most. No two may share one.
    right, ids = Counter[bool](), set()
    for folder in folders:
        trained = Counter(row["mode"] for row in score(model, folder / "normal-4000.csv"))
        ids.add(own := trained.most_common(1)[0][0])
        rows = score(model, *unseen[folder])
        for path in _faults(folder):
            early = write_lines(bench.scratch / "early.csv", read_lines(path)[:TE_FAULT_ROW])
            rows += score(model, early)
        right.update(row["mode"] == own for row in rows)
    share = right[True] / right.total() if len(ids) == len(folders) else 0
    result = _rates("Three modes, unlabelled", found, 92, 1)
    return _also(result, "mode right on 99 %", f"{100 * share:.1f} %", share >= 0.99)


def ricker_500(bench: Bench) -> Result:
    """Each mode's short run, and each 500 rows of its long one, as a history of its own."""
    rates = []
    for folder in sorted((bench.data / "te-modes").glob("mode-?")):
        short, long, other = (folder / f"normal-{rows}.csv" for rows in (500, 4000, 960))
        header, *rows = read_lines(long)
        trials = [(short, long)]
        for at in range(0, len(rows), 500):
            piece = bench.scratch / f"{folder.name}-{at}.csv"
            trials.append((write_lines(piece, [header, *rows[at : at + 500]]), short))
        rates += [100 * evaluate(bench.train(a), b, other)["false_rate"] for a, b in trials]
    mean = sum(rates) / len(rates)
    measured = f"{mean:.2f} %; {max(rates):.1f} % at worst"
    name = f"Ricker's control, {len(rates)} histories of 500 rows"
    return Result(name, "1.5 % false on average", measured, mean <= 1.5)


def _batches(bench: Bench, folder: Path, *options: str) -> Figures:
    model = bench.train(folder / "train.csv", "--batch-column", "batch", *options)
    unseen = [folder / "normal.csv"]
    return evaluate(model, *_faults(folder), "--fault-row", PENICILLIN_FAULT_ROW, normal=unseen)


def _penicillin(bench: Bench, folder: Path, name: str) -> Result:
    found = _batches(bench, folder)
    alarmed = len(found["normal_batches_alarmed"])
    return _also(
        _rates(name, found, 85, 1),
        "at most 3 normal batches alarm",
        f"{alarmed} of {found['normal_batches']}",
        alarmed <= 3,
    )


def penicillin(bench: Bench) -> Result:
    return _penicillin(bench, bench.data / "penicillin", "Penicillin")


def skab(bench: Bench) -> Result:
    """One model for each run, from its first rows. The later rows of all runs are pooled."""
    runs, total = sorted((bench.data / "skab").glob("*/*.csv")), defaultdict[str, float](float)
    for path in runs:
        start = bench.scratch / f"{path.parent.name}-{path.name}"
        start.write_bytes(b"".join(path.read_bytes().splitlines(True)[: SKAB_TRAINING_ROWS + 1]))
        model = bench.train(start, "--ignore", "anomaly", "--ignore", "changepoint")
        found = evaluate(
            model, path, "--label-column", "anomaly", "--skip-rows", SKAB_TRAINING_ROWS
        )
        for rate, rows in (("detection_rate", "faulty_rows"), ("false_rate", "normal_rows")):
            total[rows] += found[rows]
            total[rate] += (found[rate] or 0) * found[rows]
    hits, false = total["detection_rate"], total["false_rate"]
    f1, share = 2 * hits / (total["faulty_rows"] + hits + false), false / total["normal_rows"]
    measured = f"F1 {f1:.3f} at {100 * share:.1f} %"
    return Result(
        f"SKAB, {len(runs)} runs", "F1 0.80 at 13.5 %", measured, f1 >= 0.8 and share <= 0.135
    )


def dupont(bench: Bench) -> Result:
    model = bench.train(bench.data / "dupont/train.csv", "--batch-column", "batch")
    found = evaluate(model, bench.data / "dupont/later.csv")
    alarmed = set(map(int, found["normal_batches_alarmed"]))
    others = ", ".join(map(str, sorted(alarmed - DUPONT_ABNORMAL)))
    measured = f"{len(alarmed & DUPONT_ABNORMAL)} of 15; " + (
        f"also {others}" if others else "no other"
    )
    target = "the 15 abnormal batches alarm, and no other"
    return Result("DuPont", target, measured, alarmed == DUPONT_ABNORMAL)


def petrobras(bench: Bench) -> Result:
    path, start = bench.data / "exports/petrobras.csv", "2018-01-02T06:00"
    model = bench.train(path, "--until", "2018-01-01")
    counted = ("--since", "2018-01-01T01:00", "--until", "2018-01-02T09:00")
    found = evaluate(model, path, "--fault", f"{start}/", *counted)
    standing = [row["alarm"] for row in score(model, path) if row["time"] < start][-1] == "1"
    delay, false = found["delay_seconds"], 100 * found["false_rate"]
    alarm = "no alarm" if delay is None else f"alarm after {delay / 60:.0f} min"
    return Result(
        "Petrobras",
        "an alarm in the fault's first hour; 5 % false in the 29 h before",
        f"{'in alarm already' if standing else alarm}; {false:.1f} % false",
        not standing and delay is not None and delay < 3600 and false <= 5,
    )


def nylon(bench: Bench) -> Result:
    """Nobody has labelled the later batches, so all of them count as normal."""
    header, *rows = read_lines(bench.data / "exports/nylon.csv")
    first = set(list(dict.fromkeys(row[0] for row in rows))[:40])
    early, late = (
        write_lines(bench.scratch / name, [header, *(r for r in rows if (r[0] in first) == seen)])
        for name, seen in (("nylon-early.csv", True), ("nylon-late.csv", False))
    )
    model = bench.train(early, "--batch-column", "batch_id", "--step-column", "Tag01")
    found = evaluate(model, late)
    false, alarmed = 100 * found["false_rate"], found["normal_batches_alarmed"]
    quiet = [r for r in score(model, late) if r["batch"] not in alarmed and r["index"]]
    measured = f"{false:.1f} % on all {found['normal_batches']}"
    if alarmed and quiet:
        rest = 100 * sum(float(row["index"]) > 1 for row in quiet) / len(quiet)
        measured += f"; {rest:.1f} % without {', '.join(alarmed)}, which alarm"
    return Result("Nylon, 40 batches", "3 % false on the later batches", measured, false <= 3)


def tablet_press(bench: Bench) -> Result:
    header, *rows = read_lines(bench.data / "batches/tablet-press.csv.gz")
    at = header.index("batch")
    early, late = (
        write_lines(bench.scratch / name, [header, *(r for r in rows if int(r[at]) in numbers)])
        for name, numbers in (("press-early.csv", range(100)), ("press-late.csv", range(100, 106)))
    )
    model = bench.train(early, "--batch-column", "batch", "--running-column", "running")
    found = evaluate(model, late)
    alarmed = len(found["normal_batches_alarmed"])
    measured = f"{alarmed} of {found['normal_batches']}"
    return Result("Tablet press", "at most 1 of the next 6 batches alarms", measured, alarmed <= 1)


def diagnosis(bench: Bench) -> Result:
    """Both what the operator reads as the alarm is raised, and what is blamed most over 40 h."""
    folder, wrong = bench.data / "te-braatz", dict[int, str]()
    for fault, loop in LOOPS.items():
        rows = score(_on_both(bench, folder), folder / f"fault-{fault:02}.csv")[TE_FAULT_ROW - 1 :]
        tops = [row["top_tag"] for row in rows if row["alarm"] == "1" and row["top_tag"]] or [
            "none"
        ]
        usual = Counter(tops).most_common(1)[0][0]
        if tops[0] not in loop:
            wrong[fault] = f"; fault {fault}: `{tops[0]}` at first"
        elif usual not in loop:
            wrong[fault] = f"; fault {fault}: right at first, then mostly `{usual}`"
    return Result(
        f"Braatz, diagnosis of faults {', '.join(map(str, LOOPS))}",
        "the top tag is in the disturbed loop",
        f"{len(LOOPS) - len(wrong)} of {len(LOOPS)}{''.join(wrong.values())}",
        not wrong,
    )


def mpnmf(bench: Bench) -> Result:
    found = _short_history(bench, bench.data / "te-braatz", "--monitor", "mpnmf")
    return _rates("Braatz, 500 rows, `--monitor mpnmf`", found, 73, 2.5)


def mdngnpe(bench: Bench) -> Result:
    found = _batches(bench, bench.data / "penicillin", "--monitor", "mdngnpe")
    return _rates("Penicillin, `--monitor mdngnpe`", found, 62, 2)


def fresh_te(bench: Bench) -> Result:
    return _both_runs(bench, bench.simulated(fresh.tennessee), "New TE seeds, both normal runs")


def fresh_te_500(bench: Bench) -> Result:
    found = _short_history(bench, bench.simulated(fresh.tennessee))
    return _rates("New TE seeds, 500 rows", found, 83, 1.5)


def long_normal(bench: Bench) -> Result:
    model = _on_both(bench, bench.simulated(fresh.tennessee))
    found = evaluate(model, *sorted(bench.simulated(fresh.long_normal).glob("*.csv")))
    false, weekly = 100 * found["false_rate"], 7 * found["false_alarms_per_day"]
    return Result(
        f"New TE seeds, {found['normal_days']:.0f} normal days",
        "1 % false; 1 false alarm a week",
        f"{false:.2f} %; {weekly:.1f} a week",
        false <= 1 and weekly <= 1,
    )


def fresh_penicillin(bench: Bench) -> Result:
    return _penicillin(bench, bench.simulated(fresh.penicillin), "New penicillin seeds")


def dosing(bench: Bench) -> Result:
    folder = bench.simulated(fresh.dosed_penicillin)
    model = bench.train(folder / "train.csv", "--batch-column", "batch", "--step-column", "step")
    found = evaluate(model, folder / "normal.csv")
    false, alarmed = 100 * found["false_rate"], len(found["normal_batches_alarmed"])
    return Result(
        "Penicillin, 20 uneven batches, all 17 tags",
        "1 % false; at most 6 % of normal batches alarm",
        f"{false:.2f} %; {alarmed} of {found['normal_batches']}",
        false <= 1 and alarmed <= 0.06 * found["normal_batches"],
    )


TARGETS = {
    target.__name__.replace("_", "-"): target
    for target in (
        *(braatz, braatz_500, braatz_missing, modes, penicillin, skab, dupont, petrobras, nylon),
        tablet_press,
        *(diagnosis, mpnmf, mdngnpe, fresh_te, fresh_te_500, long_normal, fresh_penicillin),
        *(dosing, ricker_500),
    )
}
