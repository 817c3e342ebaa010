"""The rows of the histories that can be learned from, each with its place and its origin."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.rows import Flags, Floats, Ints, Labels, Rows
from offnorm.models.scores import Reason
from offnorm.models.scoring.tracking import Run, Track, follow
from offnorm.models.summary import Why
from offnorm.models.tags.kinds import LARGEST_VALUE

Aside = list[tuple[Why, Ints]]
"""Why rows were set aside, with their origins."""

NO_TIME = np.iinfo(np.int64).min

_STRETCHES, _LEAST_STRETCH = 20, 200
"""A long history is thinned to about so many stretches, of at least so many rows."""

_WHY = {
    Reason.NOT_RUNNING: Why.NOT_RUNNING,
    Reason.CONTROL_UNKNOWN: Why.CONTROL_UNKNOWN,
    Reason.POSITION_UNKNOWN: Why.START_NOT_SEEN,
}


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to learn from.

    values:   (n, tags); every other field is (n,).
    fresh:    the row does not follow on from the one before.
    batch:    numbers the batches, rising; -1 in a continuous unit.
    step:     indexes `steps`, and `position` counts from that step's start.
    time:     NO_TIME if there is none.
    origin:   the row's number in all the histories joined; -1 if it came from elsewhere.
    accepted: a person declared it normal.
    borrowed: it is another mode's, moved to the level of this one.
    aside:    it is part of an upset, and is kept only in case that recurs.
    """

    values: Floats
    fresh: Flags
    batch: Ints
    step: Ints
    position: Ints
    time: Ints
    origin: Ints
    accepted: Flags
    borrowed: Flags
    aside: Flags
    steps: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_batch(self) -> bool:
        return bool((self.batch[:1] >= 0).any())

    @property
    def batches(self) -> int:
        return len(np.unique(self.batch[self.batch >= 0]))

    @property
    def learned(self) -> Self:
        return self.take(~self.aside)

    def take(self, kept: Flags) -> Self:
        if kept.all():
            return self
        broken = replace(self, fresh=self.fresh | ~np.append(False, kept[:-1]))
        return replace(self, **{name: getattr(broken, name)[kept] for name in _ARRAYS})

    def then(self, more: Self) -> Self:
        """These rows, followed by those."""
        steps = tuple(dict.fromkeys(self.steps + more.steps))
        more = replace(
            more,
            batch=np.where(more.batch < 0, -1, more.batch + self.batch.max(initial=0) + 1),
            step=np.array([steps.index(step) for step in more.steps], dtype=np.int64)[more.step],
        )
        joined = {n: np.concatenate([getattr(self, n), getattr(more, n)]) for n in _ARRAYS}
        return replace(self, steps=steps, **joined)

    def with_tags(self, old: tuple[str, ...], new: tuple[str, ...]) -> Self:
        """The same rows under other tags; a tag that they lack is missing."""
        if old == new:
            return self
        place = {tag: column for column, tag in enumerate(old)}
        padded = np.column_stack([self.values, np.full(len(self), np.nan)])
        return replace(self, values=padded[:, [place.get(tag, -1) for tag in new]])

    def thinned(self, rows: int, least_batches: int) -> Self:
        """About so many rows at most, as whole batches or long stretches, evenly spread."""
        if len(self) <= rows:
            return self
        if self.is_batch:
            piece = np.unique(self.batch, return_inverse=True)[1]
        else:
            piece = np.arange(len(self)) // max(rows // _STRETCHES, _LEAST_STRETCH)
        pieces = int(piece[-1]) + 1
        wanted = max(pieces * rows // len(self), least_batches if self.is_batch else 1)
        chosen = np.linspace(pieces - 1, 0, min(wanted, pieces)).round()
        # Rows that a person vouched for are few and precious, unless they are the most.
        precious = self.accepted & (self.accepted.sum() <= rows // 2)
        return self.take(np.isin(piece, chosen) | precious)


_ARRAYS = [field.name for field in fields(Examples) if field.name != "steps"]


def origins(aside: Aside, *reasons: Why) -> Ints:
    """The origins of the rows that were set aside for any of these reasons."""
    return np.concatenate([np.zeros(0, np.int64), *(rows for why, rows in aside if why in reasons)])


def columns_of(rows: Rows, tags: tuple[str, ...]) -> Floats:
    """The values of these tags, matched by name."""
    if rows.tags == tags:
        return rows.values
    place = {tag: column for column, tag in enumerate(rows.tags)}
    if absent := [tag for tag in tags if tag not in place]:
        more = f" and {len(absent) - 1} more" if absent[1:] else ""
        raise ModelError(
            f"no column for the tag {absent[0]!r}{more}; supply it, or train a model without it"
        )
    return rows.values[:, [place[tag] for tag in tags]]


def gather(
    histories: Sequence[Rows], accepted: int, period: int | None, watched: tuple[str, ...]
) -> tuple[Examples, Labels, Aside]:
    """The usable rows, their mode labels, and what was set aside.

    The last `accepted` histories are those that a person declared normal.
    """
    tags, is_batch = histories[0].tags, "batch" in histories[0].controls
    values = np.concatenate([columns_of(rows, tags) for rows in histories], dtype=np.float64)
    time = np.concatenate(
        [np.full(len(rows), NO_TIME) if rows.times is None else rows.times for rows in histories]
    )
    count = len(values)
    values[(values > LARGEST_VALUE) | (values < -LARGEST_VALUE)] = np.nan
    fresh, usable, declared, none = np.zeros((4, count), dtype=np.bool_)
    batch, step, position = np.full(count, -1), *np.zeros((2, count), dtype=np.int64)
    labels = np.full(count, None, dtype=np.object_)
    steps: dict[str, int] = {}
    aside: Aside = []
    offset, batches, partial = 0, 0, set()
    for number, rows in enumerate(histories):
        if ("batch" in rows.controls) != is_batch:
            raise ModelError("some histories have a batch column and some have none")
        runs: list[Run] = []
        if len(rows):
            runs, _ = follow(rows, Track(), period=period, batch=is_batch, steps=watched)
        for run in runs:
            at = slice(offset + run.start, offset + run.stop)
            batches += run.ends and run.reason != Reason.NOT_RUNNING
            if run.reason in _WHY:
                aside.append((_WHY[run.reason], np.arange(at.start, at.stop)))
            if run.reason == Reason.POSITION_UNKNOWN and run.ends:
                partial.add(batches)
            if run.reason:
                continue
            usable[at], labels[at], fresh[at.start] = True, run.label, run.fresh or not run.start
            declared[at] = number >= len(histories) - accepted
            step[at] = steps.setdefault(run.step, len(steps))
            if is_batch:
                batch[at] = batches
                position[at] = run.position + np.arange(run.stop - run.start)
        offset += len(rows)
    unseen = usable & np.isin(batch, list(partial))
    aside.append((_WHY[Reason.POSITION_UNKNOWN], np.flatnonzero(unseen)))
    usable &= ~unseen
    origin, names = np.arange(count), tuple(steps)
    whole = Examples(
        values, fresh, batch, step, position, time, origin, declared, none, none, names
    )
    return whole.take(usable), labels[usable], aside
