"""What kind of signal each tag is: constant, a counter, held between updates, or interpolated."""

from dataclasses import dataclass

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.rows import Flags, Floats, Ints

_LEAST_COUNTS = 30
_LEAST_RISES = 7
"""So many moves one way are no chance. A count of the fewest batches that are learned has them."""


@dataclass(frozen=True, eq=False)
class Profile:
    """How each tag behaved in training; every field is (tags,).

    moved:       it took more than one value. If not, `value` is that one, or NaN if it had none.
    longest_run: the most samples in a row with the same value.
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


def survey(examples: Examples) -> tuple[Profile, list[str]]:
    """The profile, and each tag's kind: a key of KINDS, or "" for an ordinary one."""
    tags = examples.values.shape[1]
    moved, value = np.zeros(tags, dtype=np.bool_), np.full(tags, np.nan)
    longest, kinds = np.zeros(tags, dtype=np.int64), []
    originals: set[int] = set()
    for j in range(tags):
        column = examples.values[:, j].copy()
        x = column[~np.isnan(column)]
        if len(x):
            changes = np.flatnonzero(np.diff(x))
            moved[j], value[j] = len(changes) > 0, x[0]
            longest[j] = np.diff(changes, prepend=-1, append=len(x) - 1).max()
        if len(x) < 0.2 * len(column):
            kinds.append("missing")
        elif not moved[j]:
            kinds.append("constant")
        else:
            kind, digest = _kind(x, examples.is_batch), hash(x.tobytes())
            kinds.append("duplicate" if digest in originals and kind != "counter" else kind)
            originals.add(digest)
    return Profile(moved, value, longest), kinds


def _kind(x: Floats, is_batch: bool) -> str:
    steps = np.diff(x)
    moves = steps[steps != 0]
    forward = moves * np.sign(np.median(moves))
    # A counter may be reset, which takes it far back in one step. In a batch that is a trajectory.
    resets = forward < -0.25 * np.ptp(x)
    most_resets = 0 if is_batch else len(moves) // _LEAST_COUNTS
    if (
        len(moves) >= _LEAST_RISES
        and (resets | (forward > 0)).all()
        and resets.sum() <= most_resets
    ):
        return "counter"
    if len(moves) < 0.5 * len(steps):
        return "stepwise"
    if is_batch:
        return ""
    # A straight line that was rounded bends by one digit, which says something only on a slope.
    digit = np.diff(np.unique(x)).min()
    steep = np.abs(steps[1:]) > 20 * digit
    straight = np.abs(np.diff(steps)) <= np.maximum(1.5 * digit, 0.002 * np.abs(steps[1:]))
    if (straight & steep).sum() > max(0.2 * steep.sum(), _LEAST_COUNTS):
        return "interpolated"
    return "averaged" if steps[1:] @ steps[:-1] > 0.7 * (steps @ steps) else ""


KINDS = {
    "missing": "Not watched, because they were nearly always missing",
    "constant": "Not watched, because they never moved",
    "counter": "Not watched, because they only count one way, as counters and totalisers do",
    "duplicate": "Copies of other tags",
    "stepwise": "Stepwise or slowly updated",
    "interpolated": "Interpolated, it seems, so live values may be noisier than the model expects",
    "averaged": "Very smooth; if a historian averaged them, live values will be noisier",
}
UNWATCHED = ("missing", "constant", "counter")
