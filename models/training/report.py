"""Tells what training found: what was set aside, which tags are odd, and what can be seen."""

from collections.abc import Sequence

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import Aside
from offnorm.models.gaussian import spans
from offnorm.models.mode import Mode
from offnorm.models.rows import Flags, Rows
from offnorm.models.summary import SetAside, Summary
from offnorm.models.survey import KINDS
from offnorm.models.tracking import LONG_GAP
from offnorm.models.training.learning import Plan

_NAMED = 8
_AMPLE_ROWS = 1000
_AMPLE_BATCHES = 20
_BLIND = 100.0
"""A tag is as good as unwatched if a bias must be this many of its deviations to be caught."""


def _note(what: str, tags: Sequence[str]) -> list[str]:
    """A sentence about some tags, unless there are none."""
    more = f" and {len(tags) - _NAMED} more" if len(tags) > _NAMED else ""
    return [f"{what}: {', '.join(tags[:_NAMED])}{more}."] if tags else []


def tag_notes(tags: tuple[str, ...], kinds: list[str], bursty: Flags) -> list[str]:
    named = {kind: [t for t, k in zip(tags, kinds, strict=True) if k == kind] for kind in KINDS}
    notes = [sentence for kind, what in KINDS.items() for sentence in _note(what, named[kind])]
    return notes + _note(
        "Their bursts, or starts and stops, were learned as normal; leave out any that were faults",
        [tags[j] for j in np.flatnonzero(bursty)],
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


def summarise(
    tags: tuple[str, ...],
    modes: list[Mode],
    plan: Plan,
    set_aside: tuple[SetAside, ...],
    notes: list[str],
) -> Summary:
    sensitivity = np.max([mode.sensitivity for mode in modes], axis=0)
    blind = [j for j in plan.watched if sensitivity[j] > _BLIND * plan.overall[j]]
    if len(blind) == len(plan.watched):
        raise ModelError(
            "the model would be blind: no bias on any tag would be caught, because the history"
            " is too wild; train on a steadier period"
        )
    wandering = sorted({j for mode in modes for j in mode.wandering.tolist()})
    notes += _note("No bias on these would be caught", [tags[j] for j in blind])
    notes += _note(
        "Still wandering when the history ended, so their levels have wide limits",
        [tags[j] for j in wandering],
    )
    rows = [mode.rows for mode in modes]
    batches = [mode.batches for mode in modes]
    short = min(batches) < _AMPLE_BATCHES if max(batches) else min(rows) < _AMPLE_ROWS
    if short:
        ample = f"{_AMPLE_BATCHES} batches" if max(batches) else f"{_AMPLE_ROWS:,} rows"
        notes.append(f"The history is short: {ample} or more of each mode find smaller faults.")
    if max(rows) > 0.8 * plan.most_rows:
        notes.append("Of a very long history, only stretches spread evenly over it are used.")
    return Summary(
        sum(rows),
        sum(batches),
        float(np.average([mode.false_rate for mode in modes], weights=rows)),
        set_aside,
        tuple(notes),
        {tags[j]: float(sensitivity[j]) for j in plan.watched},
        not short and len(wandering) <= 0.25 * len(plan.watched),
    )
