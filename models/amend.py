"""Changes that a person makes to a model: a new baseline, a retired mode, a period marked bad."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import columns_of
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.needs import ACCEPTED_ROWS_NEEDED
from offnorm.models.ranges import Range
from offnorm.models.rows import Floats, Ints, Rows
from offnorm.models.scoring.state import State
from offnorm.models.scoring.tracking import Track


def rebaseline(model: Model, tag: str, recent: Rows) -> tuple[Model, float]:
    """The model for a tag whose transmitter was replaced, and the shift in the tag's own units.

    The shift is how far the tag now lies from what the other tags imply in the recent rows.
    """
    if tag not in model.tags or tag in model.settings.context:
        raise ModelError(f"{tag!r} is not a tag that the model watches, so it has no baseline")
    j = model.tags.index(tag)
    if j in model.watched:
        shifts = np.full(len(recent), np.nan)
        for mode, rows, z, spread in _deviations(model, recent, ignored=j):
            for section in mode.sections:
                for k in np.flatnonzero(section.watched == j):
                    weights = section.precision[k] / section.precision[k, k]
                    residuals = section.select(z, whole=False)[0] @ weights
                    shifts[rows] = np.where(np.isnan(z[:, j]), np.nan, residuals * spread[:, j])
    else:
        shifts = columns_of(recent, model.tags)[:, j] - model.profile.value[j]
    shifts = shifts[np.isfinite(shifts)]
    if len(shifts) < ACCEPTED_ROWS_NEEDED:
        raise ModelError(
            f"a new baseline for {tag!r} needs {ACCEPTED_ROWS_NEEDED} scored rows that have it,"
            f" and there are {len(shifts)}; try again later"
        )
    shift = float(np.median(shifts))
    return shifted(model, tag, shift), shift


def _deviations(
    model: Model, recent: Rows, ignored: int | None = None
) -> Iterator[tuple[Mode, Ints, Floats, Floats]]:
    """For each stretch in one mode: the rows' numbers, the rows standardised, and their spreads.

    The tag at the place `ignored` has no say in which mode the plant is in.
    """
    raw = columns_of(recent, model.tags)
    others = replace(recent, tags=model.tags, values=raw.copy())
    if ignored is not None and len(model.watched) > 1:
        others.values[:, ignored] = np.nan
    scores, _ = model.score(others, State(warming=True))
    slots = np.arange(len(raw))
    if recent.times is not None and model.period is not None:
        slots = recent.times // model.period
    values = model.kinds.prepare(raw, slots, None)[0]
    for run in model.runs(recent, Track())[0]:
        for mode in model.modes:
            if len(
                rows := run.start + np.flatnonzero(scores.mode[run.start : run.stop] == mode.id)
            ):
                path = mode.trajectory
                places = path.places(run.step, scores.position[rows]) if model.batch else None
                z, _, spread, _ = mode.deviations(values[rows], places, None)
                yield mode, rows, z, spread


def shifted(model: Model, tag: str, shift: float) -> Model:
    """The model as if the tag had always read higher by `shift`."""
    step = shift * np.array([name == tag for name in model.tags])
    modes = tuple(
        replace(
            mode,
            trajectory=replace(mode.trajectory, centre=mode.trajectory.centre + step),
            reference=replace(mode.reference, values=mode.reference.values + step),
            context=mode.context and replace(mode.context, datum=mode.context.datum + step),
            ranges=_shifted(mode.ranges, step),
            inherited=mode.inherited and _shifted(mode.inherited, step),
        )
        for mode in model.modes
    )
    profile = replace(model.profile, value=model.profile.value + step)
    return replace(model, modes=modes, profile=profile, kinds=model.kinds.shifted(step))


def _shifted(ranges: tuple[Range, ...], step: Floats) -> tuple[Range, ...]:
    return tuple(replace(each, centre=each.centre + step[each.columns]) for each in ranges)


def approving(model: Model, normal: Rows) -> Model:
    """A continuous model whose approved ranges take in these rows too."""
    found = list(_deviations(model, normal))
    modes = []
    for mode in model.modes:
        if parts := [mode.in_units(z) for each, _, z, _ in found if each is mode]:
            values = np.vstack(parts)
            own, approved = (
                tuple(each.taking_in(values) for each in some)
                for some in (mode.ranges, mode.approved)
            )
            mode = replace(mode, ranges=own, inherited=mode.inherited and approved)
        modes.append(mode)
    return replace(model, modes=tuple(modes))


def accepting(
    model: Model, recent: Rows, moved: Sequence[str], widening: Sequence[float] | None
) -> Model:
    """The model with all that it has learned approved, and the recent rows too.

    The `moved` tags have shown that they wander. The limits of the modes that the rows are in are
    multiplied by `widening`.
    """
    ran = {mode.id for mode, *_ in _deviations(model, recent)}
    places, factors = [model.tags.index(tag) for tag in moved], np.array(widening or 1.0)
    modes = tuple(
        replace(
            mode,
            sections=tuple(replace(each, limits=each.limits * factors) for each in mode.sections),
            wandering=np.union1d(mode.wandering, places).astype(np.int64),
        )
        if mode.id in ran
        else mode
        for mode in approving(model.as_approved(), recent).modes
    )
    return replace(model, modes=modes)


def without_mode(model: Model, mode_id: int) -> Model:
    """The model with a mode retired. Its id is not given out again."""
    kept = tuple(mode for mode in model.modes if mode.id != mode_id)
    if len(kept) == len(model.modes):
        ids = ", ".join(str(mode.id) for mode in model.modes)
        raise ModelError(f"there is no mode {mode_id}; the model has {ids}")
    if not kept:
        raise ModelError(f"mode {mode_id} is the model's only one, so it cannot be retired")
    return replace(model, modes=kept)


def forget(model: Model, periods: Sequence[tuple[int, int]]) -> Model | None:
    """A `previous` for `fit` that passes on nothing from these periods, ends included.

    A batch that touches one goes whole. None if nothing is left.
    """
    modes = tuple(kept for mode in model.modes if len((kept := _forget(mode, periods)).reference))
    return replace(model, modes=modes) if modes else None


def _forget(mode: Mode, periods: Sequence[tuple[int, int]]) -> Mode:
    reference, bad = mode.reference, np.zeros(len(mode.reference), dtype=np.bool_)
    for start, end in periods:
        if mode.span and start <= mode.span[1] and mode.span[0] <= end:
            mode = replace(mode, stale=True)
            bad |= (start <= reference.time) & (reference.time <= end)
    if reference.is_batch:
        bad = np.isin(reference.batch, reference.batch[bad])
    return replace(mode, reference=reference.take(~bad))
