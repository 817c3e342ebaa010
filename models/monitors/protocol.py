"""What every monitor learns from, scores, and gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from offnorm.models.limits import Budget
from offnorm.models.rows import Flags, Floats, Ints

VARIANCE_FLOOR = 1e-5
"""Added to the variance of standardised tags, so that duplicates leave no direction empty."""


@dataclass(frozen=True)
class Training:
    """Normal rows of one mode, standardised, with nothing missing.

    z:       (n, tags), and `context` (n, context tags).
    fresh:   (n,) true where a row does not follow on from the one before.
    places:  (n,) each row's point on the batch trajectory, of `length`; 0 of 1 if continuous.
    part:    (n,) from 0 to 1, rising; rows of equal part are held out together.
    drift:   (directions, tags + context tags), from `unseen_drift`.
    turn:    (tags + context tags,) a full turn of a tag that is an angle; 0 for any other.
    set_points: (tags,) true for a tag that people step from one value to another.
    budget:  what each statistic may do in normal running.
    """

    z: Floats
    context: Floats
    fresh: Flags
    places: Ints
    length: int
    part: Floats
    drift: Floats
    turn: Floats
    set_points: Flags
    budget: Budget

    def folds(self, count: int) -> Iterator[Flags]:
        """The rows of each fold: a stretch of time, or whole batches."""
        fold = (self.part * count).astype(np.int64)
        return (fold == k for k in np.unique(fold))

    def held_out(self, score: Callable[[Flags, Flags], Floats]) -> Floats:
        """`score(learn, test)` for every fold, joined in order.

        A plant wanders, so short folds flatter a monitor of levels: it learns from one half and
        is tried on the other. Batches are independent, and can be held out a quarter at a time.
        """
        return np.concatenate([score(~t, t) for t in self.folds(4 if self.length > 1 else 2)])

    def moments(self, rows: Flags) -> tuple[Floats, Floats]:
        """The mean and covariance of some rows, with extra variance for drift.

        A tag that stood still in these rows but moved in others keeps part of that variance.
        """
        z = self.z[rows]
        centre = z.mean(axis=0)
        z -= centre
        covariance = z.T @ z / len(z)
        lacking = np.maximum(0.25 * self.z.var(axis=0) - covariance.diagonal(), 0.0)
        drift = self.drift[:, : z.shape[1]]
        return centre, covariance + drift.T @ drift + np.diag(lacking + VARIANCE_FLOOR)


class Block(NamedTuple):
    """Standardised rows to score, that follow on from each other.

    z:      (n, tags), with each missing value replaced by its expectation.
    seen:   (n, tags + context tags), NaN where missing; `whole` if there is none.
    places: (n,) points on the batch trajectory, or None in a continuous unit.
    slots:  (n,) each row's time in periods.
    lost:   the rows that were lost just before these, if the memory was kept all the same.
    """

    z: Floats
    seen: Floats
    whole: bool
    places: Ints | None
    slots: Ints
    lost: int


Blame = Callable[[], Floats]
"""Gives (n, tags) contributions, never negative. It is called only when they are wanted."""


class Monitor(Protocol):
    """A fitted method. Its memory is None at a fresh start, and is never changed in place."""

    def score(self, block: Block, memory: Any) -> tuple[Floats, Blame, Any]:
        """(n, k) statistics, their contributions, and the memory after the block."""

    def settled(self, z: Floats, place: int) -> Floats:
        """The statistics that each row would settle at if it lasted."""


class Fitted(NamedTuple):
    """A monitor and its statistics on rows that it did not see.

    calibrated: each statistic is already over a limit with a margin, that holds.
    """

    monitor: Monitor
    held_out: Floats
    calibrated: bool = False


class Method(NamedTuple):
    """What a line of the table of monitors points at.

    statistics: the names of the columns that its monitor scores.
    """

    fit: Callable[[Training], Fitted]
    statistics: tuple[str, ...]


def reconstruction_blame(z: Floats, directions: Floats) -> Floats:
    """How much |z @ directions|^2 would fall if each tag alone were put right."""
    weight = (directions**2).sum(axis=1)
    return np.asarray((z @ directions @ directions.T) ** 2 / (weight + 1e-12))
