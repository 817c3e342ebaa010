"""Tells what training found: what was set aside, which tags are odd, and what can be seen."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import NO_TIME, Aside, Examples
from offnorm.models.gaussian import spans
from offnorm.models.mode import Mode
from offnorm.models.rows import Flags, Floats, Rows
from offnorm.models.scoring.tracking import LONG_GAP
from offnorm.models.settings import Kind
from offnorm.models.summary import Recurrence, SetAside, Summary
from offnorm.models.tags.codes import usual_range
from offnorm.models.tags.kinds import Kinds
from offnorm.models.tags.survey import UNWATCHED, Trait
from offnorm.models.training.groups import Plan

_KINDS = {
    Kind.COUNTER: "Counters, watched as rates",
    Kind.ANGLE: "Angles, which wrap",
    Kind.STATE: "States, with two values",
    Kind.ANALYSER: "Slow analysers, judged when they update",
    Kind.SET_POINT: "Set points, which other tags may follow",
}
_NAMED = 8
_AMPLE_ROWS = 1000
_AMPLE_BATCHES = 20
_BLIND = 40.0
"""A tag is as good as unwatched if a bias must be so many times its usual range to be caught."""
_THINNED_SHARE = 0.8
_MANY_WANDERING = 0.25


def named(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _note(what: str, tags: Sequence[str]) -> list[str]:
    """A sentence about some tags, unless there are none."""
    return [f"{what}: {named(tags)}."] if tags else []


def value_notes(tags: tuple[str, ...], values: Floats, coded: Flags, wild: Flags) -> list[str]:
    """Which of the values (n, tags) were taken for no measurements."""

    def having(flags: Flags) -> list[str]:
        return [tags[j] for j in np.flatnonzero(flags.any(axis=0))]

    codes = named([f"{code:.10g}" for code in np.unique(values[coded]).tolist()])
    return [
        *_note(f"Codes that count as missing ({codes}), in {coded.sum():,} cells", having(coded)),
        *_note(f"Wild values that were not learned, in {wild.sum():,} cells", having(wild)),
    ]


def tag_notes(
    tags: tuple[str, ...], kinds: Kinds, traits: list[Trait | None], resting: Flags
) -> list[str]:
    """What each tag was taken for."""
    said = [
        trait if trait in UNWATCHED or kind == Kind.MEASUREMENT else _KINDS[Kind(kind)]
        for kind, trait in zip(kinds.kinds, traits, strict=True)
    ]
    groups = {what: [each == what for each in said] for what in (*Trait, *_KINDS.values())}
    groups["Their starts and stops within a batch were learned as normal"] = resting.tolist()
    return [
        note for what, flags in groups.items() for note in _note(what, list(compress(tags, flags)))
    ]


def recurrence(what: str, examples: Examples, rows: Flags) -> Recurrence:
    """Each unbroken stretch of the rows is one time that it came."""
    found = spans(rows)
    times = [(examples.time.item(start), examples.time.item(stop - 1)) for start, stop in found]
    return Recurrence(
        what, len(found), tuple(each for each in times if NO_TIME not in each)[:_NAMED]
    )


def locate(aside: Aside, histories: Sequence[Rows]) -> tuple[SetAside, ...]:
    """The stretches that were set aside, by history and row, in order."""
    starts = np.cumsum([0, *(len(rows) for rows in histories)])
    found = []
    for why in dict.fromkeys(why for why, _ in aside):
        flags = np.zeros(starts[-1], dtype=np.bool_)
        flags[np.concatenate([origins for reason, origins in aside if reason == why])] = True
        for number, rows in enumerate(histories):
            for first, stop in spans(flags[starts[number] : starts[number + 1]]):
                ends = (
                    (None, None) if rows.times is None else rows.times[[first, stop - 1]].tolist()
                )
                found.append(SetAside(why, number, first, stop - 1, *ends))
    return tuple(sorted(found, key=lambda entry: (entry.history, entry.first)))


def gap_notes(histories: Sequence[Rows], period: int | None) -> list[str]:
    gaps = 0
    for rows in histories:
        if period and rows.times is not None:
            passed = np.diff(rows.times)
            broken = (passed < 0) | (passed >= (LONG_GAP + 0.5) * period)
            if (batch := rows.controls.get("batch")) is not None:
                broken &= batch[1:] == batch[:-1]
            gaps += int(broken.sum())
    return [f"Gaps or jumps in time, across which nothing was learned: {gaps}."] if gaps else []


def _extent(modes: list[Mode], plan: Plan, tag: int) -> float:
    """A tag's usual range. Its standard deviation would grow with the values that blind it."""
    values = [mode.reference.values[~mode.reference.aside, tag] for mode in modes]
    usual = usual_range(np.concatenate(values))
    return 2 * plan.overall.item(tag) if usual is None else usual[1] - usual[0]


def summarise(
    tags: tuple[str, ...],
    modes: list[Mode],
    plan: Plan,
    set_aside: tuple[SetAside, ...],
    notes: list[str],
    recurring: Sequence[Recurrence],
) -> Summary:
    """The summary of a model. One that is blind to every tag is refused."""
    sensitivity = np.max([mode.sensitivity for mode in modes], axis=0)
    blind = [j for j in plan.watched if sensitivity[j] > _BLIND * _extent(modes, plan, j)]
    if len(blind) == len(plan.watched):
        raise ModelError(
            "the model would be blind: no bias on any tag would be caught, because the history"
            " is too wild; train on a steadier period"
        )
    wandering = sorted({j for mode in modes for j in mode.wandering.tolist()})
    notes += _note("Only a huge bias on these would be caught, if any", [tags[j] for j in blind])
    notes += _note(
        "They wander, so their levels are followed, and only quick moves raise an alarm",
        [tags[j] for j in wandering],
    )
    rows = [mode.rows for mode in modes]
    batches = [mode.batches for mode in modes]
    short = min(batches) < _AMPLE_BATCHES if max(batches) else min(rows) < _AMPLE_ROWS
    if short:
        ample = f"{_AMPLE_BATCHES} batches" if max(batches) else f"{_AMPLE_ROWS:,} rows"
        notes.append(f"The history is short: {ample} or more of each mode find smaller faults.")
    if max(rows) > _THINNED_SHARE * plan.most_rows:
        notes.append("Of a very long history, only stretches spread evenly over it are used.")
    return Summary(
        sum(rows),
        sum(batches),
        float(np.average([mode.false_rate for mode in modes], weights=rows)),
        set_aside,
        tuple(notes),
        {tags[j]: float(sensitivity[j]) for j in plan.watched},
        not short and len(wandering) <= _MANY_WANDERING * len(plan.watched),
        tuple(recurring),
    )
