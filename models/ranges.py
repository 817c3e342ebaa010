"""The range within which a mode's slow moves have stayed. Leaving an approved one is a change."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from offnorm.models.gaussian import known_mean
from offnorm.models.rows import Floats, Ints

BLOCK_ROWS = 100
LEVEL, RELATION, NOISE = range(3)
_MARGIN = 0.5
"""Beyond the range, as a share of it. It is at least one standard deviation of single rows."""
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Range:
    """Of the means over a block of rows, for some tags, in their own units.

    columns:   places in the model's tags.
    centre:    each tag's mean, and `roughness` its mean step from row to row.
    relations: (columns, columns), each row the weights of a tag's residual given the others.
    low, high: (3, columns), for each tag's level, its residual and its roughness, less the usual.
    margin:    likewise, how far beyond those a change begins.
    """

    columns: Ints
    centre: Floats
    roughness: Floats
    relations: Floats
    low: Floats
    high: Floats
    margin: Floats

    def signals(self, blocks: Floats) -> Floats:
        """(blocks, 3, columns) from (blocks, rows, tags)."""
        x = blocks[:, :, self.columns].swapaxes(0, 1)
        level = known_mean(x) - self.centre
        known = np.isnan(level) @ (np.abs(self.relations.T) > 0) == 0
        relation = np.where(known, np.nan_to_num(level) @ self.relations.T, np.nan)
        return np.stack(
            [level, relation, known_mean(np.abs(np.diff(x, axis=0))) - self.roughness], 1
        )

    def taking_in(self, values: Floats) -> Self:
        """Wide enough for these rows (n, tags) too, and with a margin to match."""
        blocks = values[len(values) % BLOCK_ROWS :] if len(values) >= BLOCK_ROWS else values
        signals = self.signals(blocks.reshape(-1, min(BLOCK_ROWS, len(blocks)), values.shape[1]))
        low, high = np.fmin.reduce([self.low, *signals]), np.fmax.reduce([self.high, *signals])
        grown = (high - self.high) + (np.nan_to_num(self.low) - np.nan_to_num(low))
        return replace(self, low=low, high=high, margin=self.margin + _MARGIN * grown)

    def moved(self, places: Ints) -> Self | None:
        """Under other tags. `places` has each old tag's new place, or -1 if it has gone."""
        kept = places[self.columns] >= 0
        if not kept.any():
            return None
        # A relation that has lost a partner can no longer be judged.
        margin = self.margin * np.array([[1.0], [1.0 if kept.all() else np.inf], [1.0]])
        return replace(
            self,
            columns=places[self.columns][kept],
            centre=self.centre[kept],
            roughness=self.roughness[kept],
            relations=self.relations[np.ix_(kept, kept)],
            low=self.low[:, kept],
            high=self.high[:, kept],
            margin=margin[:, kept],
        )


def fit_range(x: Floats, columns: Ints, turn: Floats) -> Range:
    """x (n, columns) is in the tags' own units, with nothing missing. Angles have no range."""
    centre, spread = x.mean(axis=0), x.std(axis=0) + 1e-300
    z = (x - centre) / spread
    precision = np.linalg.inv(z.T @ z / len(z) + _RIDGE * np.eye(len(columns)))
    weights = precision / precision.diagonal()[:, None]
    roughness = np.abs(np.diff(x, axis=0)).mean(axis=0)
    none = np.zeros((3, len(columns)))
    found = Range(
        np.arange(len(columns)),
        centre,
        roughness,
        weights * spread[:, None] / spread,
        none,
        none,
        none,
    )
    # The newest rows count, since a person may just have accepted them.
    signals = found.signals(
        x[len(x) % BLOCK_ROWS :].reshape(-1, min(BLOCK_ROWS, len(x)), len(columns))
    )
    low, high = signals.min(axis=0), signals.max(axis=0)
    single = np.array(
        [spread, spread * (z @ weights.T).std(axis=0), roughness + high[NOISE] + spread / 10]
    )
    margin = np.maximum(_MARGIN * (high - low), single) + np.where(turn > 0, np.inf, 0.0)
    low[NOISE] = -np.inf  # a tag that stands still is a health problem
    return replace(found, columns=columns, low=low, high=high, margin=margin)
