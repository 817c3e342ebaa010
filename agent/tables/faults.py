"""The file of known faults that `--events` names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.escaping import from_cell
from offnorm.agent.tables.formats.cells import open_cells
from offnorm.agent.tables.names import Names, shorten
from offnorm.agent.tables.strings import as_text, matches
from offnorm.agent.tables.table import in_file
from offnorm.agent.tables.times import stamps
from offnorm.agent.times import format_time
from offnorm.models.rows import Flags, Ints

MOST_FAULTS = 10_000


@dataclass(frozen=True)
class KnownFault:
    """From `start` until just before `end`. `place` is where the user finds it."""

    start: int
    end: int
    name: str
    place: str


def read_faults(path: Path, dialect: Dialect) -> list[KnownFault]:
    """Earliest first. Times are read as those of the data are."""
    with in_file(path):
        cells = open_cells(path, Dialect(encoding=dialect.encoding))
        names = Names(cells.names).need(["start", "end", "name"])
        blocks = []
        for block in cells.read([cells.names.index(name) for name in names]):
            blocks.append([as_text(column) for column in block])
            if sum(len(each[0]) for each in blocks) > MOST_FAULTS:
                raise InputError(f"more faults than the limit of {MOST_FAULTS:,}")
        columns = [pa.concat_arrays(column) for column in zip(*blocks, strict=True)]
        rows = np.flatnonzero(np.any([matches(column, ".") for column in columns], axis=0))
        if not len(rows):
            raise InputError("it has no rows")
        starts, ends, labels = (column.take(rows) for column in columns)
        written = pa.concat_arrays([starts, ends])
        times, faults = _times(written, dialect), []
        for first, row in enumerate(rows.tolist()):
            place, last = cells.place(row), first + len(rows)
            for at, what in ((first, "start"), (last, "end")):
                if times[at] == stamps.NO_TIME:
                    raise InputError(
                        f"{place}: the {what} is {shorten(written[at].as_py())}, which is no time;"
                        " write it like 2026-03-01 06:30"
                    )
            if times[last] <= times[first]:
                raise InputError(
                    f"{place}: the end, {written[last]}, is not later than the start,"
                    f" {written[first]}"
                )
            name = from_cell(labels[first].as_py()) or f"the fault of {place}"
            faults.append(KnownFault(int(times[first]), int(times[last]), name, f"{path}: {place}"))
    return sorted(faults, key=lambda fault: (fault.start, fault.end))


def _times(written: pa.Array, dialect: Dialect) -> Ints:
    read = stamps.read_stamps(written)
    times = stamps.to_times(read, dialect.date_order, evenly_spaced=False)
    if dialect.timezone:
        for at in np.flatnonzero(~read.zoned & (times != stamps.NO_TIME)):
            times[at] = stamps.to_utc(times[at : at + 1], dialect.timezone)[0]
    return times


def require_within(faults: Sequence[KnownFault], first: int, last: int) -> None:
    """`first` and `last` are the times of the data. A fault outside them is a slip."""
    for fault in faults:
        if fault.end <= first or fault.start > last:
            raise InputError(
                f"{fault.place}: {shorten(fault.name)}, from {format_time(fault.start)}, lies"
                f" outside the data, which run from {format_time(first)} to {format_time(last)};"
                " mend or delete the row"
            )


def during(faults: Sequence[KnownFault], times: Ints) -> Flags:
    """The times that lie in any fault."""
    starts, ends = np.sort(np.reshape([(each.start, each.end) for each in faults], (-1, 2)).T)
    return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")
