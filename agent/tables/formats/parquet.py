"""A Parquet file, as cells."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.limits import BLOCK_VALUES, check_length


class Parquet:
    points_are_decimal = True

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._file = pyarrow.parquet.ParquetFile(path)
        check_length(self._file.metadata.num_rows)
        self._fields = [
            field.name for field in self._file.schema_arrow if not pa.types.is_nested(field.type)
        ]
        # pandas stores an index that has no name under this one.
        self.names = [re.sub(r"^__index_level_\d+__$", "", name).strip() for name in self._fields]

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        fields = [self._fields[column] for column in columns]
        size = max(1024, BLOCK_VALUES // len(self.names))
        for block in self._file.iter_batches(size, columns=fields, use_threads=False):
            yield [block.column(field) for field in fields]

    def place(self, row: int) -> str:
        return f"row {row + 1}"
