"""The fitted contrasts monitor.

Every few rows give one median of each tag. A contrast is the mean of the latest medians less that
of some earlier ones, as in a moving-sum test (Bauer and Hackl, 1978). There is one for a step and
one for a ramp, each of the tag itself, of its linear relation to the others, and of its curved one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offnorm.models import tuning
from offnorm.models.gaussian import fill, lagged_mean
from offnorm.models.monitors.contrasts.mixture import Mixture
from offnorm.models.monitors.protocol import Blame, Block
from offnorm.models.rows import Floats, Ints

STATISTICS = ("step", "ramp", "noise")
"""Each is the largest of its contrasts over its control limit."""

OWN, LINEAR, CURVED = range(KINDS := 3)
NOISE_MEDIANS = 2
_CALM = 0.1
"""Added to a contrast's recent size, so that a spell of calm cannot make any move an alarm."""


class Memory(NamedTuple):
    rows: Floats
    medians: Floats
    sizes: Floats
    last: Floats
    ratios: Floats
    statistics: Floats


class Move(NamedTuple):
    """A signal `weights @ z` went from where the row `before` puts it to where `now` does."""

    weights: Floats
    before: Floats
    now: Floats
    limit: float

    @property
    def size(self) -> float:
        return float(self.weights @ np.nan_to_num(self.now - self.before))

    @property
    def ratio(self) -> float:
        return abs(self.size) / self.limit


@dataclass(frozen=True, eq=False)
class Contrasts:
    """windows: (2, 3), the medians in the present window, the gap and the baseline of each.
    precision: (2, columns, columns), of each window's contrasts; columns are tags, then context.
    turn:      (columns,), a full turn of a tag that is an angle; 0 for any other.
    roughest:  (columns,), the most that one step from row to row counts for.
    usual:     (2 * KINDS + 1, tags), each contrast's mean size; the last is that of the noise.
    limit:     likewise, each contrast's control limit.
    volatility_medians, volatility_power: how a contrast is scaled by its own recent size.
    """

    stride: int
    windows: Ints
    precision: Floats
    mixture: Mixture
    turn: Floats
    roughest: Floats
    usual: Floats
    limit: Floats
    volatility_medians: int
    volatility_power: float

    def score(self, block: Block, memory: Memory | None) -> tuple[Floats, Blame, Memory]:
        if memory is None or block.lost > tuning.BRIDGED_ROWS:
            memory = self._blank
        rows, medians, sizes, last, ratios, statistics = memory
        count, stride = len(block.seen), self.stride
        seen = block.seen
        # Medians over unlike rows would break a tight relation, so a gap counts as its expectation.
        filled = seen if block.whole else np.hstack([block.z, seen[:, block.z.shape[1] :]])
        rows = np.concatenate([rows, _side_by_side(seen, filled)])
        ends = block.slots % stride == 0
        if len(at := ends.nonzero()[0]):
            groups = rows[at[:, None] + np.arange(stride + 1)]
            found, medians = self.contrasts(self.summarise(groups), medians)
            found, sizes = self.scaled(found, sizes)
            found, last = confirmed(found, last), found[-1:].copy()
            ratios = np.concatenate([ratios, found / self.limit])
            statistics = np.maximum.reduceat(ratios.max(axis=2), [0, KINDS, 2 * KINDS], axis=1)
        latest = np.add.accumulate(ends, dtype=np.int64)

        def blame() -> Floats:
            return np.asarray((ratios * ratios).sum(axis=1)[latest])

        after = Memory(
            rows[count:].copy(), medians, sizes, last, ratios[-1:].copy(), statistics[-1:]
        )
        return statistics.take(latest, axis=0), blame, after

    def summarise(self, groups: Floats) -> Floats:
        """(n, 3, columns): each group's median, its curved residual, and its roughness.

        A group (stride + 1, 2, columns) begins with the last row of the group before. Each row
        comes as it was seen, and with its gaps filled.
        """
        seen, median = groups[:, :, 0], median_of(groups[:, 1:, 1])
        if (missing := np.isnan(seen[:, 1:])).any():
            median[missing.mean(axis=1) > 0.5] = np.nan
        return _side_by_side(median, self.mixture.residuals(median), self.roughness(seen))

    def roughness(self, groups: Floats) -> Floats:
        steps = np.abs(self._wrapped(groups[:, 1:] - groups[:, :-1]))
        return np.asarray(np.minimum(steps, self.roughest).mean(axis=1))

    def contrasts(self, new: Floats, earlier: Floats) -> tuple[Floats, Floats]:
        """Their sizes (n, 2 * KINDS + 1, tags), NaN where not known; and the next `earlier`."""
        count, tags = len(new), self.limit.shape[1]
        medians, found = np.concatenate([earlier, new]), []
        for window, precision in zip(self.windows.tolist(), self.precision, strict=True):
            own, curved = self.differences(medians, window, count)
            filled = fill(own, precision) if np.isnan(own).any() else own
            found += [own, filled @ precision / precision.diagonal() + 0 * own, curved]
        found.append(lagged_mean(medians[:, 2], NOISE_MEDIANS, 0, count))
        return np.abs(_side_by_side(*found)[:, :, :tags]), medians[count:].copy()

    def differences(self, medians: Floats, window: list[int], count: int) -> tuple[Floats, Floats]:
        """For the last `count`: the contrast of each tag, and that of its curved residual."""
        present, gap, baseline = window
        now = lagged_mean(medians[:, :2], present, 0, count)
        moved = now - lagged_mean(medians[:, :2], baseline, present + gap, count)
        if self._has_angles:
            path = np.cumsum(
                np.nan_to_num(self._wrapped(np.diff(medians[:, 0], axis=0, prepend=0))), axis=0
            )
            turned = lagged_mean(path, present, 0, count) - lagged_mean(
                path, baseline, present + gap, count
            )
            moved[:, 0] = np.where(self.turn > 0, turned + 0 * moved[:, 0], moved[:, 0])
        # A residual that moves towards zero is coming right, and counts only for what is left.
        residual, change = now[:, 1], moved[:, 1]
        return moved[:, 0], np.minimum(np.abs(residual), np.abs(change)) * (residual * change > 0)

    def scaled(self, found: Floats, earlier: Floats) -> tuple[Floats, Floats]:
        """Less weight in a restless spell, and more in a calm one. Gives the next `earlier` too."""
        count, known = len(found), ~np.isnan(found)
        sizes = np.concatenate([earlier, np.where(known, found / self.usual, 1.0)])
        recent = lagged_mean(sizes, self.volatility_medians, self.reach, count)
        scaled = np.where(known, found, 0.0) / (recent + _CALM) ** self.volatility_power
        return scaled, sizes[count:].copy()

    def settled(self, z: Floats, place: int = 0) -> Floats:
        """The statistics just after a step of this size."""
        tags, found = z.shape[1], []
        for number, precision in enumerate(self.precision):
            linear = z @ precision[:tags, :tags] / precision.diagonal()[:tags]
            own, tied = self.limit[KINDS * number : KINDS * number + CURVED]
            found.append(np.maximum(np.abs(z) / own, np.abs(linear) / tied).max(axis=1))
        return np.column_stack([*found, np.zeros(len(z))])

    def moves(self, z: Floats, tag: int, before: Floats | None = None) -> list[Move]:
        """Those of one tag and its linear relation in the last rows of z, the plainest first.

        Each is measured from the row `before`, if that is given, and else from each baseline.
        """
        moves = []
        for number, (present, gap, baseline) in enumerate((self.windows * self.stride).tolist()):
            earlier = z[-present - gap - baseline : -present - gap]
            if before is None and not len(earlier):
                continue
            start = median_of(earlier[None])[0] if before is None else before
            now = start + self._wrapped(median_of(z[None, -present:])[0] - start)
            precision = self.precision[number]
            for kind, weights in enumerate(
                (np.eye(len(now))[tag], precision[tag] / precision[tag, tag])
            ):
                moves.append(Move(weights, start, now, self.limit[KINDS * number + kind, tag]))
        return sorted(moves, key=lambda move: -move.ratio)

    @cached_property
    def reach(self) -> int:
        """The medians from a move until it begins to leave the longest contrast."""
        return int(self.windows[:, :2].sum(axis=1).max())

    @cached_property
    def _has_angles(self) -> bool:
        return bool(self.turn.any())

    def _wrapped(self, steps: Floats) -> Floats:
        if not self._has_angles:
            return steps
        turn = np.where(self.turn > 0, self.turn, 1.0)
        return np.asarray(steps - self.turn * np.round(steps / turn))

    @cached_property
    def _blank(self) -> Memory:
        columns, earlier = len(self.turn), int(self.windows.sum(axis=1).max()) - 1
        return Memory(
            np.full((self.stride, 2, columns), np.nan),
            np.full((earlier, 3, columns), np.nan),
            np.ones((self.volatility_medians + self.reach - 1, *self.limit.shape)),
            np.zeros((1, *self.limit.shape)),
            np.zeros((1, *self.limit.shape)),
            np.zeros((1, len(STATISTICS))),
        )


def _side_by_side(*parts: Floats) -> Floats:
    """As `np.stack(parts, axis=1)`, which is several times slower on a single row."""
    return np.array(parts).swapaxes(0, 1)


def confirmed(sizes: Floats, last: Floats) -> Floats:
    """The lesser of each contrast and the one before, so that one odd median counts for less."""
    return np.asarray(np.minimum(sizes, np.concatenate([last, sizes[:-1]])))


def median_of(groups: Floats) -> Floats:
    """Of each group (n, rows, columns), without its NaNs; NaN if most of it is."""
    ordered, rows = np.sort(groups, axis=1), groups.shape[1]
    if not np.isnan(ordered[:, -1]).any():
        return ordered[:, rows // 2]
    known = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    return np.take_along_axis(ordered, np.where(2 * known > rows, known // 2, rows - 1), 1)[:, 0]
