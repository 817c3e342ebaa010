"""Multiblock projective non-negative matrix factorisation, with Bayesian fusion of the blocks.

`fit` gives the centred and whitened form that units run. `fit_printed` gives the paper's own,
whose N² sees only upward shifts; it serves to reproduce the paper. See docs/methods.md.
"""

from dataclasses import dataclass, replace

import numpy as np

from offnorm.models.gaussian import principal_axes, rank_for
from offnorm.models.limits import kde_limit
from offnorm.models.monitors.protocol import (
    Blame,
    Block,
    Fitted,
    Method,
    Training,
    reconstruction_blame,
)
from offnorm.models.rows import Flags, Floats, Ints

ALPHA = 0.01
"""The prior probability of a fault, and the rate at which a block exceeds its own limit."""
_ROUNDS = 1000
_TAGS_PER_BLOCK = 11
_LEAST_RATIO, _MOST_RATIO = np.array(1 / 300), np.array(600.0)


@dataclass(frozen=True, eq=False)
class Mpnmf:
    """Every block's N² and SPE is a sum of squares of linear functions of the row.

    directions: (tags, d) and offset (d,): those functions.
    weights:    (d, 2 * blocks), from their squares to each N², then each SPE, over its limit.
    """

    directions: Floats
    offset: Floats
    weights: Floats

    def score(self, block: Block, memory: None) -> tuple[Floats, Blame, None]:
        return self.settled(block.z), lambda: self._blame(block.z), None

    def settled(self, z: Floats, place: int = 0) -> Floats:
        return _fused(self.ratios(z))

    def ratios(self, z: Floats) -> Floats:
        """(n, 2, blocks): N² and SPE of each block over its limit."""
        scores = z.dot(self.directions) + self.offset
        return np.asarray((scores * scores).dot(self.weights).reshape(len(z), 2, -1))

    def bic(self, z: Floats) -> Floats:
        """(n, 2): the paper's fused probabilities of a fault, which it holds against ALPHA."""
        ratio = self.settled(z)
        odds = np.exp(ratio - 1 / ratio) * ALPHA / (1 - ALPHA)
        return np.asarray(odds / (1 + odds))

    def _blame(self, z: Floats) -> Floats:
        return reconstruction_blame(z, self.directions * np.sqrt(self.weights.sum(axis=1)))


def _fused(ratios: Floats) -> Floats:
    """BIC saturates, so it is given as the ratio s/L at which one block alone would match it."""
    bounded = np.minimum(np.maximum(ratios, _LEAST_RATIO), _MOST_RATIO)
    faulty = np.exp(-1 / bounded)
    evidence = faulty * np.exp(bounded)
    normal = faulty / (evidence + (1 - ALPHA) / ALPHA)
    half_log_odds = 0.5 * np.log(np.add.reduce(normal * evidence, 2) / np.add.reduce(normal, 2))
    return np.asarray(np.exp(np.arcsinh(half_log_odds)))


def pnmf(gram: Floats, start: Floats) -> Floats:
    """W >= 0 that minimises |X - XWW'|², given gram = X'X, by multiplicative updates."""
    w = np.abs(start) + 1e-6
    for done in range(_ROUNDS):
        cw, ww = gram.dot(w), w.T.dot(w)
        new = w * 2 * cw / (w.dot(w.T.dot(cw)) + cw.dot(ww) + 1e-300)
        new /= np.sqrt(np.linalg.eigvalsh(new.T.dot(new))[-1])
        if done % 10 == 0 and np.abs(new - w).max() < 1e-4:
            break
        w = new
    return np.asarray(w)


def cluster(distances: Floats, count: int) -> list[Ints]:
    """The tags of each block, by complete linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if count == 1:
        return [np.arange(len(distances))]
    tree = linkage(np.maximum(distances[np.triu_indices(len(distances), 1)], 0), "complete")
    block = fcluster(tree, count, "maxclust")
    return [np.flatnonzero(block == k) for k in np.unique(block)]


def _factor(z: Floats, covariance: Floats) -> Floats:
    variances, axes = principal_axes(covariance)
    x = z - z.min(axis=0)
    return pnmf(x.T @ x, axes[:, : max(min(rank_for(variances), len(axes) - 1), 1)])


def _assemble(blocks: list[Ints], parts: list[tuple[Floats, Floats]], origin: Floats) -> Mpnmf:
    """One monitor from each block's N² and SPE directions, with limits of 1."""
    columns, owners = [], []
    for number, (tags, pair) in enumerate(zip(blocks, parts, strict=True)):
        for kind, part in enumerate(pair):
            column = np.zeros((len(origin), part.shape[1]))
            column[tags] = part
            columns.append(column)
            owners += [kind * len(blocks) + number] * part.shape[1]
    directions = np.hstack(columns)
    return Mpnmf(directions, -origin @ directions, np.eye(2 * len(blocks))[owners])


def _whitened(w: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Directions of unit variance within the span of W, and within what that leaves."""
    basis, rank = np.linalg.svd(w)[0], w.shape[1]

    def whiten(directions: Floats) -> Floats:
        variances, axes = principal_axes(directions.T @ covariance @ directions)
        return directions @ axes / np.sqrt(variances)

    kept, left = whiten(basis[:, :rank]), basis[:, rank:]
    # W cannot hold two tags that move in opposition, so the residual still follows the scores.
    return kept, whiten(left - kept @ (kept.T @ covariance @ left))


def _block_limits(ratios: Floats) -> Floats:
    return np.array([kde_limit(column, ALPHA) for column in ratios.reshape(len(ratios), -1).T])


def fit(data: Training) -> Fitted:
    everything = np.ones(len(data.z), dtype=np.bool_)
    _, covariance = data.moments(everything)
    spread = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spread, spread)
    blocks = cluster(1 - np.abs(correlation), max(round(len(spread) / _TAGS_PER_BLOCK), 1))
    factors = [_factor(data.z[:, tags], correlation[np.ix_(tags, tags)]) for tags in blocks]

    def learn(rows: Flags) -> Mpnmf:
        # W only divides a block's space in two, so the folds share it.
        centre, covariance = data.moments(rows)
        parts = [
            _whitened(w, covariance[np.ix_(tags, tags)])
            for w, tags in zip(factors, blocks, strict=True)
        ]
        return _assemble(blocks, parts, centre)

    held_out = data.held_out(lambda rows, test: learn(rows).ratios(data.z[test]))
    limits = _block_limits(held_out)
    monitor = learn(everything)
    monitor = replace(monitor, weights=monitor.weights / limits)
    return Fitted(monitor, _fused(held_out / limits.reshape(2, -1)))


def fit_printed(z: Floats, blocks: int) -> Mpnmf:
    """The method as printed, on standardised rows: uncentred, with limits from these same rows."""
    correlation = z.T @ z / len(z)
    tags = cluster(np.sqrt(np.maximum(2 - 2 * correlation, 0)), blocks)
    factors = [_factor(z[:, block], correlation[np.ix_(block, block)]) for block in tags]
    parts = [(w, (np.eye(len(w)) - w @ w.T)[:, : len(w) * (len(w) > 1)]) for w in factors]
    monitor = _assemble(tags, parts, z.min(axis=0))
    return replace(monitor, weights=monitor.weights / _block_limits(monitor.ratios(z)))


MPNMF = Method(fit, ("n2", "spe"))
