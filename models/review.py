"""Questions to ask of a model: does it fit this feed, has it crept, does it still catch faults?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from offnorm.models.examples import Examples, columns_of
from offnorm.models.gaussian import spans
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.rows import Floats, Rows

FEED_ROWS = 100
"""The scored rows that `feed_mismatch` needs before it says anything."""
_NOISIER, _CALMER = 1.8, 0.3
_OUT_OF_SCALE = 25.0
_INJECTED_TAGS = 16
_INJECTED_SIZE = 2.5
INJECTED_ROWS = 240


def feed_mismatch(model: Model, rows: Rows) -> tuple[str, ...]:
    """The tags whose noise or scale in a model's first live rows is plainly not as in training."""
    scores, _ = model.score(rows, model.start(), explain=True)
    mode = max(model.modes, key=lambda mode: (scores.mode == mode.id).sum())
    if (here := scores.mode == mode.id).sum() < FEED_ROWS or scores.explanation is None:
        return ()
    live = columns_of(rows, model.tags)[here] - scores.explanation.expected[here]
    live /= scores.explanation.spread[here]
    reference = mode.sample
    if model.batch:
        seen = reference.take(np.isin(reference.position, scores.position[here]))
        reference = seen if len(seen) >= FEED_ROWS else reference
    expected, spread = _expected(mode, reference)
    known = (reference.values - expected) / spread
    odd = []
    for j in model.watched:
        now, then = (z[np.isfinite(z[:, j]), j] for z in (live, known))
        if min(len(now), len(then)) < FEED_ROWS // 2:
            continue
        # Noise comes and goes, so it is held against the calmest and the roughest of training.
        pieces = max(len(then) // len(now), 1)
        usual = np.sort(_noise(then[: len(then) // pieces * pieces].reshape(pieces, -1)))
        low, high = usual[pieces // 10], usual[-1 - pieces // 10]
        differs = low > 0 and not _CALMER * low <= _noise(now) <= _NOISIER * high
        if differs or abs(np.sort(now)[len(now) // 2]) > _OUT_OF_SCALE:
            odd.append(model.tags[j])
    return tuple(odd)


def _noise(z: Floats) -> Floats:
    """A large step between rows, along the last axis, that one in five exceeds."""
    steps = np.sort(np.abs(z[..., 1:] - z[..., :-1]))
    return steps[..., 4 * steps.shape[-1] // 5]


def _expected(mode: Mode, examples: Examples) -> tuple[Floats, Floats]:
    """NaN in a step that the mode does not know."""
    places = mode.trajectory.places_of(examples) if examples.is_batch else None
    known = np.ones(len(examples)) if places is None else np.where(places < 0, np.nan, 1.0)
    expected, spread = mode.expect(examples.values, places)
    return expected * known[:, None], spread * known[:, None]


@dataclass(frozen=True)
class Creep:
    """How far a candidate has moved from an anchor, in the worst of the modes that they share.

    shift:     each tag's move of centre, in the anchor's standard deviations.
    growth:    each tag's gain in spread, in the same; 1 is twice as wide.
    new_modes: the candidate's modes that the anchor lacks, and that nobody declared normal.
    """

    shift: Mapping[str, float]
    growth: Mapping[str, float]
    new_modes: tuple[int, ...]

    @property
    def worst(self) -> tuple[str, float]:
        """The tag with the largest shift or growth, and that size."""
        sizes = [*self.shift.items(), *self.growth.items()]
        return max(sizes, key=lambda entry: entry[1], default=("", 0.0))


def creep(anchor: Model, candidate: Model) -> Creep:
    """Both models are asked about the same rows, so what the context explains cancels."""
    watched = [{model.tags[j] for j in model.watched} for model in (anchor, candidate)]
    tags = [tag for tag in candidate.tags if tag in watched[0] & watched[1]]
    old, new = ([model.tags.index(tag) for tag in tags] for model in (anchor, candidate))
    shift, growth = np.zeros((2, len(tags)))
    earlier = {mode.id: mode for mode in anchor.modes}
    for mode in candidate.modes:
        if mode.id not in earlier:
            continue
        centre, spread = (part[:, new] for part in _expected(mode, mode.sample))
        rows = mode.sample.with_tags(candidate.tags, anchor.tags)
        was, unit = (part[:, old] for part in _expected(earlier[mode.id], rows))
        if (both := ~np.isnan(was).all(axis=1)).any():
            moved = np.sqrt(np.mean(((centre - was) / unit)[both] ** 2, axis=0))
            grown = np.median((spread / unit)[both], axis=0) - 1
            # A mode may have had no samples of a tag that was added later.
            known = np.isin(old, earlier[mode.id].watched) & np.isin(new, mode.watched)
            shift, growth = np.maximum(shift, moved * known), np.maximum(growth, grown * known)
    return Creep(
        dict(zip(tags, shift.tolist(), strict=True)),
        dict(zip(tags, growth.tolist(), strict=True)),
        tuple(
            mode.id
            for mode in candidate.modes
            if mode.id not in earlier and not mode.reference.accepted.any()
        ),
    )


def injected_faults(sizer: Model, clean: Rows) -> Iterator[Rows]:
    """The first of some normal rows, with a step on one tag at a time that `sizer` catches."""
    sizes = {t: s for t, s in sizer.summary.sensitivity.items() if s < np.inf and t in clean.tags}
    clean = clean[:INJECTED_ROWS]
    for number, tag in enumerate(list(sizes)[:: max(len(sizes) // _INJECTED_TAGS, 1)]):
        values = clean.values.copy()
        values[len(values) // 3 :, clean.tags.index(tag)] += (
            (-1) ** number * _INJECTED_SIZE * sizes[tag]
        )
        yield replace(clean, values=values)


def share_caught(model: Model, faults: Iterator[Rows]) -> float:
    """The share of these faults that would raise an alarm."""
    caught = [
        first_alarm(model.index_of(rows)[len(rows) // 3 :], model.settings.on_delay) is not None
        for rows in faults
    ]
    return sum(caught) / max(len(caught), 1)


def first_alarm(index: Floats, on_delay: int) -> int | None:
    """The row at which an alarm would be raised."""
    lasting = (start + on_delay - 1 for start, stop in spans(index > 1) if stop - start >= on_delay)
    return next(lasting, None)
