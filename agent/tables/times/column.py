"""Where a file keeps its times, and what they say."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Decimal, Dialect
from offnorm.agent.tables.formats.cells import Cells
from offnorm.agent.tables.limits import check_length
from offnorm.agent.tables.names import fold, listed, shorten
from offnorm.agent.tables.numbers import read_numbers
from offnorm.agent.tables.strings import as_text, matches
from offnorm.agent.tables.times import stamps
from offnorm.agent.tables.times.stamps import NO_TIME, Stamps
from offnorm.agent.times import DAY
from offnorm.models.rows import Flags, Ints

Note = Callable[[str], None]


@dataclass(frozen=True)
class TimeColumn:
    """Where a file keeps its times: in one column, or in a date and a time of day."""

    columns: list[int] = field(default_factory=list)
    numeric: bool = False
    serial_date: bool = False

    def text(self, block: list[pa.Array]) -> pa.Array:
        if len(block) == 1:
            return as_text(block[0])
        date, time = map(as_text, block)
        if self.serial_date:
            date = stamps.serial_dates(read_numbers(date, "point"))
        date = pc.replace_substring_regex(date, r"[T ]00:00:00[.0]*$", "")
        return as_text(pc.binary_join_element_wise(date, time, " "))


def find_time_column(
    names: list[str], sample: list[pa.Array], allowed: list[int], chosen: bool, decimal: Decimal
) -> TimeColumn:
    """Among the `allowed` columns, of which there is one if the user has `chosen`."""
    heads = [[cell for cell in as_text(cells[:20]).to_pylist() if cell] for cells in sample]

    def mostly(test: Callable[[str], bool], at: int) -> bool:
        return 2 * sum(map(test, heads[at])) > len(heads[at])

    def may_be_time(at: int) -> bool:
        if not at and not names[at] and stamps.from_numbers(read_numbers(sample[at], decimal)):
            return True
        oddly_written = mostly(stamps.resembles_stamp, at) and len(set(heads[at])) > 1
        return oddly_written or stamps.names_time(names[at])

    dated = [at for at in allowed if mostly(stamps.is_stamp, at)]
    clocks = [at for at in range(len(names)) if mostly(stamps.is_clock, at)]
    if len(dated) > 1:
        dated = _choose(names, sample, dated)
    if dated:
        since = stamps.read_stamps(pa.array(heads[dated[0]])).clock
        midnights = not (since[since != NO_TIME] % DAY).any()
        return TimeColumn(dated + clocks[:1] if midnights else dated)
    for at in (at for at in allowed if chosen or may_be_time(at)):
        values = read_numbers(sample[at], decimal)
        if stamps.from_numbers(values):
            whole_days = bool(clocks) and not (values % 1 > 0).any() and np.nanmax(values) < 1e5
            return (
                TimeColumn([at, clocks[0]], serial_date=True)
                if whole_days
                else TimeColumn([at], True)
            )
        if chosen or (heads[at] and np.isnan(values).all() and at not in clocks):
            raise InputError(
                f"column {shorten(names[at]) if names[at] else at + 1} holds "
                f"{listed(heads[at][:1]) or 'nothing'}, "
                "which is no date and time; write them like 2026-03-01 06:30:00"
            )
        # Elapsed hours, a count of samples or a time of day: the rows are evenly spaced.
        values = np.array(heads[at]) if at in clocks else values
        if (values[1:] < values[:-1]).sum() > 0.8 * len(values):
            raise InputError(f"column {shorten(names[at])} runs backwards; sort it oldest first")
    return TimeColumn()


def _choose(names: list[str], sample: list[pa.Array], dated: list[int]) -> list[int]:
    if all(sample[at].equals(sample[dated[0]]) for at in dated):
        return dated[:1]
    if dated == list(range(dated[0], len(names) - 1, 2)):
        raise InputError(
            "each tag has a time column of its own; export it with one time column, "
            "or with one row per time, tag and value"
        )
    named = [at for at in dated if stamps.names_time(names[at]) or not names[at]]
    if len(named) > 1:
        named = [at for at in named if fold(names[at]) != "date"]
    if len(named) != 1:
        raise InputError(
            f"columns {listed([names[at] for at in dated])} all hold times; "
            "choose with --time-column"
        )
    return named


def read_times(
    cells: Cells, clock: TimeColumn, dialect: Dialect, decimal: Decimal, note: Note
) -> tuple[Ints, Flags]:
    """Each row's time on the file's own clock, or NO_TIME, and whether that is UTC already."""
    written, numbers, digits, words = [], [], [], []
    count = 0
    for block in cells.read(clock.columns):
        text = clock.text(block)
        check_length(count := count + len(text))
        digits.append(matches(text, r"^\W*\d|\d:\d\d|^#"))
        words.append(matches(text, "."))
        if clock.numeric:
            numbers.append(read_numbers(block[0], decimal))
        else:
            written.append(stamps.read_stamps(text))
    if clock.numeric:
        if not (found := stamps.from_numbers(np.concatenate(numbers))):
            raise InputError("its time column mixes Unix or spreadsheet times with other numbers")
        times, utc = found[0], np.full(count, found[1])
    else:
        joined = Stamps.join(written)
        times, utc = stamps.to_times(joined, dialect.date_order), joined.zoned
    timeless = times == NO_TIME
    if timeless.all() and not np.concatenate(digits).any():
        raise InputError("no row has a time")
    if (damaged := timeless & np.concatenate(digits)).any():
        row = int(damaged.argmax())
        order = f" in the order {dialect.date_order}" if dialect.date_order else ""
        raise InputError(
            f"{cells.place(row)}: {shorten(_cell_at(cells, clock, row))} is not a time{order} "
            "like the others; mend or delete the row"
        )
    if (skipped := np.flatnonzero(timeless & np.concatenate(words))).size:
        note(f"passed over rows with no time: {len(skipped):,}, from {cells.place(skipped[0])}")
    # Empty rows are no news, but values whose time is empty would be lost.
    if (blank := np.flatnonzero(timeless & ~np.concatenate(words))).size:
        _note_untimed(cells, blank, note)
    return times, utc


def _note_untimed(cells: Cells, rows: Ints, note: Note) -> None:
    start, found = 0, list[int]()
    for block in cells.read(range(len(cells.names))):
        here = rows[slice(*np.searchsorted(rows, [start, start + len(block[0])]))]
        if len(here):
            filled = [matches(as_text(column.take(here - start)), r"\d") for column in block]
            found += here[np.any(filled, axis=0)].tolist()
        start += len(block[0])
    if found:
        note(f"passed over rows whose time is empty: {len(found):,}, from {cells.place(found[0])}")


def _cell_at(cells: Cells, clock: TimeColumn, row: int) -> str:
    for block in cells.read(clock.columns):
        if row < len(block[0]):
            break
        row -= len(block[0])
    return str(clock.text(block)[row].as_py())
