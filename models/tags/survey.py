"""How each tag behaved in the history: whether it moved, how long it rested, and what is odd."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from offnorm.models.rows import Flags, Floats, Ints

LEAST_PRESENT = 0.2
"""A tag is watched if it has a value in this share of the rows."""
_RUNS_PER_ODD_ONE, _MOST_ODD_RUNS = 25, 2
"""One run of equal values in so many, and so many at most, may have been a freeze."""
_ROUNDING = 1e-9
_SMOOTH = 0.7
"""The autocorrelation of a tag's steps above which it has probably been averaged."""
_STEEP_DIGITS, _BEND_DIGITS, _BEND_SHARE = 20, 1.5, 0.002
_STRAIGHT_SHARE, _LEAST_STRAIGHT = 0.2, 30


@dataclass(frozen=True, eq=False)
class Profile:
    """How each tag behaved in training; every field is (tags,).

    moved:       it took more than one value. If not, `value` is that one, or NaN if it had none.
    longest_run: the most samples in a row with one value in normal running, a freeze or two aside.
    """

    moved: Flags
    value: Floats
    longest_run: Ints

    def joined(self, earlier: "Profile", places: Ints) -> "Profile":
        """Adds what was known before. `places` has each tag's place then, or -1 if it is new."""
        value = np.where(places < 0, np.nan, earlier.value[places])
        return Profile(
            self.moved | (earlier.moved[places] & (places >= 0)) | (np.abs(self.value - value) > 0),
            np.where(np.isnan(self.value), value, self.value),
            np.maximum(self.longest_run, earlier.longest_run[places] * (places >= 0)),
        )


class Trait(StrEnum):
    """Each is the start of a sentence that goes on to name the tags."""

    MISSING = "Not watched, because they were nearly always missing"
    CONSTANT = "Not watched, because they never moved"
    DUPLICATE = "Copies of other tags"
    STEPWISE = "Stepwise or slowly updated"
    INTERPOLATED = "Interpolated, it seems, so live values may be noisier than the model expects"
    AVERAGED = "Very smooth; if a historian averaged them, live values will be noisier"


UNWATCHED = (Trait.MISSING, Trait.CONSTANT)


def profile_of(readings: Floats, normal: Flags) -> Profile:
    """From the readings (n, tags). `normal` are the rows outside stops and upsets."""
    low, high = (extreme.reduce(readings, initial=np.nan) for extreme in (np.fmin, np.fmax))
    longest = [_longest_run(column[normal & ~np.isnan(column)]) for column in readings.T]
    return Profile(high > low, low, np.array(longest, np.int64))


def _longest_run(x: Floats) -> int:
    if not len(x):
        return 0
    ends = np.append(np.flatnonzero(np.diff(x)), len(x) - 1)
    runs = np.diff(ends, prepend=-1)
    # A valve may well rest at an end stop. Elsewhere, a rest must recur to be a habit.
    at_an_end = (x[ends] == x.min()) | (x[ends] == x.max())
    odd = min(len(runs) // _RUNS_PER_ODD_ONE, _MOST_ODD_RUNS)
    return int(max(np.sort(runs)[-1 - odd], runs[at_an_end].max()))


def traits_of(values: Floats, is_batch: bool) -> list[Trait | None]:
    """What is odd about each tag, if anything."""
    traits: list[Trait | None] = []
    originals: set[int] = set()
    for column in values.T:
        x = column[~np.isnan(column)]
        if len(x) < LEAST_PRESENT * len(column) or not len(x):
            traits.append(Trait.MISSING)
        elif np.ptp(x) <= _ROUNDING * np.abs(x).max():
            traits.append(Trait.CONSTANT)
        else:
            digest = hash(x.tobytes())
            traits.append(Trait.DUPLICATE if digest in originals else _trait(x, is_batch))
            originals.add(digest)
    return traits


def _trait(x: Floats, is_batch: bool) -> Trait | None:
    steps = np.diff(x)
    # A drive that rests at its lowest value is not stepwise for that.
    running = steps[x[1:] > x.min()]
    if np.count_nonzero(running) < len(running) / 2:
        return Trait.STEPWISE
    if is_batch:
        return None
    if is_interpolated(x):
        return Trait.INTERPOLATED
    return Trait.AVERAGED if steps[1:] @ steps[:-1] > _SMOOTH * (steps @ steps) else None


def is_interpolated(x: Floats) -> bool:
    """Whether much of it lies on straight slopes, as when a historian joins sparse points."""
    # A straight line that was rounded bends by one digit, which says something only on a slope.
    steps, digit = np.diff(x), np.diff(np.unique(x)).min()
    steep = np.abs(steps[1:]) > _STEEP_DIGITS * digit
    bend = np.maximum(_BEND_DIGITS * digit, _BEND_SHARE * np.abs(steps[1:]))
    straight = np.abs(np.diff(steps)) <= bend
    return bool((straight & steep).sum() > max(_STRAIGHT_SHARE * steep.sum(), _LEAST_STRAIGHT))
