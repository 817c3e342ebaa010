"""A file's rows in the order they happened, whatever order and clock they were saved in."""

from dataclasses import dataclass

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.tables.times import stamps
from offnorm.agent.tables.times.column import Note
from offnorm.agent.tables.times.stamps import HOUR, NO_TIME
from offnorm.agent.times import DAY, SECOND, format_duration, format_time
from offnorm.models.rows import Flags, Ints, Labels

MINUTE = 60 * SECOND


def oldest_first(times: Ints, utc: Flags, zone: str | None) -> tuple[Ints, Ints]:
    """The rows that have a time, from the file's older end, and their times in UTC."""
    rows = np.flatnonzero(times != NO_TIME)
    steps = np.diff(times[rows])
    if (steps < 0).sum() > (steps > 0).sum():
        rows = rows[::-1]
    times, local = times[rows], ~utc[rows]
    if zone:
        converted = stamps.to_utc(times[local], zone)
        if (skipped := converted == NO_TIME).any():
            raise InputError(
                f"{_on_the_wall(times[local][skipped.argmax()])} never came in {zone}, where the "
                "clocks went forward; if the file keeps one offset all year, leave out --timezone"
            )
        times[local] = converted
    elif local.all():
        _refuse_a_clock_change(times)
    return rows, times


def _refuse_a_clock_change(times: Ints) -> None:
    """Once a year, at night, local time steps back by an hour less a step."""
    steps = np.diff(times)
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else DAY
    back = (steps >= -HOUR) & (steps <= max(usual, min(10 * usual, HOUR / 2)) - HOUR)
    # Once sorted, it has each time of that hour twice instead.
    repeats = np.flatnonzero(steps == 0)
    if 1 < len(repeats) == HOUR // usual and np.ptp(times[repeats]) < HOUR < np.ptp(times):
        back[repeats[0]] = True
    back &= (times[1:] + HOUR) % DAY < 5 * HOUR
    yearly = (np.diff(times[1:][back]) > 300 * DAY).all()
    shuffled = (steps < 0).sum() > 10 + back.sum()
    if usual <= HOUR and back.any() and yearly and not shuffled:
        raise InputError(
            f"the hour from {_on_the_wall(times[back.argmax() + 1])} comes twice, as when clocks "
            "go back; name the zone, such as --timezone Europe/Berlin (or --timezone UTC)"
        )


def _on_the_wall(time: int) -> str:
    return format_time(time).replace("T", " ").removesuffix("Z")


@dataclass(frozen=True)
class Timeline:
    """Each timed row in order: its place in the file, and its time.

    copies: how many rows have that time, on the last of them, which is the sample; 0 on the rest.
    """

    rows: Ints
    times: Ints
    copies: Ints


def put_in_order(
    rows: Ints, times: Ints, batches: Labels | Ints | None, period: int | None, note: Note
) -> Timeline:
    """`batches` labels the same rows. Batches may overlap in time, and are kept whole."""
    back = np.diff(times) < 0
    if batches is not None:
        back &= batches[1:] == batches[:-1]
    if back.any():
        note(f"sorted the rows by time; it goes back at {format_time(times[back.argmax() + 1])}")
        order = np.argsort(times, kind="stable")
        rows, times, batches = rows[order], times[order], None
    ends = np.diff(times) != 0
    if batches is not None:
        ends |= batches[1:] != batches[:-1]
    last = np.flatnonzero(np.r_[ends, True])
    copies = np.diff(np.r_[-1, last])
    if len(last) > 1 and np.median(copies[1:-1] if len(last) > 2 else copies) > 1:
        return Timeline(rows, _spread(times[last], copies, period, note), np.ones_like(rows))
    if len(last) == 1 and len(rows) > 2:
        raise InputError("every row has the same time; choose another column with --time-column")
    if len(last) < len(rows):
        first = format_time(times[last[(copies > 1).argmax()]])
        note(f"{len(rows) - len(last):,} rows repeat a time, from {first}; the last one counts")
    counts = np.zeros_like(rows)
    counts[last] = copies
    return Timeline(rows, times, counts)


def _spread(times: Ints, copies: Ints, period: int | None, note: Note) -> Ints:
    """Gives back the seconds that a spreadsheet dropped."""
    tick = int(np.median(np.diff(times)))
    usual = int(np.median(copies[1:-1]) if len(copies) > 2 else copies.max())
    # Two or three rows a minute may as well be two or three units in one file.
    plain = tick == MINUTE and usual >= 6
    step = max(1, tick // usual)
    if tick not in (SECOND, MINUTE, HOUR, DAY):
        raise InputError(f"{usual} rows share each time; keep one unit's rows, one for each time")
    if not plain and (period is None or abs(period - step) > step / 10):
        raise InputError(
            f"{usual} rows share each time; if they are one unit's, evenly spaced with the "
            f"times cut short, pass --period {format_duration(step)}"
        )
    note(f"{usual} rows share each time; took them as {format_duration(step)} apart")
    place = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
    place[: copies[0]] += max(0, usual - copies[0])  # the file starts part-way through a minute
    late: Ints = place * tick // np.repeat(np.maximum(copies, usual), copies)
    return np.repeat(times, copies) + late
