"""Learns a model from history: prepare the tags, sort the rows into modes, and fit each mode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import NO_TIME, Aside, Examples, gather, origins
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.needs import BATCHES_NEEDED, MAX_TAGS, rows_needed
from offnorm.models.rows import Control, Flags, Floats, Ints, Rows
from offnorm.models.scaling import moments
from offnorm.models.settings import LEARNED_KEYS, Kind, Settings
from offnorm.models.summary import Why
from offnorm.models.tags.codes import wild
from offnorm.models.tags.kinds import Kinds
from offnorm.models.tags.recognise import recognise
from offnorm.models.tags.survey import UNWATCHED, Trait, profile_of, traits_of
from offnorm.models.training.gathering import gather_modes
from offnorm.models.training.groups import Group, Plan, enough
from offnorm.models.training.learning import learn_mode
from offnorm.models.training.report import gap_notes, locate, summarise, tag_notes, value_notes
from offnorm.models.training.upsets import standstills
from offnorm.models.transitions import Exit, Transitions

Progress = Callable[[str, float], None]

_SHORTEST_BATCH = 8
_MOST_EXITS = 32
_SURVEYED, _SORTED = 0.1, 0.2
"""The share of the work that is behind after each of the first two steps."""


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

    is_batch = previous.batch if previous else examples.is_batch
    places = _places(tags, previous.tags if previous else ())
    was_watched = np.isin(places, previous.watched if previous else [])
    before = previous.kinds.under(places) if previous else None
    known = _with_earlier_rows(earlier, examples)
    kinds = recognise(tags, known.values, known.fresh, settings, before, was_watched, is_batch)
    earlier = [_prepared_alike(mode, before, kinds) for mode in earlier]
    readings, notes = _readings(tags, examples.values, kinds)
    examples = replace(examples, values=_prepared(readings, examples, kinds, period))

    known = _with_earlier_rows(earlier, examples)
    traits = traits_of((examples if enough(examples) else known).values, is_batch)
    # What was watched stays watched, even if it stood still this time.
    traits = [
        None if was_watched[j] and each in UNWATCHED else each for j, each in enumerate(traits)
    ]
    plan = _plan(tags, period, traits, kinds, settings, known)
    del known
    # An old tag that has come to be watched is watched in every mode.
    if (~was_watched & (places >= 0))[plan.watched].any():
        earlier = [replace(mode, stale=True) for mode in earlier]
    usable = _usable(readings, examples, plan, aside)
    if not usable.all():
        examples, labels, readings = examples.take(usable), labels[usable], readings[usable]

    report("finding the modes", _SURVEYED)
    transitions, rivals = Transitions(), []
    if previous:
        transitions = previous.transitions.moved(_places(previous.tags, tags))
        # A fitted mode can recognise rows only if it has all of its tags.
        rivals = earlier if set(previous.tags) <= set(tags) else []
    groups, transitions, recurring = gather_modes(
        examples, labels, plan, earlier, rivals, transitions, aside
    )
    normal = ~np.isin(examples.origin, origins(aside, Why.STOP, Why.UPSET, Why.TRANSITION))
    profile = profile_of(readings, normal)
    del examples, labels, readings

    last_id = previous.last_id if previous else 0
    modes, exits, resting = _learn_modes(groups, plan, earlier, last_id, report)
    recurring += [
        replace(group.stays, what=f"Mode {mode.label or mode.id}")
        for group, mode in zip(groups, modes, strict=True)
        if group.stays
    ]
    modes.sort(key=lambda mode: mode.id)
    notes = [*tag_notes(tags, kinds, traits, resting), *notes, *gap_notes(given, period)]
    return Model(
        tags,
        period,
        settings,
        dict(columns or {}),
        is_batch,
        settings.monitors_for(batch=is_batch),
        kinds,
        tuple(modes),
        replace(transitions, exits=(*transitions.exits, *exits)[-_MOST_EXITS:]),
        profile.joined(previous.profile, places) if previous else profile,
        summarise(tags, modes, plan, locate(aside, given), notes, recurring),
        max(last_id, modes[-1].id),
    )


def _learn_modes(
    groups: list[Group], plan: Plan, earlier: list[Mode], last_id: int, report: Progress
) -> tuple[list[Mode], list[Exit], Flags]:
    """Each group's mode, the new exits, and which tags rest through part of a batch."""
    modes, exits, resting = [], [], np.zeros(len(plan.tags), dtype=np.bool_)
    for place, group in enumerate(groups):

        def done(share: float, place: int = place) -> None:
            report("fitting the monitors", _SORTED + (1 - _SORTED) * (place + share) / len(groups))

        done(0.0)
        if (old := group.earlier) and group.examples is old.reference and not old.stale:
            modes.append(old)
            continue
        number = old.id if old else (last_id := last_id + 1)
        mode, rests = learn_mode(group, plan, number, done)
        modes.append(_with_approved_ranges(mode, group, earlier))
        exits += [Exit(number, begins, rows) for begins, rows in group.exits]
        resting |= rests
    return modes, exits, resting


def _places(tags: tuple[str, ...], among: tuple[str, ...]) -> Ints:
    """Each tag's place among the others, or -1."""
    place = {tag: j for j, tag in enumerate(among)}
    return np.array([place.get(tag, -1) for tag in tags])


def _with_earlier_rows(earlier: list[Mode], examples: Examples) -> Examples:
    return reduce(Examples.then, [mode.reference for mode in earlier] + [examples])


def _readings(tags: tuple[str, ...], values: Floats, kinds: Kinds) -> tuple[Floats, list[str]]:
    """The values without codes and wild ones, and notes that say so."""
    coded = kinds.is_code(values)
    readings = np.where(coded, np.nan, values)
    readings[glitches := wild(readings)] = np.nan
    return readings, value_notes(tags, values, coded, glitches)


def _prepared(readings: Floats, examples: Examples, kinds: Kinds, period: int | None) -> Floats:
    """The readings of these rows, as scoring would prepare them."""
    if not len(examples):
        return readings
    if period and not (examples.time == NO_TIME).any():
        slots = examples.time // period
    else:
        slots = np.cumsum(1 + examples.fresh)
    return kinds.prepare(readings, slots, None)[0]


def _prepared_alike(mode: Mode, before: Kinds | None, kinds: Kinds) -> Mode:
    """Brings an earlier mode's rows in line with any tag whose kind has changed."""
    if before is None or before.kinds == kinds.kinds:
        return mode
    values = kinds.unwrapped(mode.reference.values.copy())
    values[:, np.setxor1d(before.places(Kind.COUNTER), kinds.places(Kind.COUNTER))] = np.nan
    return replace(mode, reference=replace(mode.reference, values=values), stale=True)


def _with_approved_ranges(mode: Mode, group: Group, earlier: list[Mode]) -> Mode:
    """Hands on the approved ranges, which only a person widens.

    A mode that was merely found takes those of a known one.
    """
    alike = [each for each in earlier if each.label == mode.label]
    source = group.earlier or (alike[0] if alike and not group.examples.accepted.any() else None)
    if source is None or not source.approved:
        return mode
    # A tag that has come since is approved as it is first learned.
    known = np.concatenate([each.columns for each in source.approved])
    places = np.where(np.isin(np.arange(len(mode.scale)), known), -1, np.arange(len(mode.scale)))
    added = filter(None, (each.moved(places) for each in mode.ranges))
    return replace(mode, inherited=(*source.approved, *added))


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
    changed = any(getattr(previous.settings, key) != getattr(settings, key) for key in LEARNED_KEYS)
    changed |= previous.monitors != settings.monitors_for(batch=previous.batch)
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


def _plan(
    tags: tuple[str, ...],
    period: int | None,
    traits: list[Trait | None],
    kinds: Kinds,
    settings: Settings,
    known: Examples,
) -> Plan:
    is_context = np.array([tag in settings.context for tag in tags])
    moves = np.array([trait not in UNWATCHED for trait in traits])
    if not len(watched := np.flatnonzero(moves & ~is_context)):
        raise ModelError(
            "the plant stood still: no tag to watch moved; train on a period in which it ran"
        )
    context, overall = np.flatnonzero(moves & is_context), moments(known.values)[1]
    stepwise = np.intersect1d(kinds.places(Kind.SET_POINT), np.flatnonzero(moves))
    set_points = np.intersect1d(stepwise, watched)
    return Plan(tags, period, settings, watched, context, set_points, stepwise, kinds.turn, overall)


def _usable(readings: Floats, examples: Examples, plan: Plan, aside: Aside) -> Flags:
    """The rows in which most tags have a value, outside standstills. The rest are set aside."""
    blind = np.isnan(examples.values[:, plan.watched]).mean(axis=1) > 0.5
    still = not examples.is_batch and standstills(readings[:, plan.watched], blind)
    still = ~blind & ~examples.accepted & still
    aside.append((Why.MOSTLY_MISSING, examples.origin[blind]))
    aside.append((Why.STOOD_STILL, examples.origin[still]))
    return np.asarray(~blind & ~still)
