"""Room for tags that work in bursts, as dosing pumps and drains do.

Such a tag is calm most of the time, so each burst would look like a fault. It is learned with
noise of its bursts' size added. Every monitor then expects that much of it, and the limits that
the tags share are no longer set by this one.
"""

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.gaussian import moving_mean, principal_axes, spans
from offnorm.models.rows import Floats, Ints
from offnorm.models.scaling import Trajectory

_FAR, _LEAST_ROWS = 4.0, 3
"""A burst is so many of its tag's calm deviations away, for so many rows. Less raises no alarm."""
_HABIT_BURSTS, _HABIT_SHARE = 5, 0.005
"""Bursts are a habit if there are so many, and they fill this share of the history.
Fewer may be a fault that came back, and learning that would leave its tag blind to it."""
_BRIEF_ROWS = 50
"""A longer burst looks more like a fault, and counts half."""
_RESTING_SHARE = 0.1
_EARLY_OR_LATE = 0.05
"""The share of a batch by which a tag may start or stop beyond what the history shows."""


def burst_noise(x: Floats) -> Floats:
    """The noise for continuous rows x (n, tags); 0 for a tag that has no habit of bursts."""
    sizes, noise = _burst_sizes(x), np.zeros_like(x)
    if len(bursty := np.flatnonzero(sizes)):
        # Tags that burst together, such as a valve and its flow, stay tied.
        variances, axes = principal_axes(np.atleast_2d(np.corrcoef(x[:, bursty].T)))
        draws = np.random.default_rng(1).standard_normal((len(x), len(bursty)))
        noise[:, bursty] = draws @ (axes * np.sqrt(variances)) @ axes.T * sizes[bursty] / 2
    return noise


def throughout(episodes: list[tuple[int, int]], rows: int) -> bool:
    """Whether episodes are spread over the history. A fault that swings gives many, close by."""
    first, *between, last = (start / rows for start, _ in episodes)
    return last - first > 0.4 and any(first + 0.1 < start < last - 0.1 for start in between)


def _burst_sizes(x: Floats) -> Floats:
    """(tags,): the peak of a large burst, though not of the largest, which may be a fault."""
    from scipy.ndimage import binary_opening

    away = np.abs(x - np.median(x, axis=0))
    calm = np.median(away, axis=0) / 0.675
    # A tag that mostly shows one value has no calm deviation to judge by.
    far = binary_opening((away > _FAR * calm) & (calm > 0), np.ones((_LEAST_ROWS, 1)))
    # What stirs many tags at once is an upset.
    far &= far.sum(axis=1, keepdims=True) <= max(2, x.shape[1] / 3)
    sizes = np.zeros(x.shape[1])
    for j in np.flatnonzero(far.mean(axis=0) >= _HABIT_SHARE):
        bursts = spans(moving_mean(far[:, j] * 1.0, _LEAST_ROWS) > 0)
        count = sum(1 if stop - start < _BRIEF_ROWS else 0.5 for start, stop in bursts)
        if count >= _HABIT_BURSTS and throughout(bursts, len(x)):
            peaks = [away[start:stop, j].max() for start, stop in bursts]
            sizes[j] = np.quantile(peaks, 0.8, method="lower")
    return sizes


def resting_noise(examples: Examples, trajectory: Trajectory, watched: Ints) -> Floats:
    """The noise for batches (n, tags), in each tag's own units.

    Where a tag is shut off in most batches its spread says nothing of how far it may open. There
    it is made up to how much the batches differ while that tag is on.
    """
    from scipy.ndimage import maximum_filter1d

    places = trajectory.places_of(examples)
    least = np.zeros_like(trajectory.spread)
    for j in watched:
        x = examples.values[:, j]
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        # A meter that reads a little below zero when there is no flow reads as much above.
        off = abs(low) if -low < 0.05 * high else low
        resting, on = x <= off, x > off
        if resting.mean() > _RESTING_SHARE and on.any():
            differences = x[on] - trajectory.centre[places[on], j]
            least[places[resting], j] = np.sqrt(np.mean(differences**2))
    least = maximum_filter1d(least, 2 * int(_EARLY_OR_LATE * len(least)) + 1, axis=0)
    lacking = np.sqrt(np.maximum(least**2 - trajectory.spread**2, 0))[places]
    return np.asarray(lacking * np.random.default_rng(1).standard_normal(lacking.shape))
