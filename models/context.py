"""What the context tags and set points explain of the other tags."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import numpy as np

from offnorm.models.gaussian import fill, first_order_lag
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import Trajectory

_EXTRAPOLATION_ERROR = 0.03
"""The share of an extrapolated effect that is added to a tag's spread."""
_FOLLOWERS = 100
_NEWTON_STEPS = 4
_ROWS_PER_TERM = 4
_RIDGE, _LEAST_REMAINDER = 1e-6, 1e-4
_POLES = (0.0, 0.3, 0.5, 0.7, 0.82, 0.9, 0.95, 0.975)
"""The first-order lags that are tried: time constants from none to 40 rows."""
_WORTH_A_SQUARE, _WORTH_A_LAG = 0.9, 0.98
"""Each is kept only if it leaves this share of the error: squares go wrong out of range."""
_STEP_ROWS = 50
"""A tag's move across a step is measured over so many rows."""


@dataclass(frozen=True, eq=False)
class Context:
    """The part of each standardised tag that the context tags explain.

    columns:   the context tags, and `low` and `high` their range in training.
    effect:    (1 + 2 * context tags, tags), the weights of 1, each context tag, and its square.
    remainder: (tags,), the spread that is left.
    poles:     (context tags, tags), the first-order lag with which a tag follows; 0 is at once.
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
        terms, spread = self._terms(z)
        return terms.dot(self.effect), spread

    def respond(
        self, z: Floats, last: Floats | None, fresh: Flags | None = None
    ) -> tuple[Floats, Floats, Floats | None]:
        """As `explain`, but through the lags. It goes on from `last`, and gives the next.

        The lags start again at each `fresh` row.
        """
        if not len(z) or not self._lags:
            return *self.explain(z), last
        terms, spread = self._terms(z)
        fresh = np.append(True, np.zeros(len(z), np.bool_) if fresh is None else fresh)
        parts = []
        for k, (poles, effect) in enumerate(self._lags):
            settled = terms.dot(effect)
            rows = np.vstack([settled[0] if last is None else last[k], settled])
            parts.append(first_order_lag(rows, poles, fresh)[1:])
        return reduce(np.add, parts), spread, np.array([part[-1] for part in parts])

    def removed(self, z: Floats, fresh: Flags) -> Floats:
        """The rows of a history less what the context explains, standardised again."""
        response, spread, _ = self.respond(z, None, fresh)
        return np.asarray((z - response) / spread)

    def _terms(self, z: Floats) -> tuple[Floats, Floats]:
        c = z[:, self.columns]
        if (missing := np.isnan(c)).any():
            holed = missing.any(axis=1)
            c[holed] = self._inferred(z[holed], missing[holed])
        inside = np.minimum(np.maximum(c, self.low), self.high)
        extra_sd = np.abs(c - inside).dot(np.abs(self._linear)) * _EXTRAPOLATION_ERROR
        return _terms(c, inside), np.hypot(self.remainder, extra_sd)

    @cached_property
    def _lags(self) -> list[tuple[Floats, Floats]]:
        """For each set of context tags that are followed alike, their poles and their effect."""
        if not self.poles.any():
            return []
        each = np.broadcast_to(self.poles, self._linear.shape)
        poles, kind = np.unique(each, axis=0, return_inverse=True)
        of_term = np.r_[0, kind.ravel(), kind.ravel()][:, None]
        return [(poles[k], self.effect * (of_term == k)) for k in range(len(poles))]

    @cached_property
    def _linear(self) -> Floats:
        return self.effect[1 : 1 + len(self.columns)]

    def _inferred(self, z: Floats, missing: Flags) -> Floats:
        """Infers missing context tags from the tags that follow them, by Gauss-Newton steps."""
        c, z = np.nan_to_num(z[:, self.columns]), z[:, self.followers]
        effect = self.effect[:, self.followers]
        linear, square = np.split(effect[1:], 2)
        for _ in range(_NEWTON_STEPS):
            inside = np.clip(c, self.low, self.high)
            errors = fill(z - _terms(c, inside) @ effect, self.precision)
            slopes = (linear + 2 * inside[:, :, None] * square) * missing[:, :, None]
            pull = slopes @ self.precision
            normal = pull @ slopes.transpose(0, 2, 1) + np.eye(c.shape[1])
            gradient = pull @ errors[..., None] - (c * missing)[..., None]
            c += np.linalg.solve(normal, gradient)[..., 0]
        return c


def _terms(c: Floats, inside: Floats) -> Floats:
    """1, each context tag and its square, which goes on along its tangent out of range."""
    return np.concatenate([np.ones((len(c), 1)), c, inside * (2 * c - inside)], axis=1)


def fit_context(z: Floats, columns: Ints, set_points: Ints, fresh: Flags | None) -> Context:
    """Regresses each standardised tag on the `columns`, through the lags that suit it best.

    `set_points` are among those. They make few steps, which a wandering tag can match by chance,
    so a tag follows them only if it moves with the steps. With no `fresh` flags, no lag is tried.
    """
    c, count, tags = np.nan_to_num(z[:, columns]), len(columns), z.shape[1]
    known = np.asarray(~np.isnan(z[:, columns]).any(axis=1))
    terms, stepwise = _terms(c, c), np.isin(columns, set_points)
    effect, poles = np.zeros((terms.shape[1], tags)), np.zeros((count, tags))
    remainder = np.ones(tags)
    errors, seen = np.nan_to_num(z), known[:, None] & ~np.isnan(z)
    y, rows = errors * seen, seen.sum(axis=0)
    squares = (y * y).sum(axis=0)
    fitted = np.setdiff1d(np.flatnonzero(rows > _ROWS_PER_TERM * terms.shape[1]), columns)
    candidates = _candidates(stepwise)
    for pole in _poles_to_try(c, stepwise) if fresh is not None else [np.zeros(count)]:
        x = terms if fresh is None else first_order_lag(terms, np.r_[0, pole, pole], fresh)
        products = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        grams, moments = (seen.T @ products).reshape(tags, x.shape[1], -1), y.T @ x
        for j, (used, has_squares, has_steps) in product(fitted, candidates):
            gram = grams[j][np.ix_(used, used)] + _RIDGE * rows[j] * np.eye(len(used))
            weights = np.linalg.solve(gram, moments[j, used])
            left = np.sqrt(max(squares[j] - weights @ moments[j, used], 0) / rows[j])
            to_beat = remainder[j]
            if has_squares and not effect[1 + count :, j].any():
                to_beat *= _WORTH_A_SQUARE
            if (pole != poles[:, j]).any() and effect[:, j].any():
                to_beat *= _WORTH_A_LAG
            if not 0 < left < to_beat:
                continue
            rest = (y[:, j] - x[:, used] @ weights) * seen[:, j]
            if not has_steps or _moves_with_steps(rest, y[:, j], c[:, stepwise]):
                effect[:, j], errors[:, j] = 0.0, rest
                effect[used, j], remainder[j] = weights, max(left, _LEAST_REMAINDER)
                poles[:, j] = pole
    followers = np.argsort(remainder, kind="stable")[:_FOLLOWERS]
    followers = followers[~np.isin(followers, columns)]
    errors = errors[:, followers][known]
    floor = np.diag(_LEAST_REMAINDER * remainder[followers] ** 2)
    precision = np.linalg.inv(errors.T @ errors / max(len(errors), 1) + floor).astype(np.float64)
    low, high, datum = c.min(axis=0), c.max(axis=0), np.full(tags, np.nan)
    return Context(columns, low, high, effect, remainder, poles, followers, precision, datum)


def _poles_to_try(c: Floats, set_points: Flags) -> list[Floats]:
    """A tag may answer a step at one pace, and the weather at another. The quickest come first."""
    steps = set_points | ((np.diff(c, axis=0) != 0).sum(axis=0) * _STEP_ROWS < len(c))
    pairs = {tuple(np.where(steps, *pair)) for pair in product(_POLES, repeat=2)}
    return [np.array(each) for each in sorted(pairs, key=lambda each: (sum(each), each))]


def _candidates(stepwise: Flags) -> list[tuple[Ints, bool, bool]]:
    """The terms of each regression to try, and whether it has squares, and set points."""
    choices = [np.ones_like(stepwise), *([~stepwise] if 0 < stepwise.sum() < len(stepwise) else [])]
    return [
        (np.flatnonzero(np.r_[True, taken, taken & squared]), squared, stepwise[taken].any().item())
        for taken, squared in product(choices, (False, True))
    ]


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
