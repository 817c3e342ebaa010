"""Extra variance for tags that rest through part of each batch, as dosing flows do."""

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.rows import Floats, Ints
from offnorm.models.scaling import Trajectory

_RESTING_SHARE = 0.1
_BELOW_ZERO = 0.05
_EARLY_OR_LATE = 0.05
"""The share of a batch by which a tag may start or stop beyond what the history shows."""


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
        off = abs(low) if -low < _BELOW_ZERO * high else low
        resting, on = x <= off, x > off
        if resting.mean() > _RESTING_SHARE and on.any():
            differences = x[on] - trajectory.centre[places[on], j]
            least[places[resting], j] = np.sqrt(np.mean(differences**2))
    least = maximum_filter1d(least, 2 * int(_EARLY_OR_LATE * len(least)) + 1, axis=0)
    lacking = np.sqrt(np.maximum(least**2 - trajectory.spread**2, 0))[places]
    return np.asarray(lacking * np.random.default_rng(1).standard_normal(lacking.shape))
