"""What every format gives, a block at a time, and which format a file has."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.formats.delimited import Delimited
from offnorm.agent.tables.formats.parquet import Parquet
from offnorm.agent.tables.formats.workbook import Workbook
from offnorm.agent.tables.limits import MAX_BYTES, MAX_COLUMNS


class Cells(Protocol):
    names: list[str]
    points_are_decimal: bool  # whatever the cells look like

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Every row below the header. Each call starts again from the first."""

    def place(self, row: int) -> str:
        """Where the user finds a row that `read` has given, such as "line 12"."""


def open_cells(path: Path, dialect: Dialect) -> Cells:
    if not path.is_file():
        raise InputError("not a regular file" if path.exists() else "no such file")
    size = path.stat().st_size
    if not size:
        raise InputError("the file is empty")
    if size > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES >> 30} GiB; split it")
    kinds: dict[str, Callable[[Path, Dialect], Cells]]
    kinds = {".xlsx": Workbook, ".xlsm": Workbook, ".parquet": Parquet}
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".zip"):
        raise InputError(f"{path.suffix} files are not read; save it as CSV, xlsx or Parquet")
    cells = kinds.get(path.suffix.lower(), Delimited)(path, dialect)
    if len(cells.names) > MAX_COLUMNS:
        raise InputError(f"{len(cells.names):,} columns are over the limit of {MAX_COLUMNS:,}")
    return cells
