"""A user's file, as the simulator wants it."""

import sys
from pathlib import Path

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.labels import ZERO_IS_IDLE, zero_is_idle
from offnorm.agent.tables.whole_file import read_columns
from offnorm.agent.text import printable
from offnorm.agent.times import SECOND, wall_clock
from offnorm.models.rows import UNKNOWN, Floats, Ints
from offnorm.sim.feeds import RecordingFeed
from offnorm.sim.plant import Tag
from offnorm.sim.recording import Recording


def file_feed(
    path: Path, dialect: Dialect, batch_column: str | None, period: int | None
) -> RecordingFeed:
    """`period` spaces the rows of a file that has no times; it then starts now."""
    table = read_columns(path, dialect, _note, batch_column)
    columns = table.columns
    if not columns:
        raise InputError(f"{path}: it has no column besides the time")
    labels = {
        name: ["" if text == UNKNOWN else text for text in column]
        for name, column in columns.items()
        if column.dtype == object
    }
    if table.batch and zero_is_idle(columns[table.batch]):
        _note(f"{path}: {ZERO_IS_IDLE}")
        labels[table.batch] = ["" if text == "0" else text for text in labels[table.batch]]
    numbers = {name: column for name, column in columns.items() if name not in labels}
    rows = len(next(iter(columns.values())))
    times = table.times
    if times is None:
        period = period or SECOND
        times = (wall_clock() // period + np.arange(rows, dtype=np.int64)) * period
    elif period is not None:
        raise InputError(f"{path}: it has times of its own, so leave out the period")
    tags = tuple(Tag(name, description=f"Column {name} of {path.name}") for name in numbers)
    values = np.array(list(numbers.values()), np.float64).reshape(len(tags), rows).T
    scan = None if table.even else _scan_period(times, values)
    return RecordingFeed(path.name, Recording(tags, times, values, labels), table.batch, scan)


def _scan_period(times: Ints, values: Floats) -> int | None:
    """How often the liveliest tag changes. Tags that are read in turn make the rows much closer."""
    changes = (times[1:][np.abs(np.diff(column)) > 0] for column in values.T)
    liveliest = max(changes, key=len, default=times[:0])
    return int(np.median(np.diff(liveliest))) if len(liveliest) > 1 else None


def _note(remark: str) -> None:
    print(printable(remark), file=sys.stderr)
