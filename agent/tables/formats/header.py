"""Where the table starts: its column names, among title, group and unit rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from offnorm.agent.tables.escaping import from_cell
from offnorm.agent.tables.times.stamps import is_stamp, names_time

HEAD_ROWS = 200
NO_TABLE = "found no row of column names with rows of data below it"
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,\s]*([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Header:
    names: list[str]
    data_row: int  # counted from 0 among the rows given; unit rows lie before it


def find_header(rows: Sequence[Sequence[str]]) -> Header | None:
    """The names above the first run of data rows, or None if there is no such thing."""
    filled = [(at, cells) for at, row in enumerate(rows) if (cells := _filled(row))]
    data = [_is_data(cells) for _, cells in filled]
    for first in range(1, len(filled)):
        if data[first - 1] or not all(data[first : first + 3]):
            continue
        # Export details such as "Start, 2026-03-01" look like data, but are narrower.
        width = len(filled[first][1])
        if 2 * width < max(len(cells) for _, cells in filled[first:]) and not _heads(filled, first):
            continue
        top = first - 1
        while top and not data[top - 1]:
            top -= 1
        # Groups and units repeat themselves or leave cells empty; names do neither.
        at, cells = max(filled[top:first], key=lambda row: _distinction(row[1]))
        if 2 * len(cells) >= width:
            return Header([from_cell(cell) for cell in rows[at]], filled[first][0])
    return None


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _heads(filled: list[tuple[int, list[str]]], first: int) -> bool:
    """A row above is as wide as any below, so the narrow data rows are only sparse."""
    widths = [len(cells) for _, cells in filled]
    return max(widths[:first]) >= max(widths[first:]) - 1


def _is_data(cells: list[str]) -> bool:
    if any(map(is_stamp, [*cells[:4], cells[-1]])):
        return True
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return 4 * numbers >= len(cells) and not names_time(cells[0])


def _distinction(cells: list[str]) -> tuple[float, bool]:
    units = sum(cell[0] in "[(" for cell in cells)
    return len(set(cells)) - units / 2, any(map(names_time, cells))
