"""Fits one mode from its clean rows: scaling, sections, monitors, limits and sensitivity."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offnorm.models import tuning
from offnorm.models.context import Context, fit_context, level_of
from offnorm.models.drift import unseen_drift, wander_factor
from offnorm.models.examples import NO_TIME, Examples
from offnorm.models.limits import (
    Budget,
    effective_sample_size,
    kde_limit,
    pooled_limit,
)
from offnorm.models.mode import Mode, Section
from offnorm.models.monitors.protocol import Fitted, Method, Training
from offnorm.models.monitors.table import method
from offnorm.models.ranges import fit_range
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import Trajectory, fit_trajectory, moments
from offnorm.models.training.clusters import outlines, without_gaps
from offnorm.models.training.filling import filled
from offnorm.models.training.groups import SECTION_TAGS, Group, Plan
from offnorm.models.training.resting import resting_noise

_MOST_MISSING = 0.8
_STILL_SD = 1e-3
_CHANCE_LIKENESS, _MARGIN_PER_LIKENESS = 0.1, 6.0
_AMPLE_BATCHES = 40
"""A longer history has seen most of the drift from batch to batch."""
_BIASES = 2.0 ** np.arange(-8, 10, 0.25)
"""The biases that are tried on each tag, in its standard deviations."""


class _Scaled(NamedTuple):
    """z:    (n, tags), the rows standardised, less what the context explains.
    part:    (n,), as in `Training`.
    resting: (tags,), those that got extra variance because they rest in batches.
    """

    trajectory: Trajectory
    context: Context | None
    z: Floats
    part: Floats
    resting: Flags

    @property
    def spread(self) -> Floats:
        left = 1.0 if self.context is None else self.context.remainder
        return np.asarray(self.trajectory.spread[0] * left)


def learn_mode(
    group: Group, plan: Plan, number: int, done: Callable[[float], None]
) -> tuple[Mode, Flags]:
    """The mode, and which tags (tags,) got extra variance because they rest in batches."""
    reference = plan.bounded(group.examples)
    examples = reference.learned
    trajectory, context, z, _, resting = scaled = _scaled(examples, plan, group.earlier)
    present = np.isnan(z).mean(axis=0) < _MOST_MISSING
    groups = _groups(z, plan.watched[present[plan.watched]])
    methods = [method(name) for name in plan.settings.monitors_for(batch=examples.is_batch)]
    share = 1 / len(groups) / sum(len(each.statistics) for each in methods)
    sections, ranges, wandering, exceeded = [], [], [], np.zeros(len(z), dtype=np.bool_)
    sensitivity = np.full(z.shape[1], np.inf)
    for watched in groups:
        data, wanders = _training(examples, scaled, watched, plan, share, group.drift_sd)
        section, above = _section(data, np.concatenate([watched, plan.context]), methods)
        if not examples.is_batch:
            in_units = data.z * scaled.spread[watched] + level_of(trajectory, context)[watched]
            ranges.append(fit_range(in_units, watched, plan.turn[watched]))
        sensitivity[watched] = _sensitivity(section, data.places, trajectory.spread[:, watched])
        sections.append(section)
        wandering.append(watched[wanders])
        exceeded |= above
        done(len(sections) / len(groups))
    times = examples.time[examples.time != NO_TIME]
    mode = Mode(
        number,
        group.label,
        len(own := examples.take(~examples.borrowed)),
        own.batches,
        trajectory,
        context,
        tuple(sections),
        replace(reference, origin=np.full(len(reference), -1)),
        float(exceeded.mean()),
        sensitivity * (1.0 if context is None else context.remainder),
        np.concatenate(wandering),
        (int(times.min()), int(times.max())) if len(times) else None,
        tuple(ranges),
    )
    return mode, resting


def _scaled(examples: Examples, plan: Plan, earlier: Mode | None) -> _Scaled:
    least_spread = plan.least_spread(examples)
    trajectory = fit_trajectory(examples, least_spread)
    resting: Flags = np.zeros(len(least_spread), dtype=np.bool_)
    if examples.is_batch and (noise := resting_noise(examples, trajectory, plan.watched)).any():
        examples = replace(examples, values=examples.values + noise)
        resting |= noise.any(axis=0)
        trajectory = fit_trajectory(examples, least_spread)
    z, part = _standardised(examples, trajectory, least_spread)
    context = None
    if len(plan.drivers):
        fresh = None if examples.is_batch else examples.fresh
        context = fit_context(z, plan.drivers, plan.set_points, fresh)
        datum = (earlier.context if earlier and earlier.context else context).datum
        context = replace(context, datum=np.where(np.isnan(datum), trajectory.centre[0], datum))
        z = context.removed(z, examples.fresh)
    # Noise stands in for a tag that stood still, so that no monitor has an empty direction.
    still = (moments(z)[1] < _STILL_SD) & (np.isnan(z).mean(axis=0) < _MOST_MISSING)
    z[:, still] = np.random.default_rng(0).standard_normal((len(z), still.sum()))
    if examples.is_batch:
        margin = _campaign_margin(examples, z[:, plan.watched])
        trajectory = replace(trajectory, spread=trajectory.spread * margin)
    return _Scaled(trajectory, context, z, part, resting)


def _training(
    examples: Examples,
    scaled: _Scaled,
    watched: Ints,
    plan: Plan,
    share: float,
    drift_sd: Floats | None,
) -> tuple[Training, Flags]:
    """What one section's monitors learn from, and which of its tags wander."""
    columns, tags = np.concatenate([watched, plan.context]), len(watched)
    x = filled(scaled.z[:, columns], examples.fresh)
    if examples.is_batch:
        wanders, drift = np.zeros(tags, np.bool_), np.zeros((0, len(columns)))
        places = scaled.trajectory.places_of(examples)
        batch = np.unique(examples.batch, return_inverse=True)[1]
        budget = Budget.of(batch, len(x), plan.settings, share)
    else:
        wanders = effective_sample_size(x[:, :tags]) < tuning.STEADY_SAMPLE_SIZE
        drift, places = unseen_drift(x, wanders), np.zeros_like(examples.step)
        budget = Budget.of(None, len(x), plan.settings, share)
        budget = replace(budget, widening=wander_factor(x[:, :tags]))
    data = Training(
        z=x[:, :tags],
        context=x[:, tags:],
        fresh=examples.fresh,
        places=places,
        length=len(scaled.trajectory.centre),
        part=scaled.part,
        drift=drift if drift_sd is None else np.vstack([drift, np.diag(drift_sd[columns])]),
        turn=plan.turn[columns] / scaled.spread[columns],
        set_points=np.isin(watched, plan.set_points),
        budget=budget,
    )
    return data, wanders


def _standardised(
    examples: Examples, trajectory: Trajectory, least_spread: Floats
) -> tuple[Floats, Floats]:
    """The rows standardised, each batch by a trajectory that has not seen it, and their parts."""
    z = trajectory.standardise(examples)
    if not examples.is_batch:
        return z, np.arange(len(z)) / len(z)
    batch = np.unique(examples.batch, return_inverse=True)[1]
    for fold in range(folds := min(examples.batches, 12)):
        test = batch * folds // examples.batches == fold
        unseen = fit_trajectory(examples.take(~test), least_spread).standardise(examples.take(test))
        z[test] = np.where(np.isnan(unseen), z[test], unseen)
    return z.clip(-30, 30), batch / (batch[-1] + 1)


def _campaign_margin(examples: Examples, z: Floats) -> float:
    """When each batch resembles the one before, the plant is drifting and will drift further."""
    outline = outlines(examples, without_gaps(z))[0]
    outline -= outline.mean(axis=0)
    likeness = float((outline[1:] * outline[:-1]).sum() / ((outline**2).sum() + 1e-12))
    margin = np.clip(
        _MARGIN_PER_LIKENESS * (likeness - _CHANCE_LIKENESS), 0, tuning.CAMPAIGN_MARGIN
    )
    return 1 + float(margin) * min(_AMPLE_BATCHES / len(outline), 1)


def _groups(z: Floats, watched: Ints) -> list[Ints]:
    """Sections of tags that move together, so that work grows only in step with the tags."""
    if len(watched) <= SECTION_TAGS:
        return [watched]
    from scipy.cluster.hierarchy import leaves_list, linkage

    x = np.nan_to_num(z[:: len(z) // 2000 + 1, watched]).astype(np.float32)
    x /= np.linalg.norm(x, axis=0) + 1e-9
    distances = (1 - np.abs(x.T @ x))[np.triu(np.ones((len(watched),) * 2, dtype=np.bool_), 1)]
    order = watched[leaves_list(linkage(np.maximum(distances, 0), "average"))]
    return [np.sort(part) for part in np.array_split(order, -(-len(order) // SECTION_TAGS))]


def _section(data: Training, columns: Ints, methods: list[Method]) -> tuple[Section, Flags]:
    """A section with its limits, and which of its held-out rows exceed them."""
    fits = [each.fit(data) for each in methods]
    held_out = np.hstack([fitted.held_out for fitted in fits])
    limits = np.concatenate([_limits(fitted, data) for fitted in fits])

    def distances(rows: Flags, test: Flags) -> Floats:
        centre, covariance = data.moments(rows)
        x = data.z[test] - centre
        return np.asarray((x @ np.linalg.inv(covariance) * x).sum(axis=1))

    precision = np.linalg.inv(data.moments(np.ones(len(data.z), dtype=np.bool_))[1])
    reach = 1.5 * kde_limit(data.held_out(distances), 0.01)
    monitors = tuple(fitted.monitor for fitted in fits)
    section = Section(columns, np.asarray(precision, np.float64), reach, monitors, limits)
    return section, np.asarray((held_out > limits).any(axis=1))


def _limits(fitted: Fitted, data: Training) -> Floats:
    count, budget = fitted.held_out.shape[1], data.budget
    if fitted.calibrated:
        return np.ones(count)
    if data.length > 1:
        # Held-out batches are a fair sample of those to come, which a stretch of time is not.
        # T² and SPE rise together, so they pool their rates.
        return np.array([kde_limit(each, count * budget.false_rate) for each in fitted.held_out.T])
    return np.array([pooled_limit(each, budget) for each in fitted.held_out.T])


def _sensitivity(section: Section, places: Ints, spread: Floats) -> Floats:
    """The smallest bias on each tag whose settled index is above 1; a batch's typical one."""
    tags, found = len(section.precision), []
    for place in np.unique(np.quantile(places, [0.1, 0.3, 0.5, 0.7, 0.9], method="lower")):
        low, high = np.zeros(tags, dtype=np.int64), np.full(tags, len(_BIASES))
        while (low < high).any():
            middle = np.minimum((low + high) // 2, len(_BIASES) - 1)
            z = np.diag(_BIASES[middle])
            settled = np.hstack([monitor.settled(z, place) for monitor in section.monitors])
            caught = (settled > section.limits).any(axis=1)
            low, high = np.where(caught, low, middle + 1), np.where(caught, middle, high)
        found.append(np.append(_BIASES, np.inf)[high] * spread[place])
    return np.asarray(np.quantile(found, 0.5, axis=0, method="higher"))
