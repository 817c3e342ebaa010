"""Sorts the rows of a history into modes and stops, old and new."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from offnorm.models.context import fit_context
from offnorm.models.examples import Aside, Examples
from offnorm.models.gaussian import spans
from offnorm.models.mode import Mode
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.rows import Flags, Floats, Ints, Labels
from offnorm.models.scaling import fit_trajectory
from offnorm.models.scoring.identify import Belief, identify
from offnorm.models.summary import Why
from offnorm.models.training.clusters import clusters, outlines, tags_to_differ, without_gaps
from offnorm.models.training.groups import Group, Plan, enough
from offnorm.models.training.passages import NOWHERE, STOPPED, is_shutdown, learn_stop
from offnorm.models.transitions import Stop

_LEAST_SHARE, _ALWAYS_ENOUGH, _RETURNS = 0.1, 2000, 3
"""A cluster is a mode if it has this share of the history, or so many rows, or so many stays."""
_SETTLED_SHARE = 0.6
"""With less of its history in modes, a plant never settled, and its wandering is learned."""
_CHANGE_ROWS = 20
"""How long before it is recognised a change between near modes may have come."""
_BRIEF_STAY, _MANY_STAYS = 300, 10
"""A plant that keeps passing from state to state has one mode, with all those states in it."""
_CAMPAIGN_BATCHES = 3
_APART = 4.0
"""Standard deviations between a new mode and a known one, in a tag that tells them apart."""


@dataclass
class Sorted:
    """group:  (n,), each row's place in `groups`, or STOPPED, or NOWHERE.
    groups:    their examples are still to be filled in.
    states:    the rows of each state that recurs within a mode.
    campaigns: the rows of the newest batches, where they are unlike the rest but like each other.
    """

    group: Ints
    groups: list[Group] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    states: list[Flags] = field(default_factory=list)
    campaigns: list[Flags] = field(default_factory=list)

    def add(self, rows: Flags, examples: Examples, label: str | None, earlier: Mode | None) -> None:
        self.group[rows] = len(self.groups)
        self.groups.append(Group(label, examples.take(rows), earlier))


def sort(
    examples: Examples,
    labels: Labels,
    plan: Plan,
    known: list[Mode],
    stops: list[Stop],
    aside: Aside,
) -> Sorted:
    """Sorts the rows that nobody vouched for. `known` are earlier modes that can score them."""
    found = Sorted(np.full(len(examples), NOWHERE), stops=list(stops))
    for stop in stops:
        found.group[stop.matches(examples.values) & ~examples.accepted] = STOPPED
    for label in dict.fromkeys(labels[~examples.accepted].tolist()):
        rows = (labels == label) & ~examples.accepted & (found.group == NOWHERE)
        if rivals := [mode for mode in known if mode.label == label]:
            _among_known(examples, rows, label, plan, rivals, found, aside)
        elif enough(examples.take(rows)):
            for mode in _modes(examples, rows, plan, found, aside):
                found.add(mode, examples, label, None)
        else:
            aside.append((Why.TOO_LITTLE, examples.origin[rows]))
    return found


def own_moves(examples: Examples, plan: Plan) -> Floats:
    """The watched tags without gaps, less what the context and the set points explain."""
    if not len(plan.drivers):
        return without_gaps(examples.values[:, plan.watched])
    z = fit_trajectory(examples, plan.least_spread(examples)).standardise(examples)
    first = slice(plan.most_rows)
    fresh = None if examples.is_batch else examples.fresh[first]
    # The modes are still mixed here, and a few steps may match their turns by chance.
    context = fit_context(z[first], plan.drivers, plan.stepwise, fresh)
    z = context.removed(z, examples.fresh)
    z[:, plan.set_points] = 0.0
    return without_gaps(z[:, plan.watched])


def _among_known(
    examples: Examples,
    rows: Flags,
    label: str | None,
    plan: Plan,
    known: list[Mode],
    found: Sorted,
    aside: Aside,
) -> None:
    """Each row joins the mode that it would be scored in, unless it is part of a new one."""
    if not rows.any():
        return
    mine = examples.take(rows)
    misfit = np.empty((len(mine), 3, len(known)))
    for k, mode in enumerate(known):
        places = mode.trajectory.places_of(mine) if mine.is_batch else None
        misfit[:, :, k] = mode.misfit(mine.values, places, whole=False)
        if places is not None:
            misfit[places < 0, :, k] = np.inf
    strange, nearest = np.zeros(len(examples), np.bool_), np.full(len(examples), -1)
    strange[rows] = misfit[:, 1].min(axis=1) > 1
    if mine.is_batch:
        batch = np.unique(mine.batch, return_inverse=True)[1]
        strange[rows] = (np.bincount(batch, strange[rows]) > np.bincount(batch) / 2)[batch]
    if enough(examples.take(strange)):
        running = [mode.sample.values for mode in known]
        for cluster in _modes(examples, strange, plan, found, []):
            if not mine.is_batch and (stop := _stop(examples.values[cluster], running, plan)):
                found.stops.append(stop)
                found.group[rows & stop.matches(examples.values)] = STOPPED
                rows = rows & ~cluster
            elif all(_lies_apart(examples.take(cluster), mode) for mode in known):
                found.add(cluster, examples, label, None)
                rows = rows & ~cluster
    modes = np.array(identify(Belief(), range(len(known)), misfit)[0])
    if mine.is_batch:
        modes = modes[np.searchsorted(mine.batch, mine.batch, side="right") - 1]
    else:
        for row in np.flatnonzero(np.diff(modes)):
            modes[max(row - _CHANGE_ROWS, 0) : row + 1] = -1
        aside.append((Why.TRANSITION, mine.origin[modes < 0]))
    nearest[np.isin(examples.origin, mine.origin)] = modes
    for k, mode in enumerate(known):
        if (part := rows & (nearest == k) & (found.group == NOWHERE)).any():
            found.add(part, examples, label, mode)


def _lies_apart(examples: Examples, mode: Mode) -> bool:
    """Whether the rows differ from the mode in enough tags to be another."""
    places = mode.trajectory.places_of(examples) if examples.is_batch else None
    z = without_gaps(mode.deviations(examples.values, places, None, lagging=False)[0])
    typical = np.median(np.abs(z), axis=0) if examples.is_batch else np.abs(np.median(z, axis=0))
    far = sum(
        (typical[each.watched] > _APART * np.sqrt(np.linalg.inv(each.precision).diagonal())).sum()
        for each in mode.sections
    )
    return bool(
        far >= tags_to_differ(len(mode.watched)) or (places is not None and (places < 0).any())
    )


def _stop(values: Floats, running: list[Floats], plan: Plan) -> Stop | None:
    """The kind of stop that these rows are, if they are one beside any way of running."""
    x, *others = (without_gaps(each[:_ALWAYS_ENOUGH, plan.watched]) for each in (values, *running))
    if not any(is_shutdown(x, other) for other in others):
        return None
    return learn_stop(values, np.vstack(running), plan.watched)


def _modes(examples: Examples, rows: Flags, plan: Plan, found: Sorted, aside: Aside) -> list[Flags]:
    """The rows of each mode among these. Stops and campaigns are noted in `found`."""
    mine, needed = examples.take(rows), rows_needed(examples.values.shape[1])
    cluster = np.full(len(examples), -1)
    if mine.is_batch:
        outline, batch = outlines(mine, own_moves(mine, plan))
        cluster[rows] = clusters(outline, _CAMPAIGN_BATCHES, in_time=False)[batch]
        return _recipes(examples, _members(cluster), found, aside)
    rows = _without_stops(examples, rows, plan, found)
    cluster[rows] = clusters(own_moves(examples.take(rows), plan), needed // 2, in_time=True)
    members = _members(cluster)
    stays = [[stop - start for start, stop in spans(each[rows])] for each in members]
    if sum(map(len, stays)) >= _MANY_STAYS and rows.sum() < _BRIEF_STAY * sum(map(len, stays)):
        found.states += members
        return [rows]
    # A state that came once and briefly is an upset. One that stayed or returned is a mode.
    modes = [
        each
        for each, lengths in zip(members, stays, strict=True)
        if enough(examples.take(each))
        and (
            each.sum() >= min(_LEAST_SHARE * rows.sum(), _ALWAYS_ENOUGH)
            or sum(length >= needed // 2 for length in lengths) >= _RETURNS
        )
    ]
    if sum(each.sum() for each in modes) < _SETTLED_SHARE * rows.sum():
        return [rows]
    # The rest go with the mode that they interrupted, where they are upsets unless they recur.
    number = np.select(modes, range(len(modes)), -1)
    known = np.flatnonzero(number >= 0)
    latest = np.maximum(np.searchsorted(known, np.arange(len(number)), "right") - 1, 0)
    number = number[known[latest]]
    return [rows & (number == k) for k in range(len(modes))]


def _members(cluster: Ints) -> list[Flags]:
    """The rows of each cluster, in the order in which they first came."""
    return sorted((cluster == number for number in np.unique(cluster[cluster >= 0])), key=np.argmax)


def _without_stops(examples: Examples, rows: Flags, plan: Plan, found: Sorted) -> Flags:
    """The rows in which the unit ran. The kinds of stop in the rest are added to `found`."""
    cluster = np.full(len(examples), -1)
    x = without_gaps(examples.values[np.ix_(rows, plan.watched)])
    cluster[rows] = clusters(x, rows_needed(examples.values.shape[1]) // 2, in_time=True)
    members = _members(cluster)
    samples = [x[each[rows]][:_ALWAYS_ENOUGH] for each in members]
    down = [any(is_shutdown(a, b) for b in samples if b is not a) for a in samples]
    if all(down):
        return rows
    running = np.any(list(compress(members, np.logical_not(down))), axis=0)
    for each in compress(members, down):
        if stop := learn_stop(examples.values[each], examples.values[running], plan.watched):
            found.stops.append(stop)
            found.group[rows & stop.matches(examples.values)] = STOPPED
            rows = rows & (found.group != STOPPED)
    return rows


def _recipes(examples: Examples, members: list[Flags], found: Sorted, aside: Aside) -> list[Flags]:
    """The clusters of batches that are modes. The rest are a new campaign, or are set aside."""
    everything = np.any(members, axis=0)
    modes = [each for each in members if enough(examples.take(each))]
    if sum(each.sum() for each in modes) < _SETTLED_SHARE * everything.sum():
        return [everything]
    for each in members:
        if examples.take(each).batches >= BATCHES_NEEDED:
            continue
        # The batches to come will be like the newest, if those have all been alike.
        if each[everything][-each.sum() :].all():
            found.campaigns.append(each)
        else:
            aside.append((Why.UNLIKE_BATCHES, examples.origin[each]))
    return modes
