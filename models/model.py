"""All that a unit has learned, and the one call that scores rows with it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from offnorm.models.alarm import Condition, judge
from offnorm.models.errors import ModelError
from offnorm.models.examples import LARGEST_VALUE, columns_of
from offnorm.models.identify import Belief, Change, excuse, identify
from offnorm.models.mode import Mode
from offnorm.models.rows import Control, Floats, Ints, Rows
from offnorm.models.scores import Explanation, Reason, Scores
from offnorm.models.settings import Settings
from offnorm.models.summary import Summary
from offnorm.models.survey import Profile
from offnorm.models.tracking import Run, Track, follow

_CELLS_AT_ONCE = 20_000
_BLIND = (Reason.CONTROL_UNKNOWN, Reason.TOO_FEW_TAGS)
_LINGERING = 0.8
_MEMORY = 400
"""Six time constants of the slowest moving average."""


class State(NamedTuple):
    """What scoring carries from one block to the next. It belongs to the model that made it."""

    track: Track = Track()
    condition: Condition = Condition()
    belief: Belief = Belief()
    change: Change = Change()
    memory: tuple[Any, ...] | None = None
    blame: Floats | None = None
    """Each tag's contribution so far, while the index stays above 1."""
    lost: int = 0
    """The rows that have been lost since the monitors last saw one."""

    @property
    def alarm_open(self) -> bool:
        return self.condition.open

    @property
    def alarm_pending(self) -> bool:
        return not self.condition.open and self.condition.streak > 0


@dataclass(frozen=True, eq=False)
class Model:
    """period: in microseconds, or None if it was trained without times.
    columns: the file columns that held the control tags.
    batch:   whether the unit runs in batches.
    profile: how each tag behaved in training, for judging its health.
    last_id: the highest mode id ever given, so that a retired one is not used again.
    lineage: any JSON that the owner wants kept with it.
    """

    tags: tuple[str, ...]
    period: int | None
    settings: Settings
    columns: Mapping[Control, str]
    batch: bool
    modes: tuple[Mode, ...]
    profile: Profile
    summary: Summary
    last_id: int
    lineage: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def monitors(self) -> tuple[str, ...]:
        return self.settings.monitors_for(batch=self.batch)

    @cached_property
    def statistics(self) -> tuple[str, ...]:
        """The names of the columns of `Scores.statistics`, such as "mpnmf.spe"."""
        return self.settings.statistics_for(batch=self.batch)

    @cached_property
    def watched(self) -> Ints:
        """The places of the tags that can raise the index: not constants, counters or context."""
        return np.unique(np.concatenate([mode.watched for mode in self.modes]))

    @property
    def memory(self) -> int:
        """The rows that warm a state. A batch unit needs its whole batch instead."""
        return _MEMORY

    def expected_by_mode(self) -> dict[int, tuple[Floats, Floats]] | None:
        """Each tag's expected value and spread. None where they follow a batch or context tags."""
        if self.batch or self.settings.context:
            return None
        return {mode.id: mode.expect(np.empty((0, len(self.tags))), None) for mode in self.modes}

    def with_lineage(self, lineage: Mapping[str, Any]) -> Self:
        return replace(self, lineage=dict(lineage))

    def with_alarm(self, **changes: Any) -> Self:
        """With another on_delay, off_delay, deadband or mode_change_samples."""
        if learned := changes.keys() - {"on_delay", "off_delay", "deadband", "mode_change_samples"}:
            raise ModelError(f"{min(learned)} cannot be changed without training again")
        return replace(self, settings=replace(self.settings, **changes))

    def start(self) -> State:
        return State()

    def with_open_alarm(self, state: State, blamed: Sequence[str]) -> State:
        """The state with an alarm standing, as after a restart."""
        places = tuple(self.tags.index(tag) for tag in blamed if tag in self.tags)
        return state._replace(condition=Condition(open=True, blamed=places))

    def blamed(self, state: State) -> tuple[str, ...]:
        return tuple(self.tags[j] for j in state.condition.blamed)

    def _runs(self, rows: Rows, track: Track) -> tuple[list[Run], Track]:
        for role in self._controls:
            if role not in rows.controls:
                raise ModelError(f"the model follows a {role} tag or column, and there is none")
        if "step" in rows.controls and "step" not in self._controls:
            kept = dict(rows.controls)
            del kept["step"]
            rows = replace(rows, controls=kept)
        return follow(rows, track, period=self.period, batch=self.batch, steps=self.settings.steps)

    def score(self, rows: Rows, state: State, explain: bool = False) -> tuple[Scores, State]:
        """Scores one row or many. Any split into blocks gives the same result."""
        values = columns_of(rows, self.tags)
        count = len(values)
        out = Scores.blank(count, len(self.statistics))
        if explain:
            out.explanation = Explanation.blank(count, len(self.tags), self.monitors)
        if not count:
            return out, state
        whole = bool(np.maximum.reduce(np.abs(values), axis=None) <= LARGEST_VALUE)
        runs, track = self._runs(rows, state.track)
        if not whole:
            values = np.where(np.abs(values) <= LARGEST_VALUE, values, np.nan)
        _, condition, belief, change, memory, blame, lost = state
        for run in runs:
            if run.ends:
                condition, belief, change = Condition(), Belief(), Change()
            if run.changed:
                leaving = -1 if run.label in self._by_label else belief.mode
                change = Change(self.settings.mode_change_samples, leaving)
                condition = condition if condition.open else Condition()
            if run.fresh:
                # A gap must not wipe out a batch's past, or the evidence for a standing alarm.
                keep = (self.batch or condition.open) and not (run.ends or run.changed)
                memory, lost = memory if keep else None, max(lost + run.skipped, 1)
            if run.position >= 0:
                out.position[run.start : run.stop] = np.arange(run.stop - run.start) + run.position
            candidates = self._candidates(run)
            for start, stop, reason in self._pieces(run, values, whole, bool(candidates)):
                if reason:
                    out.reason[start:stop] = reason
                    lost += stop - start if reason in _BLIND else 0
                    change = change._replace(left=max(change.left - (stop - start), 0))
                    continue
                before = belief.mode
                x, positions = values[start:stop], out.position[start:stop]
                modes, belief = self._identify(belief, candidates, x, run.step, positions, whole)
                for mode, length in modes:
                    at = slice(start, start := start + length)
                    memory = memory if mode == before else None
                    blame = None if lost or memory is None else blame
                    memory, blame = self._score(
                        self.modes[mode], run.step, values, whole, lost, memory, blame, at, out
                    )
                    if change.left:
                        covered, change = excuse(change, out.index[at], mode)
                        out.erase(slice(at.start, at.start + covered), Reason.CHANGING_MODE)
                    before, lost = mode, 0
            condition = judge(condition, out, values, run.start, run.stop, self.settings)
        return out, State(track, condition, belief, change, memory, blame, lost)

    @cached_property
    def _votes(self) -> Floats:
        """The innovations judge each tag on its own, so where they run they name the culprit."""
        votes = np.array([1.0 if name == "innovations" else 0.01 for name in self.monitors])
        return np.asarray(votes / votes.max())

    @cached_property
    def _controls(self) -> tuple[Control, ...]:
        stepped = self.settings.steps or self.modes[0].trajectory.steps != ("",)
        needed: dict[Control, bool] = {"batch": self.batch, "step": bool(stepped)}
        return tuple(role for role in needed if needed[role])

    @cached_property
    def _by_label(self) -> dict[str | None, list[int]]:
        """The modes that a row may be in. Without a label, that is any."""
        labels = {mode.label for mode in self.modes}
        found = {k: [i for i, mode in enumerate(self.modes) if mode.label == k] for k in labels}
        return found | {None: list(range(len(self.modes)))}

    def _candidates(self, run: Run) -> list[int]:
        labelled = len(self._by_label) > 1
        found = self._by_label.get(run.label if labelled else None, [])
        if self.batch and not any(run.step in self.modes[k].trajectory.steps for k in found):
            return []
        return found

    def _pieces(
        self, run: Run, values: Floats, whole: bool, known: bool
    ) -> Iterator[tuple[int, int, Reason]]:
        """A run in pieces that can be scored in one go, or cannot be scored for one reason."""
        if run.reason or not known:
            yield run.start, run.stop, run.reason or Reason.LEARNING
            return
        most = max(_CELLS_AT_ONCE // len(self.tags), 100)
        for start in range(run.start, run.stop, most):
            stop = min(start + most, run.stop)
            if whole:
                yield start, stop, Reason.SCORED
                continue
            blind = np.isnan(values[start:stop, self.watched]).mean(axis=1) > 0.5
            for is_blind, alike in groupby(blind.tolist()):
                reason = Reason.TOO_FEW_TAGS if is_blind else Reason.SCORED
                yield start, (start := start + len(list(alike))), reason

    def _identify(
        self,
        belief: Belief,
        candidates: list[int],
        values: Floats,
        step: str,
        positions: Ints,
        whole: bool,
    ) -> tuple[list[tuple[int, int]], Belief]:
        """Each mode that the rows pass through, with how many rows it lasts."""
        if len(candidates) == 1:
            return [(candidates[0], len(values))], Belief(candidates[0])
        outside, cost = np.full((2, len(values), len(candidates)), np.inf)
        for column, k in enumerate(candidates):
            mode = self.modes[k]
            if step in mode.trajectory.steps or not self.batch:
                places = mode.trajectory.places(step, positions) if self.batch else None
                outside[:, column], cost[:, column] = mode.misfit(values, places, whole)
        modes, belief = identify(belief, candidates, outside, cost)
        return [(mode, len(list(alike))) for mode, alike in groupby(modes)], belief

    def _score(
        self,
        mode: Mode,
        step: str,
        values: Floats,
        whole: bool,
        lost: int,
        memory: tuple[Any, ...] | None,
        blame: Floats | None,
        at: slice,
        out: Scores,
    ) -> tuple[tuple[Any, ...], Floats | None]:
        """Writes the scores of the rows `at`, all in one mode; gives the new memory and blame."""
        values = values[at]
        places = mode.trajectory.places(step, out.position[at]) if self.batch else None
        statistics, limits, blame_of, memory = mode.score(values, places, whole, lost, memory)
        index = np.maximum.reduce(statistics / limits, axis=1)
        own = slice(statistics.shape[1])
        out.index[at], out.statistics[at, own], out.limits[at, own] = index, statistics, limits
        out.mode[at] = mode.id
        if self.batch:
            overrun, allowed = mode.trajectory.overrun(step, out.position[at])
            out.statistics[at, -1], out.limits[at, -1] = overrun, allowed
            out.index[at] = np.maximum(index, overrun / allowed)
        if out.explanation is None and max(index.tolist()) <= 1:
            return memory, None
        by_monitor = blame_of()
        overall = np.tensordot(self._votes, by_monitor, axes=1)
        # The tag that moved first is the likeliest cause, so blame fades only slowly.
        for row, level in zip(overall, index.tolist(), strict=True):
            if level > 1 and blame is not None:
                row += _LINGERING * (blame - row) * (row > 0)
            blame = row if level > 1 else None
        out.top_tag[at] = np.where(index > 1, overall.argmax(axis=1), -1)
        if (told := out.explanation) is not None:
            # No tag is to blame for an overrun.
            overall[(index <= 1) & (out.index[at] > 1)] = 0.0
            told.contributions[at] = overall
            told.expected[at], told.spread[at] = mode.expect(values, places)
            for name, part in zip(self.monitors, by_monitor, strict=True):
                told.by_monitor[name][at] = part
        return memory, blame
