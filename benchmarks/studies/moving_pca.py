"""The usual practice to compare with: PCA's T² and SPE, refitted on a moving window."""

from itertools import pairwise

import numpy as np

from offnorm.models.rows import Flags, Floats
from studies.plants import Plant, Said

WINDOW_ROWS, REFITS = 30_000, 40
VARIANCE_KEPT, FALSE_RATE = 0.85, 0.005
ON_DELAY, OFF_DELAY = 4, 5


def watch(plant: Plant) -> Said:
    """It has offnorm's delays and false rate, and learns no row of a known fault."""
    running, above = plant.running, np.zeros(len(plant.times), np.bool_)
    usable = running & plant.outside(plant.faults)
    edges = np.linspace(plant.first, len(above), REFITS + 1 if plant.is_long else 2).astype(int)
    for start, stop in pairwise(edges):
        history = plant.values[:start][usable[:start]][-WINDOW_ROWS:]
        above[start:stop] = _above(history, plant.values[start:stop])
    alarm, streak = np.zeros_like(above), 0
    for row in range(plant.first, len(above)):
        stood = alarm[row - 1]
        streak = streak + 1 if (above[row] and running[row]) != stood else 0
        flips = streak >= (OFF_DELAY if stood else ON_DELAY)
        alarm[row], streak = stood != flips, 0 if flips else streak
    return Said(alarm, np.diff(alarm, prepend=False) & alarm)


def _above(history: Floats, rows: Floats) -> Flags:
    moving = np.fmax.reduce(history) > np.fmin.reduce(history)
    centre, spread = np.nanmean(history[:, moving], axis=0), np.nanstd(history[:, moving], axis=0)
    learned, z = (np.nan_to_num((x[:, moving] - centre) / spread) for x in (history, rows))
    _, sizes, axes = np.linalg.svd(learned, full_matrices=False)
    kept = int(np.searchsorted(np.cumsum(sizes**2) / np.sum(sizes**2), VARIANCE_KEPT)) + 1

    def statistics(x: Floats) -> Floats:
        scores = x @ axes.T
        t2, spe = (scores[:, :kept] / sizes[:kept]) ** 2, scores[:, kept:] ** 2
        return np.column_stack([t2.sum(axis=1), spe.sum(axis=1)])

    limits = np.quantile(statistics(learned), 1 - FALSE_RATE / 2, axis=0)
    return np.asarray((statistics(z) > limits).any(axis=1))
