"""Multiway dynamic nonlinear global neighbourhood preserving embedding, and GNPE, its first layer.

The unfolding and standardising of batches is done for all monitors, in models/scaling.py.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from offnorm.models.gaussian import ages, principal_axes, rank_for, with_lags
from offnorm.models.monitors.protocol import (
    VARIANCE_FLOOR,
    Blame,
    Block,
    Fitted,
    Method,
    Training,
    reconstruction_blame,
)
from offnorm.models.rows import Flags, Floats

_NEIGHBOURS = 10
_SEARCHED_ROWS = 1500
_MOST_FEATURES = 5
"""The products of more scores than this have tails so heavy that the limits hide faults."""
_ROWS_PER_INPUT = 20


@dataclass(frozen=True, eq=False)
class Layer:
    """centre:  (inputs,).
    directions: (inputs, f + inputs), to the whitened scores y and then to the residual.
    """

    centre: Floats
    directions: Floats

    def apply(self, h: Floats) -> tuple[Floats, Floats]:
        """The scores y (n, f), and T² and SPE (n, 2)."""
        out = (h - self.centre).dot(self.directions)
        features = out.shape[1] - len(self.centre)
        return out[:, :features], np.add.reduceat(out * out, [0, features], axis=1)


@dataclass(frozen=True, eq=False)
class Mdngnpe:
    """`lags` is the paper's d - 1, and there are K + 1 layers."""

    lags: int
    layers: tuple[Layer, ...]

    def score(self, block: Block, memory: Floats | None) -> tuple[Floats, Blame, Floats]:
        # The first row of a batch stands in for its own predecessors.
        if memory is None or block.lost:
            memory = block.z[:1].repeat(self.lags, axis=0)
        rows = np.concatenate([memory, block.z])
        h = with_lags(rows, self.lags)
        return self.statistics(h), lambda: self._blame(h), rows[len(h) :].copy()

    def settled(self, z: Floats, place: int = 0) -> Floats:
        return self.statistics(np.tile(z, self.lags + 1))

    def statistics(self, h: Floats) -> Floats:
        y, total = self.layers[0].apply(h)
        for layer in self.layers[1:]:
            y, more = layer.apply(_polynomial(y))
            total += more
        return np.asarray(total ** (1 / max(len(self.layers) - 1, 1)))

    def _blame(self, h: Floats) -> Floats:
        # The deeper layers see only the first one's scores, so the first one can speak for all.
        first = self.layers[0]
        blame = reconstruction_blame(h - first.centre, first.directions)
        return np.asarray(blame.reshape(len(h), self.lags + 1, -1).sum(axis=1))


def _polynomial(y: Floats) -> Floats:
    """y, its squares and its pairwise products."""
    products = [y[:, k : k + 1] * y[:, k:] for k in range(y.shape[1])]
    return np.concatenate([y, *products], axis=1)


def _rebuilding_errors(h: Floats) -> Floats:
    """(I - W)H, where W rebuilds each row from its nearest neighbours by weights that sum to 1."""
    count = min(_NEIGHBOURS, len(h) - 1)
    small = h.astype(np.float32)
    distances = (small**2).sum(axis=1) - 2 * small @ small.T
    np.fill_diagonal(distances, np.inf)
    offsets = h[:, None] - h[np.argpartition(distances, count - 1, axis=1)[:, :count]]
    gram = offsets @ offsets.transpose(0, 2, 1)
    gram += np.eye(count) * (1e-3 * np.trace(gram, axis1=1, axis2=2) + 1e-12)[:, None, None]
    weights = np.linalg.solve(gram, np.ones((len(h), count, 1)))
    return np.asarray((weights * offsets).sum(axis=1) / weights.sum(axis=1))


def _layer(h: Floats, features: int, room: Floats | float) -> Layer:
    """`room` is variance that each input may have beyond what these rows show."""
    centre = h.mean(axis=0)
    spread = np.sqrt(h.var(axis=0) + room)
    h = (h - centre) / spread
    spare = np.diag(room / spread**2)
    g = h.T @ h / len(h) + spare
    # The search is quadratic in the rows, so it takes an even sample of them.
    errors = _rebuilding_errors(h[np.random.default_rng(0).permutation(len(h))[:_SEARCHED_ROWS]])
    m = errors.T @ errors / len(errors) + spare
    # G p = lambda M p. Whitened by G, its largest lambda are the smallest eigenvalues of M.
    variances, axes = principal_axes(g)
    whiten = axes / np.sqrt(variances)
    b = whiten @ np.linalg.eigh(whiten.T @ m @ whiten)[1][:, :features]
    residual = np.eye(len(b)) - b @ np.linalg.pinv(b)
    return Layer(centre, np.hstack([b, residual]) / spread[:, None])


def learn(h: Floats, lags: int, features: int, depth: int, room: Floats) -> Mdngnpe:
    """The paper's d is lags + 1, its f is `features`, and its K is `depth`."""
    layers = [_layer(h, features, room)]
    for _ in range(depth):
        h = _polynomial(layers[-1].apply(h)[0])
        layers.append(_layer(h, features, np.maximum(1 - h.var(axis=0), 0) + VARIANCE_FLOOR))
    return Mdngnpe(lags, tuple(layers))


def fit(data: Training, lags: int = 1, depth: int | None = None) -> Fitted:
    row, age = np.arange(len(data.z)), ages(data.fresh)
    h = np.hstack([data.z[row - np.minimum(age, k)] for k in range(lags + 1)])
    everything = np.ones(len(h), dtype=np.bool_)
    features = rank_for(principal_axes(data.moments(everything)[1])[0])
    if depth is None:
        features = min(features, _MOST_FEATURES)
        depth = 1 * int(len(h) >= _ROWS_PER_INPUT * features * (features + 3) // 2)

    def model(rows: Flags) -> Mdngnpe:
        room = data.moments(rows)[1].diagonal() - data.z[rows].var(axis=0)
        return learn(h[rows], lags, features, depth, np.tile(room, lags + 1))

    held_out = data.held_out(lambda rows, test: model(rows).statistics(h[test]))
    return Fitted(model(everything), held_out)


MDNGNPE = Method(fit, ("t2", "spe"))
GNPE = MDNGNPE._replace(fit=partial(fit, lags=0, depth=0))
