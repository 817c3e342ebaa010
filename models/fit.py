"""Learns a model from history: survey the tags, sort the rows into modes, and fit each mode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import NO_TIME, Aside, Examples, gather
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.needs import BATCHES_NEEDED, MAX_MODES, MAX_TAGS, rows_needed
from offnorm.models.rows import Control, Flags, Floats, Labels, Rows
from offnorm.models.scaling import moments
from offnorm.models.settings import Settings
from offnorm.models.survey import UNWATCHED, survey
from offnorm.models.training.kinship import accept, inherit
from offnorm.models.training.learning import Group, Plan, learn_mode
from offnorm.models.training.report import gap_notes, locate, summarise, tag_notes
from offnorm.models.training.sorting import enough, sort
from offnorm.models.training.upsets import standstills

Progress = Callable[[str, float], None]

_SHORTEST_BATCH = 8


def fit(
    histories: Sequence[Rows],
    settings: Settings,
    *,
    period: int | None,
    columns: Mapping[Control, str] | None = None,
    previous: Model | None = None,
    accepted: Sequence[Rows] = (),
    progress: Progress | None = None,
) -> Model:
    """A model of normal running. The same input always gives the same model.

    histories: one for each file or stored stretch; upsets in them are found and set aside.
    period:    in microseconds; None if the rows are evenly spaced and have no times.
    columns:   the file columns of the control tags, for the model to remember.
    previous:  a model whose mode ids are kept, as are its modes that the histories lack.
    accepted:  rows that a person declared normal. They are never set aside.
    progress:  is told what is being done, and the share of the work that is behind.
    """
    report = progress or (lambda what, share: None)
    report("surveying the tags", 0.0)
    given = [*histories, *accepted]
    if previous and not given:
        given = [Rows(previous.tags, np.empty((0, len(previous.tags))))]
    tags = _tags(given, settings)
    examples, labels, aside = gather(given, len(accepted), period, settings.steps)
    earlier = _earlier(previous, tags, period, examples, settings)
    if not earlier:
        previous = None
        _require(examples, given)
    if examples.is_batch and len(examples) < _SHORTEST_BATCH * examples.batches:
        raise ModelError(
            f"the batches are under {_SHORTEST_BATCH} rows long; check that the batch tag or"
            " column names the batch, or sample faster"
        )

    known = reduce(Examples.then, [mode.reference for mode in earlier] + [examples])
    profile, kinds = survey(examples if enough(examples) else known)
    if previous:
        places = np.array([previous.tags.index(t) if t in previous.tags else -1 for t in tags])
        profile = profile.joined(previous.profile, places)
        # What was watched stays watched, even if it stood still or only crept this time.
        was = np.isin(places, previous.watched)
        kinds = ["" if was[j] and kind in UNWATCHED else kind for j, kind in enumerate(kinds)]
    plan = _plan(tags, kinds, settings, moments(known.values)[1])
    del known
    # An old tag that has come to be watched is watched in every mode.
    if previous and (~was & (places >= 0))[plan.watched].any():
        earlier = [replace(mode, stale=True) for mode in earlier]
    usable = _usable(examples, plan, aside)
    examples, labels = examples.take(usable), labels[usable]

    report("finding the modes", 0.1)
    # A fitted mode can recognise rows only under the tags that it was fitted with.
    rivals = earlier if previous and previous.tags == tags else []
    groups = _groups(examples, labels, plan, earlier, rivals, aside)
    del examples, labels
    modes, last_id = [], previous.last_id if previous else 0
    bursty = np.zeros(len(tags), dtype=np.bool_)
    for place, group in enumerate(groups):

        def done(share: float, place: int = place) -> None:
            report("fitting the monitors", 0.2 + 0.8 * (place + share) / len(groups))

        done(0.0)
        if (old := group.earlier) and group.examples is old.reference and not old.stale:
            modes.append(old)
            continue
        number = group.earlier.id if group.earlier else (last_id := last_id + 1)
        mode, given_room = learn_mode(group, plan, number, done)
        modes.append(mode)
        bursty |= given_room
    modes.sort(key=lambda mode: mode.id)
    notes = tag_notes(tags, kinds, bursty) + gap_notes(given, period)
    summary = summarise(tags, modes, plan, locate(aside, given), notes)
    is_batch = groups[0].examples.is_batch
    return Model(
        tags,
        period,
        settings,
        dict(columns or {}),
        is_batch,
        tuple(modes),
        profile,
        summary,
        last_id,
    )


def _tags(histories: Sequence[Rows], settings: Settings) -> tuple[str, ...]:
    if not histories or not (tags := histories[0].tags):
        raise ModelError("there is nothing to learn from; supply some rows of at least one tag")
    if len(tags) > MAX_TAGS:
        raise ModelError(f"{len(tags)} tags are over the {MAX_TAGS} of one unit; split the unit")
    if len(set(tags)) < len(tags):
        twice = next(tag for tag in tags if tags.count(tag) > 1)
        raise ModelError(f"two tags are named {twice!r}; give each a name of its own")
    for tag in settings.context:
        if tag not in tags:
            raise ModelError(f"the context tag {tag!r} is not among the tags")
    stepped = [rows.controls["step"] for rows in histories if "step" in rows.controls]
    if not any(map(len, histories)):
        return tags
    if settings.steps and not stepped:
        raise ModelError("steps to watch are named, but no step tag or column is")
    if settings.steps and not any(set(settings.steps) & set(steps.tolist()) for steps in stepped):
        raise ModelError(f"the step {settings.steps[0]!r} never occurs; check the steps to watch")
    return tags


def _earlier(
    previous: Model | None,
    tags: tuple[str, ...],
    period: int | None,
    examples: Examples,
    settings: Settings,
) -> list[Mode]:
    """The previous model's modes, if they are of this kind of unit, under the present tags."""
    if previous is None or previous.period not in (period, None):
        return []
    shared = len(set(tags) & set(previous.tags))
    if (len(examples) and previous.batch != examples.is_batch) or shared <= len(tags) / 2:
        return []
    keys = ("monitors", "false_rate", "context", "steps")
    changed = any(getattr(previous.settings, key) != getattr(settings, key) for key in keys)
    modes = [mode.with_tags(previous.tags, tags) for mode in previous.modes]
    return [replace(mode, stale=True) for mode in modes] if changed else modes


def _require(examples: Examples, histories: Sequence[Rows]) -> None:
    if enough(examples):
        return
    if "batch" in histories[0].controls and examples.batches < BATCHES_NEEDED:
        raise ModelError(
            f"too few batches to learn from: {examples.batches} whole ones,"
            f" and at least {BATCHES_NEEDED} are needed"
        )
    raise ModelError(
        f"too few rows to learn from: {len(examples)} usable ones,"
        f" and at least {rows_needed(len(histories[0].tags))} are needed"
    )


def _plan(tags: tuple[str, ...], kinds: list[str], settings: Settings, overall: Floats) -> Plan:
    is_context = np.array([tag in settings.context for tag in tags])
    watched = ~np.isin(kinds, UNWATCHED) & ~is_context
    if not watched.any():
        raise ModelError(
            "the plant stood still: no tag to watch moved, counters aside;"
            " train on a period in which it ran"
        )
    context = is_context & ~np.isin(kinds, ("missing", "constant"))
    return Plan(settings, np.flatnonzero(watched), np.flatnonzero(context), overall)


def _usable(examples: Examples, plan: Plan, aside: Aside) -> Flags:
    values = examples.values[:, plan.watched]
    blind = np.isnan(values).mean(axis=1) > 0.5
    still = ~blind & ~examples.accepted & (not examples.is_batch and standstills(values, blind))
    aside.append(("most tags were missing", examples.origin[blind]))
    aside.append(("the plant stood still", examples.origin[still]))
    return np.asarray(~blind & ~still)


def _groups(
    examples: Examples,
    labels: Labels,
    plan: Plan,
    earlier: list[Mode],
    known: list[Mode],
    aside: Aside,
) -> list[Group]:
    """The rows of each mode. One that did not run has just its reference rows."""
    groups = [
        group for group in sort(examples, labels, plan, known, aside) if enough(group.examples)
    ]
    inherit(groups, earlier, plan)
    for group in groups:
        # A mode must not forget what it knew until it has plenty more.
        if group.earlier and len(group.examples) < 2 * group.earlier.rows:
            old = group.earlier.reference
            again = np.isin(old.time, examples.time) & (old.time != NO_TIME)
            group.examples = old.take(~again).then(group.examples)
    ran = {group.earlier.id for group in groups if group.earlier}
    groups += [Group(mode.label, mode.reference, mode) for mode in earlier if mode.id not in ran]
    for start, stop in _accepted(examples, labels):
        rows = np.zeros(len(examples), dtype=np.bool_)
        rows[start:stop] = True
        accept(groups, examples.take(rows), labels[start], plan)
    groups = [group for group in groups if enough(group.examples)]
    if not groups:
        lost = max(aside, key=lambda entry: len(entry[1]))
        raise ModelError(
            f"too few normal rows to learn from, with {len(lost[1])} set aside ({lost[0]});"
            " supply a longer history of steady running"
        )
    if len(groups) > MAX_MODES:
        raise ModelError(
            f"{len(groups)} modes are over the {MAX_MODES} of one model;"
            " check the mode tag, or retire modes that no longer run"
        )
    return groups


def _accepted(examples: Examples, labels: Labels) -> list[tuple[int, int]]:
    """Each accepted batch, or unbroken stretch with one label."""
    begins = np.diff(examples.batch, prepend=-2) != 0 if examples.is_batch else examples.fresh
    starts = np.flatnonzero(begins & examples.accepted).tolist()
    return list(zip(starts, [*starts[1:], len(examples)], strict=False))
