"""Cells as times: any order of day and month, any zone, and the numbers that stand for times."""

import re
import zoneinfo
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import DateOrder
from offnorm.agent.tables.names import fold
from offnorm.agent.times import DAY, SECOND
from offnorm.models.rows import Flags, Floats, Ints

HOUR = 3600 * SECOND
NO_TIME = np.iinfo(np.int64).min

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = (
    r"(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.? ?m\.?)?"
)
_STAMP = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?P<mark>[-/. ]) ?(?P<b>\d{{1,2}}|{_MONTH})(?:[-/.]|,? ) ?"
    rf"(?P<c>\d{{1,4}})(?:[t ,_]+{_CLOCK})?"
    r"\s*(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>\d\d?):?(?P<east_minute>\d\d)?)?$"
)
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[t _]?([0-2]\d):?(\d\d):?(\d\d)"
_TIME_NAME = re.compile(
    r"(utc|local|sample|event|source)?(date|time|date/?time|timestamp|ts|epoch|unixtime|zeit|datum"
    r"|zeitstempel|uhrzeit|fecha|hora|horodatage|heure)(utc|local|nan|ms|s)?([(\[].*)?"
)
_SPREADSHEET_EPOCH = 25_569  # days from a spreadsheet's day 0 to 1970


def names_time(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(fold(name)))


def is_stamp(cell: str) -> bool:
    # "1 234,5" and "1.234.567" are numbers; no date has a part of three digits.
    found = re.match(_STAMP, re.sub(_COMPACT, r"\1-\2-\3 \4:\5:\6", cell.lower()))
    return bool(found and len(found["c"]) != 3 and (len(found["c"]) > 1 or len(found["a"]) == 4))


def resembles_stamp(cell: str) -> bool:
    """It has a year and a time of day, in whatever form."""
    return bool(re.search(r"(19|20)\d\d", cell) and re.search(r"\d:\d\d", cell))


def is_clock(cell: str) -> bool:
    return ":" in cell and bool(re.fullmatch(_CLOCK, cell.lower()))


@dataclass(frozen=True)
class Stamps:
    """Times as they were written, before the date order and the zone are known.

    date:  (n, 3) the three parts as written; a month's name is minus its number.
    clock: (n,) since that date began, less any offset from UTC; NO_TIME if the cell is no time.
    zoned: (n,) the cell names its zone.
    dots:  the parts are joined by dots, which nobody writes month first.
    """

    date: np.typing.NDArray[np.int16]
    clock: Ints
    zoned: Flags
    dots: bool

    @classmethod
    def join(cls, blocks: Sequence["Stamps"]) -> "Stamps":
        return cls(
            np.concatenate([block.date for block in blocks]),
            np.concatenate([block.clock for block in blocks]),
            np.concatenate([block.zoned for block in blocks]),
            any(block.dots for block in blocks),
        )


def read_stamps(text: pa.Array) -> Stamps:
    """PyArrow reads ISO 8601. Any other form is taken apart by a pattern."""
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            text[:1].cast(kind)  # failing on every cell is slow
            clock = np.asarray(text.cast(kind).cast(pa.int64()))
            date = np.tile(np.array([1970, 1, 1], dtype=np.int16), (len(text), 1))
            return Stamps(date, clock, np.full(len(text), zone is not None), False)
    text = pc.replace_substring_regex(pc.utf8_lower(text), _COMPACT, r"\1-\2-\3 \4:\5:\6")
    found = pc.extract_regex(pc.replace_substring(text, "\u202f", " "), _STAMP)

    def part(name: str) -> pa.Array:
        return pc.struct_field(found, name).fill_null("")

    def says(name: str, word: str) -> Flags:
        return np.asarray(pc.equal(part(name), word), dtype=bool)

    def number(cells: pa.Array) -> Ints:
        return np.asarray(pc.ascii_lpad(cells, 1, "0").cast(pa.int64()))

    def date_part(name: str) -> Ints:
        coded = part(name).dictionary_encode()
        words = coded.dictionary.to_pylist()
        codes = [-1 - _MONTHS.index(w[:3]) if w.isalpha() else int(w or 0) for w in words]
        return np.array(codes, dtype=np.int64).take(np.asarray(coded.indices))

    hour, minute, second = (number(part(name)) for name in ("hour", "minute", "second"))
    valid = np.asarray(found.is_valid()) & (minute < 60) & (second <= 60)
    valid &= (hour < 24) | ((hour == 24) & (minute == 0))
    hour = np.where(says("half", ""), hour, hour % 12 + 12 * says("half", "p"))
    east = (60 * number(part("east")) + number(part("east_minute"))) * (1 - 2 * says("sign", "-"))
    micro = number(pc.utf8_slice_codeunits(pc.ascii_rpad(part("fraction"), 6, "0"), 0, 6))
    clock = (3600 * hour + 60 * (minute - east) + second) * SECOND + micro
    return Stamps(
        np.column_stack([date_part(name) for name in "abc"]).astype(np.int16),
        np.where(valid, clock, NO_TIME),
        ~(says("utc", "") & says("sign", "")),
        bool(says("mark", ".").any()),
    )


def to_times(stamps: Stamps, order: DateOrder | None, *, evenly_spaced: bool = True) -> Ints:
    """Microseconds on the file's own clock, or NO_TIME. Refuses dates that read two ways."""
    orders: list[DateOrder] = ["dmy", "ymd"] if stamps.dots else ["dmy", "mdy", "ymd"]
    if order:
        return _in_order(stamps, order)
    readings = {order: _in_order(stamps, order) for order in orders}
    counts = {order: int((times != NO_TIME).sum()) for order, times in readings.items()}
    best = {order: t for order, t in readings.items() if counts[order] == max(counts.values())}
    if not max(counts.values()):
        return readings["dmy"]
    # Read the wrong way round, the step from one day to the next is a month or a year.
    spans = {order: int(np.ptp(times[times != NO_TIME])) for order, times in best.items()}
    first, *others = sorted(best, key=spans.__getitem__)
    rivals = [
        order
        for order in others
        if not (evenly_spaced and spans[order] > 5 * spans[first])
        and not np.array_equal(best[order], best[first])
    ]
    if rivals:
        row = int((best[first] != best[rivals[0]]).argmax())
        days = [str(np.datetime64(int(best[o][row]) // DAY, "D")) for o in (first, rivals[0])]
        raise InputError(
            f"its dates read two ways, as {days[0]} or as {days[1]}; "
            f"say which with --date-order {first} or --date-order {rivals[0]}"
        )
    return best[first]


def _in_order(stamps: Stamps, order: DateOrder) -> Ints:
    # A date repeats for many rows, so work out each run of it once.
    starts = np.flatnonzero(np.r_[True, (stamps.date[1:] != stamps.date[:-1]).any(axis=1)])
    a, b, c = stamps.date[starts].astype(np.int64).T
    # A four-digit year or a month's name settles the order of its own cell.
    year_first = (a > 99) | ((order == "ymd") & (c <= 99) & (a >= 0) & (b >= 0))
    month_first = ~year_first & (b >= 0) & ((a < 0) | (order == "mdy"))
    year = np.where(year_first, a, c)
    year = np.where(year < 100, year + np.where(year < 70, 2000, 1900), year)
    month = np.abs(np.where(month_first, a, b))
    day = np.where(year_first, c, np.where(month_first, b, a))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid = (month >= 1) & (month <= 12) & (year >= 1900) & (days.astype(months.dtype) == months)
    lengths = np.diff(np.r_[starts, len(stamps.clock)])
    valid = np.repeat(valid, lengths) & (stamps.clock != NO_TIME)
    return np.where(valid, np.repeat(days.astype(np.int64) * DAY, lengths) + stamps.clock, NO_TIME)


def from_numbers(values: Floats) -> tuple[Ints, bool] | None:
    """Unix time or a spreadsheet's days, and whether that is UTC. None for other numbers."""
    known = ~np.isnan(values)
    if known.sum() < 2:
        return None
    low, high = values[known].min(), values[known].max()
    if low > 29_000 and high < 73_000 and np.median(np.abs(np.diff(values[known]))) < 0.9:
        # Days are saved with about ten digits, which blurs the time by a few hundredths.
        tick = SECOND if np.ptp(values[known]) * DAY > 0.9 * SECOND * known.sum() else 1000
        times, utc = np.round((values - _SPREADSHEET_EPOCH) * DAY / tick) * tick, False
    elif scales := [s for s in (1e6, 1e3, 1, 1e-3) if low * s > 6e14 and high * s < 4.2e15]:
        times, utc = np.round(values * scales[0]), True
    else:
        return None
    return np.where(known, np.nan_to_num(times).astype(np.int64), NO_TIME), utc


def serial_dates(days: Floats) -> pa.Array:
    """A spreadsheet's whole days, as text."""
    since_1970 = pa.array(np.floor(days) - _SPREADSHEET_EPOCH, from_pandas=True)
    return since_1970.cast(pa.int32()).cast(pa.date32()).cast(pa.string()).fill_null("")


def to_utc(local: Ints, zone: str) -> Ints:
    """Local times, oldest first. NO_TIME for a time that the clocks skipped."""
    try:
        zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"--timezone {zone} is unknown; it is a name like Europe/Berlin") from None
    naive = pa.array(local, pa.timestamp("us"))

    def assume(which: str) -> Ints:
        aware = pc.assume_timezone(naive, zone, ambiguous=which, nonexistent=which)
        return np.asarray(aware.cast(pa.int64()))

    early, late = assume("earliest"), assume("latest")
    times = np.where(late - early == 1, NO_TIME, early)
    # In the hour that comes twice, the second pass starts where the clock steps back.
    twice = np.flatnonzero(late - early > 1)
    for run in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1):
        steps = np.diff(local[run])
        if (steps < 0).any():
            second = run[steps.argmin() + 1 :]
        else:  # sorted by local time, so that the passes take turns
            first = np.searchsorted(local[run], local[run], "left")
            end = np.searchsorted(local[run], local[run], "right")
            second = run[2 * np.arange(len(run)) >= first + end]
        times[second] = late[second]
    return times
