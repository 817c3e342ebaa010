"""Small made-up plants whose truth is known, for testing the models."""

from dataclasses import replace

import numpy as np

from offnorm.models.fit import fit
from offnorm.models.rows import Rows
from offnorm.models.settings import Settings

PERIOD = 1_000_000
TAGS = tuple(f"t{j}" for j in range(8))
_MIXING = np.random.default_rng(99).uniform(-1, 1, (3, len(TAGS)))


def smooth_noise(rng, shape, memory):
    """Noise of unit variance, each row `memory` times the last plus something new."""
    x = rng.standard_normal(shape)
    for row in range(1, len(x)):
        x[row] = memory * x[row - 1] + (1 - memory**2) ** 0.5 * x[row]
    return x


def timed(values, tags=TAGS, start=0, **controls):
    times = (start + np.arange(len(values))) * PERIOD
    return labelled(Rows(tags, values, times), **controls)


def labelled(rows, **controls):
    """With these controls too; each is one label for all rows, or one for each."""
    more = {role: np.full(len(rows), labels, dtype=object) for role, labels in controls.items()}
    return replace(rows, controls={**rows.controls, **more})


def continuous(count, seed, mode=0, start=0):
    """Eight tags of spread near 1 that follow three hidden causes. Modes are far apart."""
    rng = np.random.default_rng(seed)
    values = smooth_noise(rng, (count, 3), 0.8) @ _MIXING + 0.3 * rng.standard_normal((count, 8))
    return timed(50 + values + mode * np.array([12, -9, 10, 0, 8, -11, 0, 9]), start=start)


def batches(count, seed, recipe=0, lengths=(25, 35), uneven=0, first=1):
    """Batches with the steps "heat" and "hold", back to back."""
    rng, blocks = np.random.default_rng(seed), []
    for number in range(first, first + count):
        heat, hold = (length + rng.integers(-uneven, uneven + 1) for length in lengths)
        shape = np.concatenate([np.minimum(np.arange(heat), 18), np.full(hold, 10)])
        noise = continuous(heat + hold, rng.integers(2**31)).values
        values = noise + np.outer(shape, np.linspace(-1, 1, 8) + recipe) + rng.normal(0, 0.3, 8)
        blocks.append(timed(values, batch=str(number), step=["heat"] * heat + ["hold"] * hold))
    return in_turn(*blocks)


def in_turn(*blocks):
    """One after the other, without a gap in time."""
    rows = Rows.join(blocks)
    return replace(rows, times=np.arange(len(rows)) * PERIOD)


def added(rows, tag, amount, where=slice(None)):
    """With something added to a tag in some rows. NaN takes it away."""
    values = rows.values.copy()
    values[where, rows.tags.index(tag)] += amount
    return replace(rows, values=values)


def with_tag(rows, name, column):
    return replace(rows, tags=(*rows.tags, name), values=np.column_stack([rows.values, column]))


def train(*histories, previous=None, accepted=(), **settings):
    return fit(histories, Settings(**settings), period=PERIOD, previous=previous, accepted=accepted)


def scored(model, rows, explain=False):
    return model.score(rows, model.start(), explain)[0]


def above(model, rows):
    """The share of rows whose index is above 1."""
    return (scored(model, rows).index > 1).mean()


def raised(alarm):
    return int((np.diff(alarm.astype(int), prepend=0) > 0).sum())
