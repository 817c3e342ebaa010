"""Fits one mode from its clean rows: scaling, sections, monitors, limits and sensitivity."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offnorm.models import tuning
from offnorm.models.context import fit_context, level_of
from offnorm.models.examples import NO_TIME, Examples
from offnorm.models.gaussian import fill
from offnorm.models.limits import (
    Budget,
    drift_directions,
    effective_sample_size,
    kde_limit,
    plant_memory,
    pooled_limit,
    wander_factor,
)
from offnorm.models.mode import Mode, Section
from offnorm.models.monitors.protocol import Fitted, Method, Training
from offnorm.models.monitors.table import method
from offnorm.models.ranges import fit_range
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import Trajectory, fit_trajectory, moments
from offnorm.models.training.clusters import outlines, without_gaps
from offnorm.models.training.groups import SECTION_TAGS, Group, Plan
from offnorm.models.training.resting import resting_noise

_BIASES = 2.0 ** np.arange(-8, 10, 0.25)
"""The biases that are tried on each tag, in its standard deviations."""


def learn_mode(
    group: Group, plan: Plan, number: int, done: Callable[[float], None]
) -> tuple[Mode, Flags]:
    """The mode, and which tags (tags,) got extra variance because they rest in batches."""
    reference = plan.bounded(group.examples)
    examples = reference.learned
    least_spread = plan.least_spread(examples)
    trajectory = fit_trajectory(examples, least_spread)
    blurred, resting = examples, np.zeros(len(least_spread), dtype=np.bool_)
    if examples.is_batch and (noise := resting_noise(examples, trajectory, plan.watched)).any():
        blurred = replace(examples, values=examples.values + noise)
        resting |= noise.any(axis=0)
        trajectory = fit_trajectory(blurred, least_spread)
    z, part = _standardised(blurred, trajectory, least_spread)
    context = None
    if len(plan.drivers):
        fresh = None if examples.is_batch else examples.fresh
        context = fit_context(z, plan.drivers, plan.set_points, fresh)
        before = group.earlier.context if group.earlier else None
        datum = context.datum if before is None else before.datum
        context = replace(context, datum=np.where(np.isnan(datum), trajectory.centre[0], datum))
        z = context.removed(z, examples.fresh)
    spread = trajectory.spread[0] * (1.0 if context is None else context.remainder)
    # Noise stands in for a tag that stood still, so that no monitor has an empty direction.
    present = np.isnan(z).mean(axis=0) < 0.8
    still = moments(z)[1] < 1e-3
    z[:, still] = np.random.default_rng(0).standard_normal((len(z), still.sum()))
    places = trajectory.places_of(examples) if examples.is_batch else np.zeros_like(examples.step)
    if examples.is_batch:
        margin = _campaign_margin(examples, z[:, plan.watched])
        trajectory = replace(trajectory, spread=trajectory.spread * margin)
    groups = _groups(z, plan.watched[present[plan.watched]])
    methods = [method(name) for name in plan.settings.monitors_for(batch=examples.is_batch)]
    sections, ranges, wandering, exceeded = [], [], [], np.zeros(len(z), dtype=np.bool_)
    sensitivity = np.full(z.shape[1], np.inf)
    for watched in groups:
        columns = np.concatenate([watched, plan.context])
        x, tags = _filled(z[:, columns]), len(watched)
        sample_size, drift = np.full(tags, np.inf), np.zeros((0, len(columns)))
        if not examples.is_batch:
            sample_size = effective_sample_size(x[:, :tags])
            drift = _drift(x, sample_size < tuning.STEADY_SAMPLE_SIZE)
            in_units = x[:, :tags] * spread[watched] + level_of(trajectory, context)[watched]
            ranges.append(fit_range(in_units, watched, plan.turn[watched]))
        if group.drift_sd is not None:
            drift = np.vstack([drift, np.diag(group.drift_sd[columns])])
        batch = np.unique(examples.batch, return_inverse=True)[1] if examples.is_batch else None
        share = 1 / len(groups) / sum(len(each.statistics) for each in methods)
        budget = Budget.of(batch, len(x), plan.settings, share)
        if not examples.is_batch:
            budget = replace(budget, widening=wander_factor(x[:, :tags]))
        length, turn = len(trajectory.centre), plan.turn[columns] / spread[columns]
        data = Training(
            x[:, :tags], x[:, tags:], examples.fresh, places, length, part, drift, turn, budget
        )
        section, above = _section(data, columns, methods)
        sensitivity[watched] = _sensitivity(section, places, trajectory.spread[:, watched])
        sections.append(section)
        wandering.append(watched[sample_size < tuning.STEADY_SAMPLE_SIZE])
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


def _drift(x: Floats, wanders: Flags) -> Floats:
    """(directions, columns): how the levels may yet drift, together and each by itself."""
    together = drift_directions(x)
    # In a plant with a long memory, tags that have drifted together may have done so by chance.
    chance = np.clip(plant_memory(x[:, : len(wanders)]) / 2 - 1, 0, 1)
    alone = np.linalg.norm(together, axis=0) * chance * tuning.LONE_DRIFT
    alone[: len(wanders)] *= wanders
    return np.vstack([together, np.diag(alone)[alone > 0]])


def _campaign_margin(examples: Examples, z: Floats) -> float:
    """When each batch resembles the one before, the plant is drifting and will drift further."""
    outline = outlines(examples, without_gaps(z))[0]
    outline -= outline.mean(axis=0)
    likeness = float((outline[1:] * outline[:-1]).sum() / ((outline**2).sum() + 1e-12))
    # Chance alone gives a little, and a long history has seen most of the drift.
    return 1 + min(max(6 * (likeness - 0.1), 0.0), 0.6) * min(40 / len(outline), 1)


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


def _filled(z: Floats) -> Floats:
    """Missing values replaced by their expectation given the row before and the other tags."""
    missing = np.isnan(z)
    if not missing.any():
        return z
    filled, tags = without_gaps(z), z.shape[1]
    complete = ~(missing | np.roll(missing, 1, axis=0)).any(axis=1)
    rows = complete if complete.sum() > 10 * tags else np.ones_like(complete)
    pairs = np.hstack([filled, np.vstack([filled[:1], filled[:-1]])])
    covariance = pairs[rows].T @ pairs[rows] / rows.sum() + 1e-4 * np.eye(2 * tags)
    precision = np.linalg.inv(covariance)
    # An expectation is calmer than the value that it stands for, so it gets that noise back.
    noise = np.random.default_rng(0).standard_normal(z.shape) / np.sqrt(precision.diagonal()[:tags])
    pairs[:, :tags] = z
    return np.asarray(fill(pairs, precision)[:, :tags] + noise * missing)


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
    # T² and SPE rise together, so they pool their rates. They are squares, and so is the margin.
    budget = replace(budget, false_rate=count * budget.false_rate, margin=budget.margin**0.5)
    if data.length > 1:
        # Held-out batches are a fair sample of those to come, which a stretch of time is not.
        return np.array([kde_limit(each, budget.false_rate) for each in fitted.held_out.T])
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
