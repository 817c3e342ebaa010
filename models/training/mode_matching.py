"""Matches rows to the modes that they belong with: an earlier model's, or a person's word."""

from dataclasses import replace

import numpy as np

from offnorm.models.context import fit_context
from offnorm.models.examples import NO_TIME, Examples
from offnorm.models.mode import Mode
from offnorm.models.needs import ACCEPTED_ROWS_NEEDED, BATCHES_NEEDED
from offnorm.models.rows import Floats
from offnorm.models.scaling import fit_trajectory
from offnorm.models.training.clusters import outlines, tags_to_differ, without_gaps
from offnorm.models.training.groups import Group, Plan

_SAMPLE = 2000
_TAGS_AT_ONCE = 100
_RIDGE = 0.01
_CHANCE = 1.5
"""The mean square by which the median of n batches is off by chance, times n."""
_APART = 4.0
"""Standard deviations between two modes, in a tag that tells them apart."""
_DRIFT_SHARE, _MOST_DRIFT_SD, _FEW_ROWS = 0.2, 3.0, 100
"""A borrowed level may be wrong by a share of its move, and less with more rows of its own."""
_NEW_STATE = 1.5
"""Accepted rows this many deviations from every mode, in a level or a relation, are a new one."""


def _offsets(examples: Examples, other: Examples, plan: Plan) -> tuple[Floats, Floats]:
    """How far each tag in these rows lies from the others, in level and given the other tags."""
    trajectory = fit_trajectory(other, plan.least_spread(other))
    z, theirs = (trajectory.standardise(rows) for rows in (examples, other))
    if len(plan.context):
        context = fit_context(theirs, plan.context, plan.context[:0], None)
        z, theirs = ((x - (known := context.explain(x))[0]) / known[1] for x in (z, theirs))
    z, theirs = (without_gaps(x[:, plan.watched]) for x in (z, theirs))
    if examples.is_batch:
        points = np.median(outlines(examples, z)[0], axis=0).reshape(-1, len(plan.watched))
        level = np.sqrt(np.maximum((points**2).mean(axis=0) - _CHANCE / examples.batches, 0))
        return level, level
    level, tied = np.median(z, axis=0), []
    for part in np.array_split(np.arange(len(level)), -(-len(level) // _TAGS_AT_ONCE)):
        x = theirs[:, part]
        precision = np.linalg.inv(x.T @ x / len(x) + _RIDGE * np.eye(len(part)))
        tied.append(precision @ z[:, part].mean(axis=0) / np.sqrt(precision.diagonal()))
    return np.abs(level), np.abs(np.concatenate(tied))


def _nearest(examples: Examples, others: list[Examples], plan: Plan) -> tuple[int, Floats, Floats]:
    """Which of the others is nearest, and the offsets from it."""
    sample, *others = (
        rows.learned.thinned(_SAMPLE, BATCHES_NEEDED) for rows in (examples, *others)
    )
    offsets = [_offsets(sample, other, plan) for other in others]
    best = int(np.argmin([np.log1p(level**2).sum() for level, _ in offsets]))
    return best, *offsets[best]


def inherit(groups: list[Group], earlier: list[Mode], plan: Plan) -> None:
    """Gives each group the earlier mode that it is, if there is one. The closest pairs go first."""
    pairs = []
    for number, group in enumerate(groups):
        for mode in earlier:
            if mode.label == group.label:
                size = _nearest(group.examples, [mode.reference], plan)[1]
                # Creep in a tag or two is the same mode, and is for the gate to judge.
                if (size > _APART).sum() < tags_to_differ(len(size)) or mode.label is not None:
                    pairs.append((float(np.log1p(size**2).sum()), number, mode.id, mode))
    taken = set()
    for _, number, _, mode in sorted(pairs):
        if groups[number].earlier is None and mode.id not in taken:
            groups[number].earlier = mode
            taken.add(mode.id)


def accept(groups: list[Group], examples: Examples, label: str | None, plan: Plan) -> None:
    """Adds rows that a person declared normal to their mode, or makes them one."""
    for group in groups:
        taught = group.examples.time[group.examples.accepted & (group.examples.time != NO_TIME)]
        examples = examples.take(~np.isin(examples.time, taught))
    if not len(examples):
        return
    if not groups:
        groups.append(Group(label, examples))
        return
    alike = [group for group in groups if group.label == label]
    near = alike or groups
    best, *offsets = _nearest(examples, [group.examples for group in near], plan)
    too_few = not examples.is_batch and len(examples) < ACCEPTED_ROWS_NEEDED
    if alike and (np.max(offsets) < _NEW_STATE or too_few):
        near[best].examples = near[best].examples.then(examples)
    elif not too_few:
        groups.append(_borrowing(examples, label, near[best].examples, plan))


def _borrowing(examples: Examples, label: str | None, lender: Examples, plan: Plan) -> Group:
    """A short history eked out with another mode's rows, moved to its level and its spread."""
    if _stands_alone(examples):
        return Group(label, examples)
    lender = lender.learned.thinned(_SAMPLE, 3 * BATCHES_NEEDED)
    mine, theirs = (fit_trajectory(e, plan.least_spread(e)) for e in (examples, lender))
    z, drift_sd = theirs.standardise(lender), None
    if examples.is_batch:
        # The mean of a few batches is itself uncertain.
        spread = theirs.spread[theirs.places_of(lender)] * np.sqrt(1 + 2 / examples.batches)
        places = mine.places_of(lender)
        lender = replace(lender, values=mine.centre[places] + z * spread).take(places >= 0)
    else:
        centre = np.where(np.isnan(examples.values).all(axis=0), theirs.centre, mine.centre)
        lender = replace(lender, values=centre + z * np.maximum(mine.spread, theirs.spread))
        # The further a tag has moved, the less the lender knows of how it behaves there.
        moved = (np.abs(centre - theirs.centre) / theirs.spread)[0]
        drift_sd = np.minimum(_DRIFT_SHARE * moved, _MOST_DRIFT_SD)
        drift_sd *= min(_FEW_ROWS / len(examples), 1) ** 0.5
    lender = replace(
        lender,
        time=np.full(len(lender), NO_TIME),
        accepted=np.zeros_like(lender.fresh),
        borrowed=np.ones_like(lender.fresh),
        origin=np.full(len(lender), -1),
    )
    return Group(label, lender.then(examples), drift_sd=drift_sd)


def _stands_alone(examples: Examples) -> bool:
    return examples.batches >= 2 * BATCHES_NEEDED if examples.is_batch else len(examples) >= _SAMPLE


def borrowing_no_more(examples: Examples) -> Examples:
    """Drops the rows borrowed from another mode, if it has enough of its own by now."""
    own = examples.take(~examples.borrowed)
    return own if _stands_alone(own) else examples
