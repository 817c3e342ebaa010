"""How each tag behaved in the history: whether it moved, how long it rested, and what is odd."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from offnorm.models.rows import Flags, Floats, Ints

_LEAST_STRAIGHT = 30
_RUNS_PER_ODD_ONE, _MOST_ODD_RUNS = 25, 2


@dataclass(frozen=True, eq=False)
class Profile:
    """How each tag behaved in training; every field is (tags,).

    moved:       it took more than one value. If not, `value` is that one, or NaN if it had none.
    longest_run: the most samples in a row with the same value, a freeze or two aside.
    """

    moved: Flags
    value: Floats
    longest_run: Ints

    def joined(self, earlier: "Profile", places: Ints) -> "Profile":
        """With what was known of each tag, which had these places before; -1 for a new one."""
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


def profile_of(readings: Floats) -> Profile:
    tags = readings.shape[1]
    moved, value, longest = (
        np.zeros(tags, np.bool_),
        np.full(tags, np.nan),
        np.zeros(tags, np.int64),
    )
    for j, column in enumerate(readings.T):
        if len(x := column[~np.isnan(column)]):
            ends = np.append(np.flatnonzero(np.diff(x)), len(x) - 1)
            runs = np.diff(ends, prepend=-1)
            # A valve may well rest at an end stop. Elsewhere, a rest must recur to be a habit.
            at_an_end = (x[ends] == x.min()) | (x[ends] == x.max())
            odd = min(len(runs) // _RUNS_PER_ODD_ONE, _MOST_ODD_RUNS)
            moved[j], value[j] = len(runs) > 1, x[0]
            longest[j] = max(np.sort(runs)[-1 - odd], runs[at_an_end].max())
    return Profile(moved, value, longest)


def traits_of(values: Floats, is_batch: bool) -> list[Trait | None]:
    traits: list[Trait | None] = []
    originals: set[int] = set()
    for column in values.T:
        x = column[~np.isnan(column)]
        if len(x) < 0.2 * len(column) or not len(x):
            traits.append(Trait.MISSING)
        elif np.ptp(x) <= 1e-9 * np.abs(x).max():
            traits.append(Trait.CONSTANT)
        else:
            digest = hash(x.tobytes())
            traits.append(Trait.DUPLICATE if digest in originals else _trait(x, is_batch))
            originals.add(digest)
    return traits


def _trait(x: Floats, is_batch: bool) -> Trait | None:
    steps = np.diff(x)
    if np.count_nonzero(steps) < 0.5 * len(steps):
        return Trait.STEPWISE
    if is_batch:
        return None
    if is_interpolated(x):
        return Trait.INTERPOLATED
    return Trait.AVERAGED if steps[1:] @ steps[:-1] > 0.7 * (steps @ steps) else None


def is_interpolated(x: Floats) -> bool:
    # A straight line that was rounded bends by one digit, which says something only on a slope.
    steps, digit = np.diff(x), np.diff(np.unique(x)).min()
    steep = np.abs(steps[1:]) > 20 * digit
    straight = np.abs(np.diff(steps)) <= np.maximum(1.5 * digit, 0.002 * np.abs(steps[1:]))
    return bool((straight & steep).sum() > max(0.2 * steep.sum(), _LEAST_STRAIGHT))
