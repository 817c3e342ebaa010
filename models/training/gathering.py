"""Gives each mode its rows, old and new, and learns what the unit does between its modes."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import NO_TIME, Aside, Examples, origins
from offnorm.models.mode import Mode
from offnorm.models.needs import MAX_MODES
from offnorm.models.rows import Flags, Labels
from offnorm.models.scoring.tracking import LONG_GAP
from offnorm.models.summary import Recurrence, Why
from offnorm.models.training import passages
from offnorm.models.training.groups import Group, Plan, enough
from offnorm.models.training.mode_matching import accept, borrowing_no_more, inherit
from offnorm.models.training.passages import NOWHERE, STOPPED, Passage
from offnorm.models.training.report import named, recurrence
from offnorm.models.training.sorting import Sorted, own_moves, sort
from offnorm.models.training.upsets import abnormal_batches, episodes, is_present_state
from offnorm.models.transitions import Transitions

_NEW_TAG_SHARE = 0.25
"""The least share of a mode's rows that must have a tag, for it to be learned."""


class Gathered(NamedTuple):
    """The modes to fit, and what lies between them. Each group holds its own exits."""

    groups: list[Group]
    transitions: Transitions
    recurring: list[Recurrence]


def gather_modes(
    examples: Examples,
    labels: Labels,
    plan: Plan,
    earlier: list[Mode],
    known: list[Mode],
    transitions: Transitions,
    aside: Aside,
) -> Gathered:
    """Sorts the rows into groups, one for each mode. An `earlier` mode that did not run stays.

    `known` are those earlier modes, if they can score these rows.
    """
    found = sort(examples, labels, plan, known, list(transitions.stops), aside)
    recurring = [recurrence(f"State {k}", examples, rows) for k, rows in enumerate(found.states, 1)]
    if not examples.is_batch and len(examples):
        transitions = _between(examples, labels, plan, found, transitions, aside)
        if (stopped := found.group == STOPPED).any():
            recurring.append(recurrence("A stop, which is idle", examples, stopped))
        for number, group in enumerate(found.groups if len(found.groups) > 1 else ()):
            stays = recurrence("A mode", examples, found.group == number)
            group.stays = stays if stays.count > 1 else None
    groups = [
        group
        for group in found.groups
        if len(group.examples) and (group.earlier or enough(group.examples))
    ]
    if not known:
        inherit(groups, earlier, plan)
    for group in groups:
        _add_earlier_rows(group)
        group.examples = plan.bounded(group.examples)
        recurring += _set_upsets_aside(group, plan, aside)
    ran = {group.earlier.id for group in groups if group.earlier}
    groups += [Group(mode.label, mode.reference, mode) for mode in earlier if mode.id not in ran]
    for rows in found.campaigns:
        accept(groups, examples.take(rows), labels[rows][0], plan)
        recurring.append(recurrence("A new campaign", examples, rows))
    for start, stop in _accepted(examples):
        rows = np.zeros(len(examples), dtype=np.bool_)
        rows[start:stop] = True
        accept(groups, examples.take(rows), labels[start], plan)
    return Gathered(
        _checked([group for group in groups if enough(group.examples.learned)], aside),
        transitions,
        recurring,
    )


def _between(
    examples: Examples, labels: Labels, plan: Plan, found: Sorted, before: Transitions, aside: Aside
) -> Transitions:
    """Sets the stops and the passages aside, and gives each group its ways out."""
    group = found.group
    adjoins = _adjoining(examples, labels, plan.period)
    after_stop = np.isin(examples.origin - 1, origins(aside, Why.NOT_RUNNING))
    settled = group != NOWHERE
    if after_stop.any() or (np.diff(group) != 0)[adjoins[1:]].any():
        for number, each in enumerate(found.groups):
            settled[group == number] = _settled(each.examples, plan)
    routes: dict[tuple[int, int], list[Passage]] = defaultdict(list)
    passing = np.zeros(len(examples), np.bool_)
    for passage in passages.find_passages(group, settled, adjoins, after_stop):
        routes[passage.before, passage.after].append(passage)
        passing[passage.start : passage.stop] = True
    start_up, change = before.start_up, before.change
    for (source, target), taken in routes.items():
        rows = passages.allowance(taken)
        if source == STOPPED:
            start_up = max(start_up, rows)
            continue
        if target != STOPPED:
            change = max(change or 0, rows)
        # One change of mode that no tag signalled may have been anything. A stop is a stop.
        expected = target == STOPPED or (len(taken) > 1 and found.groups[source].label is None)
        if expected and rows:
            leaving, arriving = (group == source) & ~passing, (group == target) & ~passing
            if begins := passages.way_out(examples, leaving, arriving, plan.watched):
                found.groups[source].exits.append((begins, rows))
    aside.append((Why.STOP, examples.origin[group == STOPPED]))
    aside.append((Why.TRANSITION, examples.origin[passing & (group != STOPPED)]))
    group[passing] = NOWHERE
    for number, each in enumerate(found.groups):
        each.examples = examples.take(group == number)
    return replace(before, stops=tuple(found.stops), start_up=start_up, change=change)


def _settled(examples: Examples, plan: Plan) -> Flags:
    x, upset = own_moves(examples, plan), np.zeros(len(examples), np.bool_)
    if enough(examples):
        for each in episodes(x, np.isnan(examples.values[:, plan.watched]), examples.fresh):
            upset[each.middle(examples.fresh)] = not each.recurs
    return passages.settled_rows(x, upset)


def _adjoining(examples: Examples, labels: Labels, period: int | None) -> Flags:
    """The rows that follow on from the one before in time, even if their label is another."""
    time, adjoins = examples.time, np.append(False, np.diff(examples.origin) == 1)
    if period:
        adjoins &= (np.abs(np.diff(time, prepend=time[0])) <= LONG_GAP * period) | (time == NO_TIME)
    adjoins &= ~examples.fresh | np.append(False, labels[1:] != labels[:-1])
    return adjoins


def _add_earlier_rows(group: Group) -> None:
    """Adds the rows that its mode knew, thinned only if a new tag would be too rare to learn."""
    if group.earlier is None:
        return
    old, new = group.earlier.reference, group.examples
    old = old.take(~(np.isin(old.time, new.time) & (old.time != NO_TIME)))
    had, has = ((~np.isnan(each.values)).sum(axis=0) for each in (old, new))
    added = (had < _NEW_TAG_SHARE * len(old)) & (has > len(new) / 2)
    if added.any() and enough(new):
        old = old.thinned(int((had + has)[added].min() / _NEW_TAG_SHARE) - len(new), 1)
    group.examples = borrowing_no_more(old.then(new))


def _set_upsets_aside(group: Group, plan: Plan, aside: Aside) -> list[Recurrence]:
    """Marks the upsets, and gives those that recur. They are kept, in case they recur later."""
    examples, recurring = group.examples, []
    if examples.is_batch:
        unlike = sum(len(rows) for why, rows in aside if why is Why.UNLIKE_BATCHES)
        why = Why.ABNORMAL_BATCH
        bad = abnormal_batches(examples, plan.least_spread(examples), unlike)
    else:
        why, (bad, again) = Why.UPSET, np.zeros((2, len(examples)), np.bool_)
        missing = np.isnan(examples.values[:, plan.watched])
        found = episodes(x := own_moves(examples, plan), missing, examples.fresh)
        if found and is_present_state(last := found[-1], x):
            what = f"A lasting move of {plan.tags[plan.watched[found.pop().tag]]}"
            recurring.append(recurrence(what, examples, np.arange(len(x)) >= last.start))
        for each in found:
            (again if each.recurs else bad)[each.start : each.stop] = True
        if leading := sorted({plan.watched[each.tag] for each in found if each.recurs}):
            names = named([plan.tags[j] for j in leading])
            recurring.append(recurrence(f"Bursts of {names}", examples, again))
    # What was learned once stays learned, and a person's word stands.
    bad &= ((examples.origin >= 0) | examples.aside) & ~examples.accepted
    aside.append((why, examples.origin[bad & (examples.origin >= 0)]))
    group.examples = replace(examples, aside=bad)
    return recurring


def _accepted(examples: Examples) -> list[tuple[int, int]]:
    """Each accepted batch, or unbroken stretch with one label."""
    begins = np.diff(examples.batch, prepend=-2) != 0 if examples.is_batch else examples.fresh
    starts = np.flatnonzero(begins & examples.accepted).tolist()
    return list(zip(starts, [*starts[1:], len(examples)], strict=False))


def _checked(groups: list[Group], aside: Aside) -> list[Group]:
    if not groups:
        why, rows = max(aside, key=lambda entry: len(entry[1]))
        raise ModelError(
            f"too few normal rows to learn from, with {len(rows)} set aside ({why});"
            " supply a longer history of steady running"
        )
    if len(groups) > MAX_MODES:
        raise ModelError(
            f"{len(groups)} modes are over the {MAX_MODES} of one model;"
            " check the mode tag, or retire modes that no longer run"
        )
    return groups
