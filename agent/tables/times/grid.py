"""A file's period, and readings at uneven times put on a grid as the live sampler would."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offnorm.agent.errors import InputError
from offnorm.agent.tables.limits import MAX_ROWS
from offnorm.agent.times import SECOND, format_duration
from offnorm.models.rows import Ints

_JITTER = 0.25  # of a period
_ROUND = [3600 * SECOND, 60 * SECOND, 10 * SECOND, SECOND, 100_000, 10_000, 1000, 1]


def usual_step(times: Ints) -> int | None:
    """The typical time from row to row, rounded where jitter blurs it."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        return None
    middle = int(np.quantile(steps, 0.5, method="lower"))
    near = steps[np.abs(steps - middle) <= _JITTER * middle]
    if 2 * (near == middle).sum() > len(near):
        return middle
    mean = float(near.mean())
    slack = max(0.01 * mean, 3 * float(near.std()) / len(near) ** 0.5)
    return next(r for size in _ROUND if abs((r := round(mean / size) * size) - mean) <= slack)


def is_even(times: Ints, period: int | None = None) -> bool:
    """Most rows are one period apart, by default their usual step, and the rest are gaps."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    period = period or usual_step(times)
    if period is None or not len(steps):
        return True
    share = (np.abs(steps - period) <= _JITTER * period).mean()
    return bool(share >= 0.8 or (share >= 0.5 and not (steps % period).any()))


def slots(times: Ints, period: int) -> Ints:
    """Whole periods since the epoch that cover the readings, but not a long silence of them all."""
    steps = np.diff(times)
    if (steps < 0).any():
        raise InputError("its batches overlap in time, so it cannot be put on one grid")
    silence = max(10 * period, 20 * int(np.quantile(steps, 0.9)) if len(steps) else 0)
    breaks = np.flatnonzero(steps > silence)
    first = -(-times[np.r_[0, breaks + 1]] // period)
    last = -(-times[np.r_[breaks, -1]] // period)
    if (count := int((last - first + 1).sum())) > MAX_ROWS:
        raise InputError(
            f"a period of {format_duration(period)} gives {count:,} rows, over the limit of "
            f"{MAX_ROWS:,}; choose a longer one"
        )
    runs = zip(first * period, last * period, strict=True)
    return np.concatenate([np.arange(start, end + 1, period) for start, end in runs])


class Held:
    """One column's readings, which answer: what was the last value at or before t?"""

    def __init__(self, unknown: NDArray[Any]) -> None:
        self._values = unknown  # [0] holds before the first of `_times`
        self._times: Ints = np.empty(0, dtype=np.int64)

    def advance(self, times: Ints, values: NDArray[Any]) -> None:
        """Takes the next readings, and forgets all but the last of those before."""
        self._times, self._values = times, np.concatenate([self._values[-1:], values])

    def at(self, times: Ints) -> NDArray[Any]:
        return self._values[np.searchsorted(self._times, times, side="right")]


def own_period(times: Ints) -> int | None:
    """None for a single row. Refuses uneven times, whose period only the user knows."""
    step = usual_step(times)
    if step is not None and not is_even(times, step):
        raise InputError(
            f"its times are uneven (typically {format_duration(step)} apart); choose the period "
            "to sample it at, such as --period 1m"
        )
    return step


def slots_if_needed(times: Ints, period: int, resample: bool) -> Ints | None:
    """None where the rows are samples at this period as they stand."""
    step = usual_step(times)
    # A handful of jittery rows cannot show their period to within 2 %.
    if step is None or (
        is_even(times, period) and (abs(step - period) <= period / 50 or len(times) < 30)
    ):
        return None
    if is_even(times, step) and (step > period or not resample):
        way_out = (
            f"pass --resample to take its last values every {format_duration(period)}"
            if step < period
            else "export it at the shorter period, or train at its own"
        )
        raise InputError(
            f"its rows are {format_duration(step)} apart, not {format_duration(period)}; {way_out}"
        )
    return slots(times, period)
