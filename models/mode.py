"""One way of running: its scaling, its fitted monitors and their limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from offnorm.models.examples import Examples
from offnorm.models.gaussian import fill
from offnorm.models.monitors.protocol import Block, Monitor
from offnorm.models.rows import Floats, Ints
from offnorm.models.scaling import Context, Trajectory

_LOWEST_Z, _HIGHEST_Z = np.array(-1e6), np.array(1e6)
"""Further out than this is all the same, and would overflow in the squares of squares."""


@dataclass(frozen=True, eq=False)
class Section:
    """Tags that are watched together. A unit has one section, unless it has hundreds of tags.

    columns:   the watched tags, and then the context tags, as places in the model's tags.
    precision: of the watched tags, standardised.
    reach:     the squared Mahalanobis distance within which a row may belong to this mode.
    limits:    for the statistics of all the monitors, in order.
    """

    columns: Ints
    precision: Floats
    reach: float
    monitors: tuple[Monitor, ...]
    limits: Floats

    @cached_property
    def watched(self) -> Ints:
        return self.columns[: len(self.precision)]

    @cached_property
    def log_volume(self) -> float:
        return -float(np.linalg.slogdet(self.precision)[1])

    def select(self, z: Floats, whole: bool) -> tuple[Floats, Floats]:
        """This section's watched tags with none missing, and its tags as they were seen."""
        seen = z.take(self.columns, axis=1)
        watched = seen[:, : len(self.precision)]
        return watched if whole else fill(watched, self.precision), seen


class Verdict(NamedTuple):
    """statistics (n, k) and their limits (k,) or (n, k); `blame` gives (monitors, n, tags)."""

    statistics: Floats
    limits: Floats
    blame: Callable[[], Floats]
    memory: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Mode:
    """id:       stays the same from one version of a model to the next.
    label:       the value of the mode control, if the unit has one.
    rows:        how many it learned from, in so many `batches`.
    reference:   a bounded sample of them.
    false_rate:  on its held-out rows.
    sensitivity: (tags,), the smallest lasting bias that is caught, in each tag's own units.
    wandering:   the tags whose level this history was too short to pin down.
    span:        the times of the first and the last row that it learned from.
    stale:       it must be fitted again before it is passed on to another model.
    """

    id: int
    label: str | None
    rows: int
    batches: int
    trajectory: Trajectory
    context: Context | None
    sections: tuple[Section, ...]
    reference: Examples
    false_rate: float
    sensitivity: Floats
    wandering: Ints
    span: tuple[int, int] | None
    stale: bool = False

    def with_tags(self, old: tuple[str, ...], new: tuple[str, ...]) -> Self:
        """It does not watch a tag that is added, and must be fitted again if one is removed."""
        if old == new:
            return self
        reference = self.reference.with_tags(old, new)
        if not set(old) <= set(new):
            return replace(self, reference=reference, stale=True)
        moved = np.array([new.index(tag) for tag in old])

        def widened(numbers: Floats, added: float) -> Floats:
            wide = np.full((*numbers.shape[:-1], len(new)), added)
            wide[..., moved] = numbers
            return wide

        path, context = self.trajectory, self.context
        if context is not None:
            context = replace(
                context,
                columns=moved[context.columns],
                followers=moved[context.followers],
                effect=widened(context.effect, 0.0),
                remainder=widened(context.remainder, 1.0),
            )
        return replace(
            self,
            trajectory=replace(
                path, centre=widened(path.centre, 0.0), spread=widened(path.spread, 1.0)
            ),
            context=context,
            sections=tuple(replace(each, columns=moved[each.columns]) for each in self.sections),
            reference=reference,
            sensitivity=widened(self.sensitivity, np.inf),
            wandering=moved[self.wandering],
        )

    @cached_property
    def watched(self) -> Ints:
        return np.concatenate([section.watched for section in self.sections])

    def expect(self, values: Floats, places: Ints | None) -> tuple[Floats, Floats]:
        """Each tag's expected value and spread, in shapes that broadcast to `values`."""
        centre, spread = self.trajectory.centre, self.trajectory.spread
        if places is not None:
            centre, spread = centre.take(places, axis=0), spread.take(places, axis=0)
        if self.context is None:
            return centre, spread
        shift, left = self.context.explain((values - centre) / spread)
        return centre + shift * spread, spread * left

    def standardise(self, values: Floats, places: Ints | None) -> Floats:
        centre, spread = self.expect(values, places)
        z = (values - centre) / spread
        if self.context is not None:
            c = self.context
            z[:, c.columns] = np.minimum(np.maximum(z[:, c.columns], c.low), c.high)
        return np.asarray(np.minimum(np.maximum(z, _LOWEST_Z), _HIGHEST_Z))

    def misfit(self, values: Floats, places: Ints | None, whole: bool) -> tuple[Floats, Floats]:
        """Each row's distance over this mode's reach, and twice its negative log-likelihood."""
        z = self.standardise(values, places)
        logs = 2 * np.log(self.expect(values, places)[1]) * ~np.isnan(z)
        outside, cost = np.zeros((2, len(z)))
        for section in self.sections:
            x = section.select(z, whole)[0]
            distance = (x.dot(section.precision) * x).sum(axis=1)
            outside = np.maximum(outside, distance / section.reach)
            cost += distance + section.log_volume + logs[:, section.watched].sum(axis=1)
        return outside, cost

    def score(
        self,
        values: Floats,
        places: Ints | None,
        whole: bool,
        lost: int,
        memory: tuple[Any, ...] | None,
    ) -> Verdict:
        z = self.standardise(values, places)
        memories, after, blames = iter(memory or ()), [], []
        for number, section in enumerate(self.sections):
            block, parts = Block(*section.select(z, whole), whole, places, lost), []
            for monitor in section.monitors:
                part, blame_of, remembered = monitor.score(block, next(memories, None))
                parts.append(part)
                after.append(remembered)
                blames.append((part, blame_of))
            found = np.concatenate(parts, axis=1)
            if not number:
                statistics, limits = found, section.limits
            else:
                worse = found * limits > statistics * section.limits
                statistics = np.where(worse, found, statistics)
                limits = np.where(worse, section.limits, limits)

        def blame() -> Floats:
            """Each monitor's largest statistic over its limit, shared out among the tags."""
            out = np.zeros((len(self.sections[0].monitors), *z.shape))
            each = iter(blames)
            for section in self.sections:
                limits = section.limits
                for mine in out:
                    part, blame_of = next(each)
                    ratio = (part / limits[: part.shape[1]]).max(axis=1, keepdims=True)
                    limits = limits[part.shape[1] :]
                    shares = blame_of() * ~np.isnan(z[:, section.watched])
                    total = shares.sum(axis=1, keepdims=True) + 1e-300
                    mine[:, section.watched] = ratio * shares / total
            return out

        return Verdict(statistics, limits, blame, tuple(after))
