"""When to retrain: "never", an interval, or a line that means what it means to crontab(5)."""

import re
from dataclasses import dataclass

from offnorm.agent.errors import InputError
from offnorm.agent.times import SECOND, parse_duration

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


@dataclass(frozen=True)
class Cron:
    """The values at which each field matches. Weekday 0 is Sunday.

    either_day: both the day of the month and the weekday are restricted, so either will do.
    """

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]
    either_day: bool


Schedule = Cron | int | None
"""A crontab line, an interval in microseconds, or never."""


def parse_schedule(text: str) -> Schedule:
    """Raises ValueError."""
    line = text.strip().lower()
    if line == "never":
        return None
    fields = _SHORTHANDS.get(line, line).split()
    if len(fields) == 5:
        return _cron(text, *fields)
    try:
        interval = parse_duration(line)
    except InputError:
        raise ValueError(
            f'{text!r} is not a crontab line of five fields such as "0 3 * * sun",'
            ' an interval such as "6h", or "never"'
        ) from None
    if interval < SECOND:
        raise ValueError(f'{text!r} is too often; the shortest interval is "1s"')
    return interval


def _cron(text: str, minute: str, hour: str, day: str, month: str, weekday: str) -> Cron:
    # Sunday is 7 as well as 0, so that a range can end on it.
    weekday = re.sub(r"(?<!sun)-sun", "-7", weekday)
    cron = Cron(
        _values("minute", minute, 0, 59),
        _values("hour", hour, 0, 23),
        _values("day of the month", day, 1, 31),
        _values("month", month, 1, 12, _MONTHS),
        tuple(sorted({each % 7 for each in _values("weekday", weekday, 0, 7, WEEKDAYS)})),
        either_day=not day.startswith("*") and not weekday.startswith("*"),
    )
    if not cron.either_day and cron.days[0] > max(_LONGEST_MONTHS[m - 1] for m in cron.months):
        raise ValueError(f"{text!r} would never run: there is no such date")
    return cron


def _values(
    what: str, field: str, low: int, high: int, names: tuple[str, ...] = ()
) -> tuple[int, ...]:
    def number(word: str) -> int:
        value = low + names.index(word) if word in names else int(word) if word.isdigit() else -1
        if not low <= value <= high:
            named = f", or {names[0]} to {names[-1]}" if names else ""
            raise ValueError(f"the {what} is {word!r}; it must be {low} to {high}{named}")
        return value

    values: set[int] = set()
    for part in field.split(","):
        match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(0*[1-9]\d?))?", part, re.ASCII)
        if match is None:
            raise ValueError(f"the {what} is {field!r}; write it like *, 5, 1-5, 1,3 or */2")
        first, last, step = match.groups()
        start = low if first is None else number(first)
        stop = number(last) if last else start if first and not step else high
        if stop < start:
            raise ValueError(f"the {what} range {part!r} runs backwards; write it as two ranges")
        values.update(range(start, stop + 1, int(step or 1)))
    return tuple(sorted(values))
