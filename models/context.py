"""What the context tags and set points explain of the other tags."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offnorm.models.gaussian import fill, first_order_lag
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import Trajectory

_EXTRAPOLATION_ERROR = 0.03
_FOLLOWERS = 100
_POLES = (0.0, 0.3, 0.5, 0.7, 0.82, 0.9, 0.95, 0.975)
"""The first-order lags that are tried: time constants from none to 40 rows."""
_WORTH_A_SQUARE, _WORTH_A_LAG = 0.9, 0.98
"""Each is kept only if it leaves this share of the error: squares go wrong out of range."""
_STEP_ROWS = 50


@dataclass(frozen=True, eq=False)
class Context:
    """The part of each standardised tag that the context tags explain.

    columns:   the context tags, and `low` and `high` their range in training.
    effect:    (1 + 2 * context tags, tags), the weights of 1, each context tag, and its square.
    remainder: (tags,), the spread that is left.
    poles:     (tags,), the first-order lag with which each tag follows; 0 is at once.
    followers: the tags that the context explains best, and `precision` that of what is left.
    datum:     (tags,), values of the context tags at which the others' levels are stated. It is
               handed on from model to model, so that levels can be compared. NaN is the mean.
    """

    columns: Ints
    low: Floats
    high: Floats
    effect: Floats
    remainder: Floats
    poles: Floats
    followers: Ints
    precision: Floats
    datum: Floats

    def explain(self, z: Floats) -> tuple[Floats, Floats]:
        """The value that each tag settles at, and its spread. Context tags get 0 and 1."""
        c = z[:, self.columns]
        if (missing := np.isnan(c)).any():
            holed = missing.any(axis=1)
            c[holed] = self._inferred(z[holed], missing[holed])
        inside = np.minimum(np.maximum(c, self.low), self.high)
        extra_sd = np.abs(c - inside).dot(np.abs(self._linear)) * _EXTRAPOLATION_ERROR
        return _terms(c, inside).dot(self.effect), np.hypot(self.remainder, extra_sd)

    def lagged(self, settled: Floats, last: Floats | None) -> Floats:
        """What has come of the values to settle at, going on from the `last` row."""
        if not self.poles.any():
            return settled
        rows = np.vstack([settled[:1] if last is None else last, settled])
        return first_order_lag(rows, self.poles, np.arange(len(rows)) == 0)[1:]

    def removed(self, z: Floats, fresh: Flags) -> Floats:
        """The rows of a history less what the context explains, standardised again."""
        settled, left = self.explain(z)
        return np.asarray((z - first_order_lag(settled, self.poles, fresh)) / left)

    @cached_property
    def _linear(self) -> Floats:
        return self.effect[1 : 1 + len(self.columns)]

    def _inferred(self, z: Floats, missing: Flags) -> Floats:
        """A missing context tag is read from the tags that follow it, by Gauss-Newton steps."""
        c, z = np.nan_to_num(z[:, self.columns]), z[:, self.followers]
        effect = self.effect[:, self.followers]
        linear, square = np.split(effect[1:], 2)
        for _ in range(4):
            inside = np.clip(c, self.low, self.high)
            errors = fill(z - _terms(c, inside) @ effect, self.precision)
            slopes = (linear + 2 * inside[:, :, None] * square) * missing[:, :, None]
            pull = slopes @ self.precision
            normal = pull @ slopes.transpose(0, 2, 1) + np.eye(c.shape[1])
            gradient = pull @ errors[..., None] - (c * missing)[..., None]
            c += np.linalg.solve(normal, gradient)[..., 0]
        return c


def _terms(c: Floats, inside: Floats) -> Floats:
    """Beyond the range of training, a square goes on along its tangent."""
    return np.concatenate([np.ones((len(c), 1)), c, inside * (2 * c - inside)], axis=1)


def fit_context(z: Floats, columns: Ints, set_points: Ints, fresh: Flags | None) -> Context:
    """`set_points` are those of the `columns` that were recognised, not named by a person.

    They make few steps, so a tag that wanders can match one by chance. It follows a set point only
    if it moves with the steps. With no `fresh` flags, no lags are tried.
    """
    c, count = np.nan_to_num(z[:, columns]), len(columns)
    known = np.asarray(~np.isnan(z[:, columns]).any(axis=1))
    terms = _terms(c, c)
    effect, (remainder, poles) = np.zeros((terms.shape[1], z.shape[1])), np.zeros((2, z.shape[1]))
    remainder += 1.0
    named = 1 + np.flatnonzero(~np.isin(columns, set_points))
    choices = (
        [np.arange(1, 1 + count), named] if 0 < len(named) < count else [np.arange(1, 1 + count)]
    )
    errors, seen = np.nan_to_num(z), known[:, None] & ~np.isnan(z)
    y, followed = errors * seen, np.zeros(z.shape[1], np.bool_)
    for pole in _POLES if fresh is not None else (0.0,):
        x = first_order_lag(terms, np.array(pole), fresh) if pole and fresh is not None else terms
        grams = (seen.T @ (x[:, :, None] * x[:, None]).reshape(len(x), -1)).reshape(
            -1, x.shape[1], x.shape[1]
        )
        moments, squares, rows = y.T @ x, (y * y).sum(axis=0), seen.sum(axis=0)
        for j in np.setdiff1d(np.flatnonzero(rows > 4 * terms.shape[1]), columns):
            for linear in choices:
                for used, gain in (
                    (np.r_[0, linear], 1.0),
                    (np.r_[0, linear, linear + count], _WORTH_A_SQUARE),
                ):
                    gram = grams[j][np.ix_(used, used)] + 1e-6 * rows[j] * np.eye(len(used))
                    weights = np.linalg.solve(gram, moments[j, used])
                    left = np.sqrt(max(squares[j] - weights @ moments[j, used], 0) / rows[j])
                    squared = effect[1 + count :, j].any()
                    gain = (1.0 if squared else gain) * (
                        _WORTH_A_LAG if pole > poles[j] and followed[j] else 1.0
                    )
                    if 0 < left < gain * remainder[j]:
                        rest = (y[:, j] - x[:, used] @ weights) * seen[:, j]
                        if len(linear) == len(named) or _moves_with_steps(
                            rest, y[:, j], c[:, np.isin(columns, set_points)]
                        ):
                            effect[:, j], followed[j] = 0.0, True
                            effect[used, j], remainder[j], poles[j], errors[:, j] = (
                                weights,
                                max(left, 1e-4),
                                pole,
                                rest,
                            )
    followers = np.argsort(remainder, kind="stable")[:_FOLLOWERS]
    followers = followers[~np.isin(followers, columns)]
    errors = errors[:, followers][known]
    covariance = errors.T @ errors / max(len(errors), 1) + np.diag(1e-4 * remainder[followers] ** 2)
    precision = np.asarray(np.linalg.inv(covariance), np.float64)
    low, high, datum = c.min(axis=0), c.max(axis=0), np.full(z.shape[1], np.nan)
    return Context(columns, low, high, effect, remainder, poles, followers, precision, datum)


def _moves_with_steps(rest: Floats, tag: Floats, set_points: Floats) -> bool:
    """Whether the fit explains most of how the tag moved across the set points' steps."""
    across = (set_points[_STEP_ROWS:] != set_points[:-_STEP_ROWS]).any(axis=1)
    left, whole = ((x[_STEP_ROWS:] - x[:-_STEP_ROWS])[across] for x in (rest, tag))
    return bool(left @ left < 0.5 * (whole @ whole))


def level_of(trajectory: Trajectory, context: Context | None) -> Floats:
    """Each tag's expected value at the context's datum."""
    centre, spread = trajectory.centre[0], trajectory.spread[0]
    if context is None:
        return np.asarray(centre)
    at = np.nan_to_num((context.datum - centre) / spread)
    return np.asarray(centre + spread * context.explain(at[None])[0][0])
