"""A text file with commas, semicolons, tabs or bars between its fields, as cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.formats.header import HEAD_ROWS, NO_TABLE, Header, find_header
from offnorm.agent.tables.limits import check_length
from offnorm.agent.tables.names import shorten

_LONGEST_LINE = 2**20


class Delimited:
    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._path, self._encoding = path, dialect.encoding
        lines = self._head()
        for delimiter in "\t;|,":
            rows, starts = _split(lines, delimiter)
            header = find_header(rows)
            if header and (len(header.names) > 1 or delimiter == ","):
                widths = Counter(len(row) for row in rows[header.data_row :] if len(row) > 1)
                width = widths.most_common(1)[0][0] if widths else 1
                if width > 1 or len(header.names) == 1:
                    break
        else:
            raise InputError(NO_TABLE)
        named = max(at for at, name in enumerate(header.names) if name) + 1
        if width < named or not _spare_cells_are_empty(rows, header):
            raise InputError(
                f"the header has {len(header.names)} fields but the rows below it have {width}; "
                "if the numbers have decimal commas, save it with semicolons between fields"
            )
        self.names = (header.names + [""] * width)[:width]
        self.points_are_decimal = delimiter == ","
        self._delimiter, self._skip = delimiter, starts[header.data_row]
        self._remarks: list[int] = []
        self._count_lines()

    def _count_lines(self) -> None:
        """Refuses a file that is too long in a moment, not after minutes of parsing."""
        count = -HEAD_ROWS
        with pa.input_stream(self._path) as file:
            while chunk := file.read(_LONGEST_LINE):
                check_length(count := count + chunk.count(b"\n"))

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(pa.input_stream(self._path), self._encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise self._not_text() from None

    def _head(self) -> list[str]:
        try:
            with self._open() as file:
                lines = [line for _ in range(HEAD_ROWS) if (line := file.readline(_LONGEST_LINE))]
        except LookupError:
            raise InputError(f"--encoding {self._encoding} is unknown; try cp1252") from None
        if any("\0" in line for line in lines):
            raise self._not_text()
        if any(len(line) == _LONGEST_LINE for line in lines):
            raise InputError("a line is longer than the limit of 1 MiB")
        return [line.removeprefix("\ufeff") for line in lines]

    def _not_text(self) -> InputError:
        return InputError(
            f"not {self._encoding} text; name its encoding, such as --encoding cp1252 "
            '(Windows) or --encoding utf-16 ("Unicode text")'
        )

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        # PyArrow's own streaming reader calls Python from other threads, even while the program
        # exits, which aborts or hangs it. So it gets one block at a time, on this thread.
        self._remarks, rows = [], 0
        with self._open() as file:
            for _ in range(self._skip):
                file.readline()
            while text := _whole_rows(file, max(2**21, 4096 * len(self.names))):
                table = self._parse(text, columns, self._skip + rows + len(self._remarks))
                if len(table):
                    rows += len(table)
                    yield [column.combine_chunks() for column in table.columns]

    def _parse(self, text: str, columns: Sequence[int], lines_before: int) -> pa.Table:
        keys = [str(column) for column in columns]
        ragged: list[str] = []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            # A footer or a blank line is no row. A row that has lost or gained cells is damage.
            line, fields = lines_before + row.number, row.actual_columns
            if re.search(r"\d" if fields > 2 else r"^\W*\d", row.text):
                ragged.append(
                    f"line {line} has {fields} fields, not {len(self.names)}: {shorten(row.text)}"
                )
            self._remarks.append(line)
            return "error" if ragged else "skip"

        own = pa.BufferOutputStream()  # memory that any thread may free
        own.write(text.encode())
        try:
            return pyarrow.csv.read_csv(
                own.getvalue(),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=4 * len(text),
                    column_names=[str(column) for column in range(len(self.names))],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(keys, pa.string()),
                    include_columns=keys,
                ),
            )
        except pa.ArrowInvalid:
            if ragged:
                raise InputError(f"{ragged[0]}; mend or delete it") from None
            raise

    def place(self, row: int) -> str:
        line = self._skip + row + 1
        for remark in self._remarks:
            line += remark <= line
        return f"line {line}"


def _whole_rows(file: TextIO, size: int) -> str:
    """About `size` characters, to the end of a line that is not inside a quoted cell."""
    lines = [file.read(size), file.readline(_LONGEST_LINE)]
    quotes = sum(line.count('"') for line in lines if '"' in line)
    # A lone quote, as in 6" pipe, never closes.
    while quotes % 2 and len(lines) < 100:
        lines.append(file.readline(_LONGEST_LINE))
        quotes += lines[-1].count('"')
    return "".join(lines)


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
    except csv.Error:  # a field of 128 KiB: this is not the delimiter
        return [], []
    return rows, starts


def _spare_cells_are_empty(rows: list[list[str]], header: Header) -> bool:
    spare = ["".join(row[len(header.names) :]).strip() for row in rows[header.data_row :]]
    return 2 * sum(map(bool, spare)) < len(spare)
