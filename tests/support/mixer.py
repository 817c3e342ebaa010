"""A small made-up unit for quick tests: six tags that follow two slow causes."""

from functools import cache

import numpy as np

from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.outlook import unit_status
from offnorm.agent.pipeline.records import Block, Event, Layout, Standing, Version
from offnorm.agent.pipeline.samples import Quality, Samples
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.times import SECOND, format_time, parse_time
from offnorm.models.fit import fit
from offnorm.models.rows import Rows
from offnorm.models.settings import Settings

TAGS = ("flow", "level", "pressure", "temperature", "speed", "current")
PERIOD = 60 * SECOND
START = parse_time("2026-01-01T00:00:00Z")
_MIX = np.array([[1.0, 0.8, 0.6, 0.0, 0.2, -0.5], [0.0, 0.4, -0.6, 1.0, 0.9, 0.7]])


def mixer_rows(count, seed=0, first=0, controls=None, **shifts):
    """`shifts` are tag=(first row, last row + 1, size); a tag's spread is about 1."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(count, 2))
    for row in range(1, count):
        causes[row] = 0.6 * causes[row - 1] + 0.8 * causes[row]
    values = 50 + causes @ _MIX + 0.3 * random.normal(size=(count, len(TAGS)))
    for tag, (start, stop, size) in shifts.items():
        values[start:stop, TAGS.index(tag)] += size
    times = START + (first + np.arange(count)) * PERIOD
    labels = {role: np.array(each, object) for role, each in (controls or {}).items()}
    return Rows(TAGS, values, times, labels)


def batch_labels(batches, length=30, idle=3):
    return [label for batch in batches for label in [""] * idle + [str(batch)] * length]


@cache
def mixer_model(batch=False):
    controls = {"batch": batch_labels(range(40))} if batch else None
    rows = mixer_rows(1320, seed=99, controls=controls)
    return fit([rows], Settings(false_rate=0.001), period=PERIOD, columns={}, previous=None)


def write_csv(path, rows):
    lines = [",".join(["time", *rows.controls, *rows.tags])]
    for row, (time, values) in enumerate(zip(rows.times, rows.values.tolist(), strict=True)):
        labels = [column[row] for column in rows.controls.values()]
        numbers = ["" if value != value else repr(value) for value in values]
        lines.append(",".join([format_time(time), *labels, *numbers]))
    path.write_text("\n".join(lines) + "\n")
    return path


def layout(controls=(), unit="mixer", tags=TAGS, period=PERIOD):
    return Layout(unit, period, tags, tags, tuple((role, role) for role in controls))


def as_samples(rows):
    quality = np.where(np.isnan(rows.values), Quality.BAD, Quality.GOOD).astype(np.uint8)
    return Samples(rows, quality, {role: np.zeros(len(rows), bool) for role in rows.controls})


def version(model, number=1):
    return Version(number, "mixer", 0, "supplied", Standing.ACTIVE, model.tags, model.statistics)


class Bench:
    """The unit's pipeline on its own, with all that it records in a list."""

    def __init__(self, controls=(), with_model=True, model=None, **options):
        self.records = []
        ids = iter(range(1, 10_000))
        self.annunciator = Annunciator("mixer", self.records.append, lambda: next(ids))
        self.unit = Unit(layout(controls), self.annunciator, self.records.append, **options)
        if with_model:
            self.model = model or mixer_model("batch" in controls)
            self.unit.swap(version(self.model), self.model)

    def feed(self, rows, size=None):
        for start in range(0, len(rows), size or len(rows)):
            self.unit.feed(as_samples(rows[start : start + (size or len(rows))]))

    def of(self, kind):
        return [record for record in self.records if isinstance(record, kind)]

    @property
    def kinds(self):
        return [event.kind.removeprefix("alarm.") for event in self.of(Event)]

    def status(self, blind=None):
        return unit_status(self.unit, "plc", blind, self.unit.problems(dict))

    def column(self, name):
        return np.concatenate([getattr(block.judgement, name) for block in self.of(Block)])
