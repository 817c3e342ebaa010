"""One way of running: its scaling, its fitted monitors and their limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from offnorm.models.context import Context, level_of
from offnorm.models.examples import Examples
from offnorm.models.gaussian import fill
from offnorm.models.monitors.contrasts.monitor import Contrasts, Move
from offnorm.models.monitors.innovations.monitor import Innovations
from offnorm.models.monitors.protocol import Block, Monitor
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.ranges import Range
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import Trajectory

_SAMPLE_CELLS = 40_000
_WANDERING_SHARE = 0.25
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
    reference:   those rows, to learn from again. A model that only scores keeps a sample of them.
    false_rate:  on its held-out rows.
    sensitivity: (tags,), the smallest lasting bias that is caught, in each tag's own units.
    wandering:   the tags whose level this history was too short to pin down.
    span:        the times of the first and the last row that it learned from.
    ranges:      those of its own rows. `inherited` are the last that a person approved, if others.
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
    ranges: tuple[Range, ...]
    inherited: tuple[Range, ...] | None = None
    stale: bool = False

    def with_tags(self, old: tuple[str, ...], new: tuple[str, ...]) -> Self:
        """It does not watch a tag that is added, and must be fitted again if one is removed."""
        if old == new:
            return self
        reference = self.reference.with_tags(old, new)
        moved = np.array([new.index(tag) if tag in new else -1 for tag in old])
        ranges, approved = (
            tuple(filter(None, (each.moved(moved) for each in some)))
            for some in (self.ranges, self.approved)
        )
        inherited = None if self.inherited is None else approved
        if not set(old) <= set(new):
            context = self.context
            if context is not None:
                datum = [context.datum[old.index(t)] if t in old else np.nan for t in new]
                context = replace(context, datum=np.array(datum))
            return replace(
                self,
                context=context,
                reference=reference,
                ranges=ranges,
                inherited=inherited,
                stale=True,
            )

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
                poles=widened(context.poles, 0.0),
                datum=widened(context.datum, np.nan),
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
            ranges=ranges,
            inherited=inherited,
        )

    @cached_property
    def watched(self) -> Ints:
        return np.concatenate([section.watched for section in self.sections])

    @cached_property
    def sample(self) -> Examples:
        """A few of the rows that it learned."""
        tags = self.reference.values.shape[1]
        rows = max(_SAMPLE_CELLS // tags, 2 * rows_needed(tags))
        return self.reference.learned.thinned(rows, BATCHES_NEEDED)

    @property
    def wanders(self) -> bool:
        """So many of its tags do, that the others may just not have shown it yet."""
        return len(self.wandering) > _WANDERING_SHARE * len(self.watched)

    @property
    def approved(self) -> tuple[Range, ...]:
        return self.ranges if self.inherited is None else self.inherited

    @cached_property
    def blameable(self) -> Flags:
        return np.isin(np.arange(len(self.scale)), self.watched)

    @cached_property
    def votes(self) -> Floats:
        """Each monitor's say in the diagnosis. Those that judge each tag alone name the culprit."""
        alone = [isinstance(each, Innovations | Contrasts) for each in self.sections[0].monitors]
        return np.where(alone, 1.0, 0.01 if any(alone) else 1.0)

    @cached_property
    def scale(self) -> Floats:
        """(tags,): one standard deviation of each tag of a continuous unit, given the context."""
        spread: Floats = self.trajectory.spread[0]
        return spread if self.context is None else spread * self.context.remainder

    @cached_property
    def level(self) -> Floats:
        """(tags,): each tag's usual value in a continuous unit, at the datum of the context."""
        return level_of(self.trajectory, self.context)

    def in_units(self, z: Floats) -> Floats:
        """Standardised rows in the tags' own units, less what the context explains."""
        return np.asarray(z * self.scale + self.level)

    def standardised(self, in_units: Floats) -> Floats:
        return np.asarray((in_units - self.level) / self.scale)

    def expect(self, values: Floats, places: Ints | None) -> tuple[Floats, Floats]:
        """Each tag's value and spread once it has settled, in shapes that broadcast to `values`."""
        return self._expect(values, places, None, lagging=False)[:2]

    def _expect(
        self, values: Floats, places: Ints | None, last: Floats | None, lagging: bool
    ) -> tuple[Floats, Floats, Floats | None]:
        centre, spread = self.trajectory.centre, self.trajectory.spread
        if places is not None:
            centre, spread = centre.take(places, axis=0), spread.take(places, axis=0)
        if self.context is None:
            return centre, spread, None
        z = (values - centre) / spread
        if lagging:
            shift, left, last = self.context.respond(z, last)
        else:
            shift, left = self.context.explain(z)
        return centre + shift * spread, spread * left, last

    def deviations(
        self, values: Floats, places: Ints | None, last: Floats | None, lagging: bool = True
    ) -> tuple[Floats, Floats, Floats, Floats | None]:
        """The rows standardised, their expected values and spreads, and `last` for the next rows.

        That is how far the context had moved each tag.
        """
        centre, spread, last = self._expect(values, places, last, lagging)
        z = (values - centre) / spread
        if self.context is not None:
            c = self.context
            inside = np.minimum(np.maximum(z[:, c.columns], c.low), c.high)
            z[:, c.columns] = np.where(self.blameable[c.columns], z[:, c.columns], inside)
        return np.minimum(np.maximum(z, _LOWEST_Z), _HIGHEST_Z), centre, spread, last

    def misfit(self, values: Floats, places: Ints | None, whole: bool) -> Floats:
        """(n, 3): each row's distance over this mode's reach, the same with its worst tag put
        right, and twice its negative log-likelihood.
        """
        z, _, spread, _ = self.deviations(values, places, None, lagging=False)
        logs = 2 * np.log(spread) * ~np.isnan(z)
        outside, but_one, cost = found = np.zeros((3, len(z)))
        for section in self.sections:
            x = section.select(z, whole)[0]
            pull = x.dot(section.precision)
            distance = (pull * x).sum(axis=1)
            worst = (pull * pull / section.precision.diagonal()).max(axis=1)
            np.maximum(outside, distance / section.reach, out=outside)
            np.maximum(but_one, (distance - worst) / section.reach, out=but_one)
            cost += distance + section.log_volume + logs[:, section.watched].sum(axis=1)
        return found.T

    def residuals(self, z: Floats) -> Floats:
        """Of one standardised row: each tag's residual given the others, in its own deviations."""
        found = np.zeros(len(z))
        for section in self.sections:
            x = section.select(z[None], whole=False)[0][0]
            found[section.watched] = section.precision @ x / np.sqrt(section.precision.diagonal())
        return found

    def offset_weights(self, tags: Sequence[int]) -> dict[int, Floats]:
        """For each of these tags, the weights (tags,) that give its offset from a standardised row,
        if all the other tags are right.
        """
        found = {}
        for section in self.sections:
            mine = np.flatnonzero(np.isin(section.watched, tags))
            rows = np.linalg.solve(section.precision[np.ix_(mine, mine)], section.precision[mine])
            for tag, row in zip(section.watched[mine].tolist(), rows, strict=True):
                found[tag] = np.zeros(len(self.scale))
                found[tag][section.watched] = row
        return found

    @cached_property
    def _contrasts(self) -> list[Contrasts]:
        """That of each section."""
        return [m for each in self.sections for m in each.monitors if isinstance(m, Contrasts)]

    @property
    def stride(self) -> int:
        return self._contrasts[0].stride

    def moves(self, z: Floats, tag: int, before: Floats | None = None) -> list[Move]:
        """As `Contrasts.moves`, over all the model's tags."""
        found = []
        for section, monitor in zip(self.sections, self._contrasts, strict=False):
            for place in np.flatnonzero(section.watched == tag).tolist():
                own = None if before is None else before[section.columns]
                for move in monitor.moves(z[:, section.columns], place, own):
                    wide = np.zeros((3, z.shape[1]))
                    wide[1:] = z[-1] if before is None else before
                    wide[:, section.columns] = move.weights, move.before, move.now
                    found.append(Move(wide[0], wide[1], wide[2], move.limit))
        return found

    def score(
        self,
        z: Floats,
        places: Ints | None,
        whole: bool,
        slots: Ints,
        lost: int,
        memory: tuple[Any, ...] | None,
    ) -> Verdict:
        """Runs the monitors on standardised rows."""
        memories, after, blames = iter(memory or ()), [], []
        for number, section in enumerate(self.sections):
            block, parts = Block(*section.select(z, whole), whole, places, slots, lost), []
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
