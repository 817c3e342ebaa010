"""Opening a user's file."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.formats.cells import Cells, open_cells
from offnorm.agent.tables.long import LongTable, find_layout
from offnorm.agent.tables.names import Names, fold
from offnorm.agent.tables.numbers import find_decimal
from offnorm.agent.tables.table import Preview, Table, in_file
from offnorm.agent.tables.times.column import find_time_column
from offnorm.agent.tables.wide import WideTable
from offnorm.models.rows import Control

_SAMPLE_CELLS = 100_000


def open_table(
    path: Path,
    dialect: Dialect,
    note: Callable[[str], None],
    controls: Mapping[Control, str],
    period: int | None,
) -> Table:
    """`note` hears of whatever was mended or passed over.

    `period` is how far apart rows that share a time may be taken to be.
    """
    with in_file(path):
        cells = open_cells(path, dialect)
        sample = _sample(cells)
        text = [column for column in sample if pa.types.is_string(column.type)]
        decimal = dialect.decimal or find_decimal(text, cells.points_are_decimal)
        if dialect.time_column is None:
            # A batch id may well be a date.
            taken = {fold(name) for name in controls.values()}
            allowed = [at for at, name in enumerate(cells.names) if fold(name) not in taken]
        else:
            allowed = [cells.names.index(Names(cells.names).need([dialect.time_column])[0])]
        clock = find_time_column(
            cells.names, sample, allowed, dialect.time_column is not None, decimal
        )
        preview = Preview(
            path, dialect, cells, sample, clock, decimal, lambda s: note(f"{path}: {s}")
        )
        if layout := find_layout(preview):
            return LongTable(preview, layout, controls.values())
        return WideTable(preview, controls.get("batch"), period)


def _sample(cells: Cells) -> list[pa.Array]:
    for block in cells.read(range(len(cells.names))):
        if len(block[0]):
            return [column[: _SAMPLE_CELLS // len(block)] for column in block]
    raise InputError("it has no rows")
