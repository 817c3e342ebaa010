"""Cells as numbers. A status word is a missing value; a number is never misread."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.samples import STATE_WORDS
from offnorm.agent.tables.dialect import Decimal
from offnorm.agent.tables.names import shorten
from offnorm.agent.tables.strings import as_text, matches
from offnorm.models.rows import Floats


def _number(mark: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} '\x{{2019}}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


_NUMBER: dict[Decimal, str] = {"point": _number(".", ","), "comma": _number(",", ".")}
_OTHER: dict[Decimal, Decimal] = {"point": "comma", "comma": "point"}
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]*(?:[eE][+-]?\d+)?(?: ?(%|°\w?)| ([^\d\s]\S{0,11}))")


class MisfitError(InputError):
    """A cell that cannot be read. The caller knows on which line `row` is."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def _tidy(cells: pa.Array) -> pa.Array:
    text = as_text(cells)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        # No-break spaces, full-width digits and the typographer's minus.
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    if matches(text, r"[($€£]|-$").any():
        # A spreadsheet's accounting formats: $12.5, and (12.5) or 12.5- below zero.
        text = pc.replace_substring_regex(text, r" ?[$€£] ?", "")
        text = pc.replace_substring_regex(text, r"^\(([\d.,' ]+)\)$", r"-\1")
        text = pc.replace_substring_regex(text, r"^([\d.,' ]+)-$", r"-\1")
    return text


def find_decimal(columns: Sequence[pa.Array], points_are_decimal: bool) -> Decimal:
    """The decimal mark that most of the telling cells have: 12,5 tells, and 1,234 does not."""
    text = _tidy(pa.chunked_array(columns, pa.string()).combine_chunks())
    text = pc.replace_substring_regex(text, r"(\d) ?[^\d\s.,eE:/+-][^\d\s]*\d?$", r"\1")
    point, comma = matches(text, _NUMBER["point"]), matches(text, _NUMBER["comma"])
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if points or commas:
        return "point" if points >= commas else "comma"
    open_cells = point & matches(text, "," if points_are_decimal else "[.,]")
    if open_cells.any():
        raise InputError(
            f"{shorten(text[int(open_cells.argmax())].as_py())} may have a decimal mark or a "
            "thousands mark; say which with --decimal point or --decimal comma"
        )
    return "point"


def _find_unit(cells: pa.Array) -> str:
    """The unit that is typed beside most numbers of a column, as in "12.5 bar", or ""."""
    texts = [cell for cell in _tidy(cells[:50]).to_pylist() if cell]
    units = Counter(found[1] or found[2] for cell in texts if (found := _WITH_UNIT.fullmatch(cell)))
    return next((unit for unit, count in units.items() if 2 * count > len(texts)), "")


class Notation(NamedTuple):
    """How a column is written: with a unit beside each number, or as states, like ON and OFF."""

    unit: str = ""
    states: bool = False

    @classmethod
    def of(cls, first_cells: pa.Array) -> "Notation":
        """Among measurements, OFF is a status word like any other."""
        if not (pa.types.is_string(first_cells.type) or pa.types.is_large_string(first_cells.type)):
            return cls()
        text = as_text(first_cells)
        worded = not matches(text, r"\d").any() and np.isfinite(read_states(text)).any()
        return cls(_find_unit(text), bool(worded))


def read_states(cells: pa.Array) -> Floats:
    """NaN for any other word."""
    known = pc.index_in(pc.ascii_lower(as_text(cells)), pa.array(list(STATE_WORDS)))
    return np.asarray(
        pa.array(list(STATE_WORDS.values())).take(known).to_numpy(zero_copy_only=False)
    )


def read_numbers(cells: pa.Array, decimal: Decimal, unit: str = "") -> Floats:
    """NaN wherever a cell is empty, a word or not finite. True and false are 1 and 0."""
    values = np.array(_cast(cells, decimal, unit).to_numpy(zero_copy_only=False))
    values[np.isinf(values)] = np.nan
    return values


def _cast(cells: pa.Array, decimal: Decimal, unit: str) -> pa.Array:
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    if decimal == "point" or not is_text:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.float64(), safe=False)
    text = _tidy(cells)
    if unit:
        text = pc.replace_substring_regex(text, rf" ?\Q{unit}\E$", "")
    valid = matches(text, _NUMBER[decimal])
    rest = text.filter(~valid)
    if (other := matches(rest, _NUMBER[_OTHER[decimal]])).any():
        row = int(np.flatnonzero(~valid)[other.argmax()])
        raise MisfitError(
            row,
            f"{shorten(text[row].as_py())} has a decimal {_OTHER[decimal]} where the file is read "
            f"with a decimal {decimal}; mend the cell, or pass --decimal {_OTHER[decimal]}",
        )
    digits = pc.if_else(valid, text, None)
    for group in ("," if decimal == "point" else ".", " ", "'", "\u2019"):
        digits = pc.replace_substring(digits, group, "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    truth = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
    return pc.coalesce(numbers, truth.cast(pa.float64()))
