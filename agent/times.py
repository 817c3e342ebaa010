"""Times and durations as users write them. Inside, both are whole microseconds."""

import re
import time
from datetime import UTC, datetime, timedelta

from offnorm.agent.errors import InputError

SECOND = 1_000_000
DAY = 86_400 * SECOND
EARLIEST, LATEST = -(2**62), 2**62
_UNITS = {"d": DAY, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": 1000}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def wall_clock() -> int:
    return time.time_ns() // 1000


def parse_duration(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)\s*", text)
    duration = round(float(match[1]) * _UNITS[match[2]]) if match else 0
    if not 0 < duration <= 36_500 * DAY:
        raise InputError(f'{text!r} is not a duration such as "100ms", "30s", "3m", "1h" or "7d"')
    return duration


def format_duration(duration: int) -> str:
    """Exactly, in the form that `parse_duration` reads."""
    for unit, size in _UNITS.items():
        if duration % size == 0:
            return f"{duration // size}{unit}"
    return f"{duration / 1000}ms"


def describe_duration(duration: int) -> str:
    """Roughly, for a sentence: "4 min 12 s"."""
    minutes, seconds = divmod(round(duration / SECOND), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def from_datetime(moment: datetime) -> int:
    """A time that names no zone is UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def to_datetime(moment: int) -> datetime:
    return _EPOCH + int(moment) * _MICROSECOND


def parse_time(text: str) -> int:
    try:
        return from_datetime(datetime.fromisoformat(text))
    except ValueError:
        raise InputError(f"{text!r} is not a time such as 2026-03-01T06:30:00Z") from None


def format_time(moment: int) -> str:
    return to_datetime(moment).isoformat().replace("+00:00", "Z")
