"""How far a candidate has moved from the models that people approved.

It is measured against the anchor itself, so it is the sum over all the retrainings since.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from offnorm.agent.learning.details import Check, Details, Question
from offnorm.models.limits import effective_sample_size
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.review import creep
from offnorm.models.rows import Floats

_STANDARD_ERRORS = 2.0
_MOST_DOUBT = 1.0


def creep_within_bound(
    candidate: Model,
    anchors: Mapping[int, tuple[Details, Model]],
    bound: float,
    free: Collection[str],
) -> tuple[Check, float]:
    """The check, and the creep in standard deviations.

    It is for steady tags. One that wanders or is `free` shows as a change when it goes too far.
    """
    latest = anchors[max(anchors)][1]
    moves = []
    for number, (details, anchor) in anchors.items():
        exempt = {*free, *_followed(anchor if anchor.modes[0].ranges else latest)}
        found = _moves(details, anchor, candidate)
        moves += [(size, tag, number) for size, tag in found if tag not in exempt]
    size, tag, number = max(moves, default=(0.0, "no tag", min(anchors)))
    if not free and _has_unapproved_mode(candidate, [anchor for _, anchor in anchors.values()]):
        message = f"the plant has settled in a state that version {min(anchors)} does not know"
        return Check(name=Question.CREEP, passed=False, message=message), size
    message = (
        f"{tag} has crept {size:.3f} standard deviations from version {number},"
        f" and {bound:g} is allowed"
    )
    return Check(name=Question.CREEP, passed=size <= bound, message=message), size


def _followed(model: Model) -> set[str]:
    """The weather wanders in every mode, though one mode's history may not have shown it.

    A model from 0.1.0 has no approved ranges to hold such a tag to, so it follows none.
    """
    return {model.tags[j] for mode in model.modes if mode.ranges for j in mode.wandering}


def _moves(details: Details, anchor: Model, candidate: Model) -> Iterator[tuple[float, str]]:
    """Each tag's shift or growth in each mode, beyond what the anchor could not be sure of."""
    for mode in anchor.modes:
        if mode.ranges and mode.wanders:
            continue
        found = creep(replace(anchor, modes=(mode,)), candidate)
        doubt = _doubt(mode, details.course.taught.get(mode.id, mode.rows))
        for tag, shift in found.shift.items():
            size = max(shift, found.growth[tag]) - float(doubt[anchor.tags.index(tag)])
            yield max(size, 0.0), tag


def _doubt(mode: Mode, rows: int) -> Floats:
    """(tags,) how far a short history may be out about a level, in its standard deviations."""
    reference = mode.reference.learned
    if reference.is_batch:
        worth = np.full(reference.values.shape[1], float(reference.batches))
    else:
        worth = effective_sample_size(
            np.nan_to_num(mode.deviations(reference.values, None, None)[0])
        )
    error: Floats = 1 / np.sqrt(worth * rows / len(reference))
    return np.minimum(_STANDARD_ERRORS * error, _MOST_DOUBT)


def _has_unapproved_mode(candidate: Model, anchors: list[Model]) -> bool:
    """One that nobody vouched for, and that the plant does not label as a new product."""
    products = {mode.label for anchor in anchors for mode in anchor.modes}
    unknown = set.intersection(*(set(creep(anchor, candidate).new_modes) for anchor in anchors))
    return any(
        mode.id in unknown and (mode.label is None or mode.label in products)
        for mode in candidate.modes
    )
