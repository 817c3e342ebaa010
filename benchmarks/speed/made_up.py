"""Data of any size: noise on three shared causes, as the node-opcua server makes it under load."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from offnorm.agent.times import SECOND, parse_time
from offnorm.models.amend import shifted
from offnorm.models.fit import fit
from offnorm.models.model import Model
from offnorm.models.needs import rows_needed
from offnorm.models.rows import Floats, Rows
from offnorm.models.settings import Settings

START = parse_time("2026-01-01T00:00Z")
BATCH_ROWS = 400


def names(tags: int) -> tuple[str, ...]:
    return tuple(f"t{i}" for i in range(tags))


def values(rows: int, tags: int, seed: int = 0) -> Floats:
    """Tag i moves about the level i."""
    random, tag = np.random.default_rng(seed), np.arange(tags)

    def noise(columns: int) -> Floats:
        return sum((random.random((rows, columns)) for _ in range(3)), np.array(-1.5))

    return tag + noise(3)[:, tag % 3] + 0.3 * noise(tags)


def continuous(rows: int, tags: int, period: int = SECOND, seed: int = 0) -> Rows:
    return Rows(names(tags), values(rows, tags, seed), START + period * np.arange(rows))


def batches(count: int, tags: int) -> Rows:
    rows = continuous(count * BATCH_ROWS, tags)
    batch, position = np.divmod(np.arange(len(rows)), BATCH_ROWS)
    course = 5 * np.sin(np.outer(position / BATCH_ROWS, 1 + np.arange(tags) % 5))
    return Rows(rows.tags, rows.values + course, rows.times, {"batch": batch.astype(str)})


def options(rows: Rows) -> tuple[str, ...]:
    """What `train` must be told of these rows."""
    return ("--batch-column", "batch") if rows.controls else ()


def write_csv(path: Path, rows: Rows) -> Path:
    """Seven digits or so, as a historian gives."""
    columns = {} if rows.times is None else {"time": pa.array(rows.times, pa.timestamp("us"))}
    columns.update(rows.controls.items())
    columns.update(zip(rows.tags, rows.values.T.round(5), strict=True))
    options = pyarrow.csv.WriteOptions(quoting_header="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)
    return path


@cache
def model(tags: int, period: int = SECOND) -> Model:
    """With the default monitors."""
    history = continuous(max(4000, rows_needed(tags)), tags, period, seed=1)
    return fit([history], Settings(), period=period)


def at_level(trained: Model, level: int) -> Model:
    """For a unit whose first tag is the server's tag number `level`."""
    for tag in trained.tags if level else ():
        trained = shifted(trained, tag, level)
    return trained
