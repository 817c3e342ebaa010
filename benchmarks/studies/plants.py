"""The protocol for real plants: false alarms, time in alarm, and real and made-up faults caught."""

import csv
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from offnorm.models.rows import Flags, Floats, Ints
from studies.product import offnorm, write_lines

AFTERMATH_ROWS = 30
"""So many rows after a fault or a stop count neither way."""
GRACE_ROWS = 3
"""An announcement so soon after a fault still counts for it."""
FAULT_ROWS, RAMP_ROWS, FAULT_SD, MOST_FAULTS = 60, 45, 2.0, 40
_LEAST_VALUES = 20
_WEEK = np.timedelta64(7, "D")

Period = tuple[np.datetime64, np.datetime64]


@dataclass(frozen=True)
class Plant:
    """values: (n, tags). The first model is learned from the rows before `until`."""

    name: str
    is_long: bool
    until: np.datetime64
    times: np.ndarray
    tags: list[str]
    values: Floats
    faults: list[Period]
    stops: list[Period]

    @property
    def first(self) -> int:
        return int(np.searchsorted(self.times, self.until))

    @property
    def running(self) -> Flags:
        """The rows in which it runs, and most tags have a value."""
        alive: Flags = (~np.isnan(self.values)).mean(axis=1) > 0.5
        if "running" in self.tags:
            alive &= self.values[:, self.tags.index("running")] == 1
        return alive

    def rows_of(self, period: Period, after: int = 0) -> slice:
        start, stop = np.searchsorted(self.times, period).tolist()
        return slice(start, stop + after)

    def outside(self, periods: Sequence[Period]) -> Flags:
        clear = np.ones(len(self.times), np.bool_)
        for period in periods:
            clear[self.rows_of(period, AFTERMATH_ROWS)] = False
        return clear


class Said(NamedTuple):
    """For each row: whether an alarm stood, and whether one was announced."""

    alarm: Flags
    announced: Flags


Watcher = Callable[[Plant], Said]


class Outcome(NamedTuple):
    """`real` and `made_up` say of each fault whether it was caught."""

    name: str
    is_long: bool
    alarms_a_week: float
    in_alarm: float
    real: list[bool]
    made_up: list[bool]


def names_in(folder: Path) -> list[str]:
    return [each["name"] for each in _table(folder / "sets.csv")]


def load(folder: Path, name: str) -> Plant:
    entry = next(each for each in _table(folder / "sets.csv") if each["name"] == name)
    table = arrow_csv.read_csv(folder / f"{name}.csv.gz")
    tags = [column for column in table.column_names if column != "time"]
    faults, stops = (
        sorted((np.datetime64(each["start"]), np.datetime64(each["end"])) for each in _table(path))
        for path in (folder / f"{name}.events.csv", folder / f"{name}.stops.csv")
    )
    return Plant(
        name,
        entry["kind"] == "long",
        np.datetime64(entry["learn_until"]),
        table["time"].to_numpy().astype("M8[us]"),
        tags,
        np.column_stack([table[tag].cast(pa.float64()).to_numpy() for tag in tags]),
        faults,
        stops,
    )


def _table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def measure(plant: Plant, watch: Watcher) -> Outcome:
    normal = plant.running & plant.outside([*plant.faults, *plant.stops])
    counted = normal & (plant.times >= plant.until)
    weeks = counted.sum() * np.median(np.diff(plant.times)) / _WEEK
    said = watch(plant)

    def caught(by: Said, fault: Period) -> bool:
        return bool(by.announced[plant.rows_of(fault, GRACE_ROWS)].any())

    made_up = []
    if plant.is_long:
        values, faults = _made_up_faults(plant, normal)
        again = watch(replace(plant, values=values, faults=sorted(plant.faults + faults)))
        made_up = [caught(again, each) and not caught(said, each) for each in faults]
    return Outcome(
        plant.name,
        plant.is_long,
        said.announced[counted].sum() / weeks,
        said.alarm[counted].mean(),
        [caught(said, each) for each in plant.faults if each[0] >= plant.until],
        made_up,
    )


def _made_up_faults(plant: Plant, normal: Flags) -> tuple[Floats, list[Period]]:
    """Ramps and steps in turn, each on one tag, spread evenly over the later rows."""
    values, first, draw = plant.values.copy(), plant.first, np.random.default_rng(0)
    history = values[:first][normal[:first]]
    lively = [j for j, x in enumerate(history.T) if len(set(x[~np.isnan(x)])) > _LEAST_VALUES]
    count = min((len(values) - first) // (6 * FAULT_ROWS), MOST_FAULTS)
    starts: Ints = np.linspace(first + 3 * FAULT_ROWS, len(values) - 2 * FAULT_ROWS, count)
    shapes = np.minimum(np.arange(1, FAULT_ROWS + 1) / RAMP_ROWS, 1), np.ones(FAULT_ROWS)
    faults = []
    for number, start in enumerate(starts.astype(int).tolist()):
        tag, sign, stop = draw.choice(lively), draw.choice([-1, 1]), start + FAULT_ROWS
        is_seen = np.isnan(values[start:stop, tag]).mean() < 0.1
        if is_seen and normal[start - FAULT_ROWS : stop].all():
            size = sign * FAULT_SD * np.nanstd(history[:, tag], ddof=1)
            values[start:stop, tag] += size * shapes[number % 2]
            faults.append((plant.times[start], plant.times[stop]))
    return values, faults


def backtest(plant: Plant, options: Sequence[str] = ()) -> Said:
    """By `offnorm backtest`. Known faults get their verdict as they end, and nobody does more."""
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.parquet"), Path(folder, "scores.csv")
        columns = (pa.array(column, from_pandas=True) for column in plant.values.T)
        parquet.write_table(pa.table([plant.times, *columns], ["time", *plant.tags]), rows)
        words = [*options, "--learn-until", plant.until, "--scores", out]
        if "running" in plant.tags:
            words += ["--running-column", "running"]
        if plant.faults:
            lines = [("start", "end", "name"), *((*each, "fault") for each in plant.faults)]
            words += ["--events", write_lines(Path(folder, "events.csv"), lines)]
        offnorm("backtest", rows, *words)
        scores = arrow_csv.read_csv(out)
    times = scores["time"].to_numpy().astype("M8[us]")
    latest = np.searchsorted(times, plant.times, side="right")
    announced = np.zeros(len(plant.times), np.bool_)
    at = np.searchsorted(plant.times, times[scores["announced"].to_numpy() > 0])
    announced[at.clip(max=len(announced) - 1)] = True
    return Said(np.append(False, scores["alarm"].to_numpy() > 0)[latest], announced)


class Summary(NamedTuple):
    """False alarms and the first two shares in alarm are those of the long sets."""

    median_alarms: float
    worst_alarms: float
    mean_in_alarm: float
    worst_in_alarm: float
    made_up_caught: float
    real_caught: float
    short_in_alarm: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Summary":
        alarms = [each.alarms_a_week for each in outcomes if each.is_long]
        long, short = (
            [o.in_alarm for o in outcomes if o.is_long is kind] for kind in (True, False)
        )
        return cls(
            float(np.median(alarms)),
            max(alarms),
            float(np.mean(long)),
            max(long),
            float(np.mean([caught for each in outcomes for caught in each.made_up])),
            float(np.mean([caught for each in outcomes for caught in each.real])),
            float(np.mean(short)),
        )

    def cells(self) -> list[str]:
        return [f"{x:.2f}" for x in self[:2]] + [f"{100 * x:.1f} %" for x in self[2:]]
