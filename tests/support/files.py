"""A small plant's history, and the files that people make of it."""

import csv
import io
from datetime import UTC, datetime, timedelta

import numpy as np

from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.whole_file import read_columns
from offnorm.agent.times import SECOND, from_datetime

START = datetime(2026, 3, 12, 22, tzinfo=UTC)
MINUTE = 60 * SECOND
TAGS = ["flow", "level", "draft", "speed"]


def moments(count, step=timedelta(minutes=3), start=START):
    return [start + at * step for at in range(count)]


def micros(times):
    return [from_datetime(time) for time in times]


def values(count, seed=0):
    """Four tags that move together; one is in thousands and one crosses zero."""
    random = np.random.default_rng(seed)
    common = random.normal(size=(count, 1))
    noisy = common + 0.3 * random.normal(size=(count, 4))
    return np.round(noisy * [1, 2, 0.5, 40] + [12, 50, 0, 1450], 4)


def history(count=60, seed=0, form="%Y-%m-%dT%H:%M:%SZ", **spacing):
    """The header and the rows, as text cells."""
    rows = zip(moments(count, **spacing), values(count, seed).tolist(), strict=True)
    return [["time", *TAGS], *([time.strftime(form), *map(str, row)] for time, row in rows)]


def text_of(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


def save(folder, content, name="plant.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes((content if isinstance(content, str) else text_of(content)).encode(encoding))
    return path


def read(path, notes=None, **dialect):
    return read_columns(path, Dialect(**dialect), (notes if notes is not None else []).append)


def assert_is_the_history(found, count=60):
    assert found.times.tolist() == micros(moments(count))
    assert np.array_equal(np.column_stack([found.columns[tag] for tag in TAGS]), values(count))
