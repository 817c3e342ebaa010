"""What is expected of each tag: its level, or its trajectory through a batch."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean
from offnorm.models.rows import Floats, Ints

_OVERRUN, _SPARE = 1.25, 2
"""The trajectory runs on to this multiple of the longest step seen, and then stands still."""
_ALLOWANCE, _LEAST_ALLOWANCE = 0.4, 5
"""A step may outlast the longest by this share of it, or by so many samples if that is more."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The centre and spread of each tag at each place, (places, tags).

    Step k has the places from starts[k] up to starts[k + 1]. A continuous unit has one place.
    """

    steps: tuple[str, ...]
    starts: Ints
    centre: Floats
    spread: Floats

    def places(self, step: str, positions: Ints) -> Ints:
        k = self.steps.index(step)
        return np.minimum(positions + self.starts.item(k), self.starts.item(k + 1) - 1)

    def overrun(self, step: str, positions: Ints) -> tuple[Ints, float]:
        """The samples by which a step has outlasted the longest learned, and how many it may."""
        k = self.steps.index(step)
        longest = ceil((self.starts.item(k + 1) - self.starts.item(k) - _SPARE) / _OVERRUN)
        return np.maximum(positions + (1 - longest), 0), max(_ALLOWANCE * longest, _LEAST_ALLOWANCE)

    def places_of(self, examples: Examples) -> Ints:
        """-1 for a row whose step is not on this trajectory."""
        known = [self.steps.index(s) if s in self.steps else -1 for s in examples.steps]
        k = np.array(known)[examples.step]
        places = np.minimum(self.starts[k] + examples.position, self.starts[k + 1] - 1)
        return np.where(k < 0, -1, places)

    def standardise(self, examples: Examples) -> Floats:
        places = self.places_of(examples) if len(self.centre) > 1 else 0
        z = (examples.values - self.centre[places]) / self.spread[places]
        z[np.less(places, 0)] = np.nan
        return np.asarray(z)


def moments(values: Floats) -> tuple[Floats, Floats]:
    """Mean and standard deviation of each column without its NaNs; 0 where there is no value."""
    seen = ~np.isnan(values)
    count = np.maximum(seen.sum(axis=0), 1)
    mean = np.sum(values, axis=0, where=seen) / count
    squares = values - mean
    squares *= squares
    return mean, np.sqrt(np.sum(squares, axis=0, where=seen) / count)


def fit_trajectory(examples: Examples, least_spread: Floats) -> Trajectory:
    mean, overall = moments(examples.values)
    if not examples.is_batch:
        spread = np.maximum(overall, least_spread)
        return Trajectory(("",), np.array([0, 1]), mean[None], spread[None])
    present = np.unique(examples.step)
    parts = [_step(examples.take(examples.step == step), mean, overall) for step in present]
    centre, spread = (np.vstack(part) for part in zip(*parts, strict=True))
    # Some tags are the same in every batch at some times, such as a valve that is shut.
    floor = np.maximum(0.2 * np.median(spread, axis=0), 0.01 * overall)
    return Trajectory(
        tuple(examples.steps[step] for step in present),
        np.cumsum([0, *(len(part[0]) for part in parts)]),
        centre + mean,
        np.maximum(np.hypot(spread, floor), least_spread),
    )


def _step(examples: Examples, mean: Floats, overall: Floats) -> tuple[Floats, Floats]:
    """One step's centre, less `mean`, and spread, at each position."""
    position, x = examples.position, examples.values - mean
    seen = ~np.isnan(x)
    x = np.where(seen, x, 0.0)
    lengths = np.zeros(examples.batch.max() + 1, dtype=np.int64)
    np.maximum.at(lengths, examples.batch, position + 1)
    lengths = np.sort(lengths[lengths > 0])
    # Few batches last beyond this, too few to give a trajectory of their own.
    usual = int(lengths[-min(max(len(lengths) // 4, 4), len(lengths))])
    length = int(min(lengths[-1], 2 * usual) * _OVERRUN) + _SPARE

    def total(y: Floats) -> Floats:
        sums = np.zeros((length, y.shape[1]))
        np.add.at(sums, np.minimum(position, length - 1), y)
        return sums

    counts = total(seen.astype(np.float64))
    centre = total(x) / np.maximum(counts, 1)
    known = counts > 0
    known[usual:] = False
    for j in np.flatnonzero(known.any(axis=0)):
        centre[:, j] = np.interp(
            np.arange(length), known[:, j].nonzero()[0], centre[known[:, j], j]
        )
    squares = total(seen * (x - centre[np.minimum(position, length - 1)]) ** 2)
    freedom = np.maximum(counts - known, 0)
    variance = np.zeros_like(centre)
    for reach in (0, 2):
        rows = moving_mean(freedom, reach)
        variance = np.maximum(variance, moving_mean(squares, reach) / np.maximum(rows, 1e-9))
    variance[:usual] = np.where(rows[:usual] > 0, variance[:usual], overall**2)
    # An overrunning batch may stand still or carry on as it was going.
    back = min(5, usual - 1)
    slope = (centre[usual - 1] - centre[usual - 1 - back]) / max(back, 1)
    beyond = np.arange(1, length - usual + 1)[:, None]
    variance[usual:] = np.maximum(variance[usual:], variance[usual - 1] + (slope * beyond) ** 2)
    variance[usual:] = np.maximum.accumulate(variance[usual:], axis=0)
    # Batches of uneven length reach the same point early or late.
    slack = float(np.subtract(*np.quantile(lengths, [0.9, 0.1]))) * 0.5
    for place in range(length if slack else 0):
        reach = int(np.ceil(slack * min((place + 1) / usual, 1)))
        near = centre[max(place - reach, 0) : place + reach + 1]
        variance[place] = np.maximum(variance[place], ((near - centre[place]) ** 2).max(axis=0) / 9)
    return centre, np.sqrt(variance * (1 + 1 / len(lengths)))
