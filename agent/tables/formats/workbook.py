"""A sheet of an xlsx workbook, as cells."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.formats.header import HEAD_ROWS, NO_TABLE, Header, find_header
from offnorm.agent.tables.limits import BLOCK_VALUES, MAX_WORKBOOK_BYTES, check_held
from offnorm.agent.tables.names import listed, shorten


class Workbook:
    points_are_decimal = True

    def __init__(self, path: Path, dialect: Dialect) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise InputError(
                        f"unpacks to over the limit of {MAX_WORKBOOK_BYTES >> 20} MiB for a "
                        "workbook; save it as CSV"
                    )
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            sheet, header = self._choose(book, dialect.sheet)
            rows = sheet.to_python(skip_empty_area=False)
        except (zipfile.BadZipFile, CalamineError) as error:
            raise InputError(f"not a workbook that can be read: {error}") from None
        self.names, self._skip = header.names, header.data_row
        self._columns = []
        for name, column in zip(self.names, zip(*rows[self._skip :], strict=True), strict=True):
            _refuse_swapped_dates(name, column)
            self._columns.append(pa.array(map(_cell_text, column), pa.string()))

    @staticmethod
    def _choose(book: CalamineWorkbook, wanted: str | None) -> tuple[CalamineSheet, Header]:
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"no sheet {shorten(wanted)}; it has {listed(book.sheet_names)}")
        tables = {}
        for name in book.sheet_names if wanted is None else [wanted]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            bottom, right = sheet.end or (0, 0)
            check_held(bottom * right, "a sheet; delete stray cells, or save it as CSV")
            head = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)
            if header := find_header([list(map(_cell_text, row)) for row in head]):
                tables[name] = sheet, header
        if len(tables) > 1:
            raise InputError(f"sheets {listed(list(tables))} all hold tables; choose with --sheet")
        if not tables:
            raise InputError(NO_TABLE)
        return tables.popitem()[1]

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        size = BLOCK_VALUES // len(self.names) + 1
        for start in range(0, len(self._columns[0]), size):
            yield [self._columns[column].slice(start, size) for column in columns]

    def place(self, row: int) -> str:
        return f"row {self._skip + row + 1}"


def _refuse_swapped_dates(name: str, column: Sequence[object]) -> None:
    """In another country's spreadsheet, 03/04 becomes the wrong date and 13/04 stays text."""
    if not set(map(type, column)) & {date, datetime}:
        return
    texts = (cell for cell in column if isinstance(cell, str))
    left = next((cell for cell in texts if re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", cell)), None)
    if left and all(cell.day <= 12 for cell in column if isinstance(cell, date)):
        raise InputError(
            f"column {shorten(name)} has dates, and text such as {shorten(left)}, as when a "
            "spreadsheet has swapped day and month; use the file that it was made from"
        )


def _cell_text(value: object) -> str:
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
