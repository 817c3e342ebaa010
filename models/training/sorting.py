"""Sorts the history into modes, old and new, and sets aside what belongs to none."""

import numpy as np

from offnorm.models.examples import Aside, Examples
from offnorm.models.gaussian import spans
from offnorm.models.identify import Belief, identify
from offnorm.models.mode import Mode
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.rows import Flags, Floats, Labels
from offnorm.models.scaling import fit_context, fit_trajectory
from offnorm.models.training.clusters import crowds, outlines, without_gaps
from offnorm.models.training.learning import Group, Plan
from offnorm.models.training.upsets import abnormal_batches, is_shutdown, upsets

_LEAST_SHARE = 0.1
_ALWAYS_ENOUGH = 2000
_CHANGE_ROWS = 20
"""How long before it is recognised a change between near modes may have come."""


def enough(examples: Examples) -> bool:
    if not len(examples):
        return False
    if examples.is_batch:
        return examples.batches >= BATCHES_NEEDED and len(examples) >= rows_needed(0)
    return len(examples) >= rows_needed(examples.values.shape[1])


def sort(
    examples: Examples, labels: Labels, plan: Plan, known: list[Mode], aside: Aside
) -> list[Group]:
    """The modes among the rows that nobody vouched for, cleaned, in order of first appearance."""
    groups = []
    for label in dict.fromkeys(labels[~examples.accepted].tolist()):
        alike = examples.take((labels == label) & ~examples.accepted)
        if not enough(alike):
            of = "" if label is None else f" of mode {label!r}"
            aside.append((f"too little history{of} so far", alike.origin))
            continue
        rivals = [mode for mode in known if mode.label == label]
        found = [plan.bounded(rows) for rows in _modes(alike, plan, aside)]
        for crowd in (part for rows in found for part in _as_known(rows, rivals, aside)):
            if crowd.is_batch:
                why, bad = "an abnormal batch", abnormal_batches(crowd, plan.least_spread(crowd))
            else:
                why, bad = "an upset", upsets(_own_moves(crowd, plan))
            aside.append((why, crowd.origin[bad]))
            groups.append(Group(label, crowd.take(~bad)))
    return sorted(groups, key=lambda group: group.examples.origin[0])


def _as_known(examples: Examples, known: list[Mode], aside: Aside) -> list[Examples]:
    """Parts a crowd among modes that are known already, which may lie too close to be found."""
    if len(known) < 2:
        return [examples]
    outside, cost = np.empty((2, len(examples), len(known)))
    for k, mode in enumerate(known):
        places = mode.trajectory.places_of(examples) if examples.is_batch else None
        outside[:, k], cost[:, k] = mode.misfit(examples.values, places, whole=False)
        if places is not None:
            outside[places < 0, k] = cost[places < 0, k] = np.inf
    found = np.array(identify(Belief(), range(len(known)), outside, cost)[0])
    if examples.is_batch:
        found = found[np.searchsorted(examples.batch, examples.batch, side="right") - 1]
    else:
        for row in np.flatnonzero(np.diff(found)):
            found[max(row - _CHANGE_ROWS, 0) : row + 1] = -1
        aside.append(("a change of mode", examples.origin[found < 0]))
    parts = [examples.take(found == k) for k in range(len(known))]
    aside += [("too little history of a mode so far", p.origin) for p in parts if not enough(p)]
    return [part for part in parts if enough(part)]


def _own_moves(examples: Examples, plan: Plan) -> Floats:
    """The watched tags without gaps, less what the context explains."""
    if not len(plan.context):
        return without_gaps(examples.values[:, plan.watched])
    z = fit_trajectory(examples, plan.least_spread(examples)).standardise(examples)
    sample = z[:: len(z) // plan.most_rows + 1]
    z -= fit_context(sample, plan.context).explain(z)[0]
    return without_gaps(z[:, plan.watched])


def _modes(examples: Examples, plan: Plan, aside: Aside) -> list[Examples]:
    x, needed = _own_moves(examples, plan), rows_needed(examples.values.shape[1])
    if examples.is_batch:
        outline, batch = outlines(examples, x)
        crowd = crowds(outline, 4, in_time=False)[batch]
    else:
        crowd = crowds(x, needed // 2, in_time=True)
    members = [crowd == number for number in np.unique(crowd)]
    if len(members) == 1:
        return [examples]
    if not examples.is_batch:
        samples = [examples.values[np.flatnonzero(m)[:_ALWAYS_ENOUGH]] for m in members]
        samples = [without_gaps(sample[:, plan.watched]) for sample in samples]
        down = [any(is_shutdown(a, b) for b in samples if b is not a) for a in samples]
        if not all(down):
            aside += [
                ("a shutdown", examples.origin[m]) for m, d in zip(members, down, strict=True) if d
            ]
            members = [m for m, d in zip(members, down, strict=True) if not d]
    running = np.any(members, axis=0)

    def lasts(rows: Flags) -> bool:
        """A state that came once and briefly is an upset. One that stayed or returned is a mode."""
        stays = sum(stop - start >= needed // 2 for start, stop in spans(rows))
        long = rows.sum() >= min(_LEAST_SHARE * running.sum(), _ALWAYS_ENOUGH)
        return enough(examples.take(rows)) and (examples.is_batch or long or stays >= 3)

    modes = [rows for rows in members if lasts(rows)]
    if sum(rows.sum() for rows in modes) < 0.6 * running.sum():
        # The plant never settled, so its wandering is what there is to learn.
        return [examples.take(running)]
    why = "unlike the other batches" if examples.is_batch else "a state too brief to be a mode"
    aside.append((why, examples.origin[running & ~np.any(modes, axis=0)]))
    return [examples.take(rows) for rows in modes]
