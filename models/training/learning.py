"""Fits one mode from its clean rows: scaling, sections, monitors, limits and sensitivity."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import NO_TIME, Examples
from offnorm.models.gaussian import fill
from offnorm.models.limits import effective_rows, joint_limits, kde_limit, wander
from offnorm.models.mode import Mode, Section
from offnorm.models.monitors.protocol import Method, Training
from offnorm.models.monitors.table import method
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scaling import Trajectory, fit_context, fit_trajectory, moments
from offnorm.models.settings import Settings
from offnorm.models.training.bursts import burst_noise, resting_noise
from offnorm.models.training.clusters import outlines, without_gaps

MOST_ROWS = 30_000
"""More rows than this in one mode add time and memory, and little else."""
_MOST_CELLS, _SECTION_CELLS = 8_000_000, 1_200_000
_REFERENCE_CELLS = 40_000
_SECTION_TAGS = 120
_FEW_SWINGS = 10
_BIASES = 2.0 ** np.arange(-8, 10, 0.25)
"""The biases that are tried on each tag, in its standard deviations."""


@dataclass(frozen=True)
class Plan:
    """What all the modes of a model have in common.

    watched, context: places in the model's tags.
    overall:          (tags,), each one's spread over the whole history.
    """

    settings: Settings
    watched: Ints
    context: Ints
    overall: Floats

    @property
    def most_rows(self) -> int:
        return min(MOST_ROWS, self._room)

    @property
    def _room(self) -> int:
        section = min(len(self.watched), _SECTION_TAGS)
        return min(_SECTION_CELLS // section, _MOST_CELLS // len(self.overall))

    def bounded(self, examples: Examples) -> Examples:
        """No more rows than time and memory allow. Long batches get twice the room."""
        if not examples.is_batch:
            return examples.thinned(self.most_rows, 1)
        length = len(examples) // examples.batches
        room = 2 * self._room
        if (longest := room // BATCHES_NEEDED) < length:
            raise ModelError(
                f"batches of {length:,} samples are over the {longest:,} that can be learned with"
                " so many tags; use a longer period, or watch only some steps"
            )
        return examples.thinned(self.most_rows, min(room // length, 5 * BATCHES_NEEDED))

    def least_spread(self, examples: Examples) -> Floats:
        """A tag that stands still in one mode is watched there on the scale of its other moves."""
        values = examples.values
        still = ~(np.fmax.reduce(values) > np.fmin.reduce(values))
        floor = np.where(still, 0.05, 1e-6) * self.overall
        return np.where(floor > 0, floor, 1.0)


@dataclass(eq=False)
class Group:
    """The rows of one mode, and the earlier mode that it goes on from.

    doubt: (tags,), in deviations, how wrong the levels may be because most rows are borrowed.
    """

    label: str | None
    examples: Examples
    earlier: Mode | None = None
    doubt: Floats | None = None


def learn_mode(
    group: Group, plan: Plan, number: int, done: Callable[[float], None]
) -> tuple[Mode, Flags]:
    """The mode, and which tags (tags,) were given room because they work in bursts."""
    examples = plan.bounded(group.examples)
    least_spread = plan.least_spread(examples)
    trajectory = fit_trajectory(examples, least_spread)
    blurred, bursty = examples, np.zeros(len(least_spread), dtype=np.bool_)
    if examples.is_batch and (noise := resting_noise(examples, trajectory, plan.watched)).any():
        blurred = replace(examples, values=examples.values + noise)
        bursty |= noise.any(axis=0)
        trajectory = fit_trajectory(blurred, least_spread)
    z, part = _standardised(blurred, trajectory, least_spread)
    context = fit_context(z, plan.context) if len(plan.context) else None
    if context is not None:
        shift, left = context.explain(z)
        z = (z - shift) / left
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
    sections, wandering, exceeded = [], [], np.zeros(len(z), dtype=np.bool_)
    sensitivity = np.full(z.shape[1], np.inf)
    for watched in groups:
        columns = np.concatenate([watched, plan.context])
        x, tags = _filled(z[:, columns]), len(watched)
        swings = np.full(tags, np.inf)
        if not examples.is_batch:
            x[:, :tags] += (noise := burst_noise(x[:, :tags]))
            bursty[watched] = noise.any(axis=0)
            swings = effective_rows(x[:, :tags])
        rate = plan.settings.false_rate / len(groups)
        length = len(trajectory.centre)
        strays = wander(x[:, :tags], swings, max(each.swings for each in methods))
        if group.doubt is not None:
            strays = np.maximum(strays, group.doubt[watched])
        data = Training(
            x[:, :tags], x[:, tags:], examples.fresh, places, length, part, swings, strays, rate
        )
        section, above = _section(data, columns, methods)
        sensitivity[watched] = _sensitivity(section, places, trajectory.spread[:, watched])
        sections.append(section)
        wandering.append(watched[swings < _FEW_SWINGS])
        exceeded |= above
        done(len(sections) / len(groups))
    kept = max(_REFERENCE_CELLS // z.shape[1], 2 * rows_needed(z.shape[1]))
    reference = examples.thinned(kept, BATCHES_NEEDED)
    times = examples.time[examples.time != NO_TIME]
    mode = Mode(
        number,
        group.label,
        len(examples),
        examples.batches,
        trajectory,
        context,
        tuple(sections),
        replace(reference, origin=np.full(len(reference), -1)),
        float(exceeded.mean()),
        sensitivity * (1.0 if context is None else context.remainder),
        np.concatenate(wandering),
        (int(times.min()), int(times.max())) if len(times) else None,
    )
    return mode, bursty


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
    # Chance alone gives a little, and a long history has seen most of the drift.
    return 1 + min(max(6 * (likeness - 0.1), 0.0), 0.6) * min(40 / len(outline), 1)


def _groups(z: Floats, watched: Ints) -> list[Ints]:
    """Sections of tags that move together, so that work grows only in step with the tags."""
    if len(watched) <= _SECTION_TAGS:
        return [watched]
    from scipy.cluster.hierarchy import leaves_list, linkage

    x = np.nan_to_num(z[:: len(z) // 2000 + 1, watched]).astype(np.float32)
    x /= np.linalg.norm(x, axis=0) + 1e-9
    distances = (1 - np.abs(x.T @ x))[np.triu(np.ones((len(watched),) * 2, dtype=np.bool_), 1)]
    order = watched[leaves_list(linkage(np.maximum(distances, 0), "average"))]
    return [np.sort(part) for part in np.array_split(order, -(-len(order) // _SECTION_TAGS))]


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
    calibrated = [fitted.calibrated for fitted in fits for _ in fitted.held_out.T]
    limits = joint_limits(held_out, calibrated, data.false_rate)

    def distances(rows: Flags, test: Flags) -> Floats:
        centre, covariance = data.moments(rows)
        x = data.z[test] - centre
        return np.asarray((x @ np.linalg.inv(covariance) * x).sum(axis=1))

    precision = np.linalg.inv(data.moments(np.ones(len(data.z), dtype=np.bool_))[1])
    reach = 1.5 * kde_limit(data.held_out(distances), 0.01)
    monitors = tuple(fitted.monitor for fitted in fits)
    section = Section(columns, np.asarray(precision, np.float64), reach, monitors, limits)
    return section, np.asarray((held_out > limits).any(axis=1))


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
