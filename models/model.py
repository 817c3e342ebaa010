"""All that a unit has learned, and the one call that scores rows with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.mode import Mode
from offnorm.models.monitors.table import method
from offnorm.models.rows import Control, Floats, Ints, Rows
from offnorm.models.scores import Scores
from offnorm.models.scoring import steps
from offnorm.models.scoring.state import State
from offnorm.models.scoring.tracking import Run, Track, follow
from offnorm.models.scoring.transition import UNSEEN_CHANGE_ROWS
from offnorm.models.settings import ALARM_KEYS, Settings, statistics_of
from offnorm.models.summary import Summary
from offnorm.models.tags.kinds import Kinds
from offnorm.models.tags.survey import Profile
from offnorm.models.transitions import Transitions

_MEMORY = 600
"""Nine time constants of the slowest EWMA, and more than the contrasts remember."""


@dataclass(frozen=True, eq=False)
class Model:
    """period: in microseconds, or None if it was trained without times.
    columns: the file columns that held the control tags.
    batch:   whether the unit runs in batches.
    monitors: those that it runs, and `kinds` how it prepares its tags for them.
    profile: how each tag behaved in training, for judging its health.
    last_id: the highest mode id ever given, so that a retired one is not used again.
    lineage: any JSON that the owner wants kept with it.
    """

    tags: tuple[str, ...]
    period: int | None
    settings: Settings
    columns: Mapping[Control, str]
    batch: bool
    monitors: tuple[str, ...]
    kinds: Kinds
    modes: tuple[Mode, ...]
    transitions: Transitions
    profile: Profile
    summary: Summary
    last_id: int
    lineage: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def statistics(self) -> tuple[str, ...]:
        """The names of the columns of `Scores.statistics`, such as "mpnmf.spe"."""
        return statistics_of(self.monitors, batch=self.batch)

    @property
    def monitor_statistics(self) -> tuple[str, ...]:
        """Less a batch's overrun and a hold, which are the model's own."""
        return self.statistics[: len(self.modes[0].sections[0].limits)]

    @cached_property
    def watched(self) -> Ints:
        """The places of the tags that can raise the index: not constants or context."""
        return np.unique(np.concatenate([mode.watched for mode in self.modes]))

    @property
    def memory(self) -> int:
        """The rows that warm a state. A batch unit needs its whole batch instead."""
        return _MEMORY

    def expected_by_mode(self) -> dict[int, tuple[Floats, Floats]] | None:
        """Each tag's expected value and spread. None where they follow a batch or context tags."""
        if self.batch or any(mode.context for mode in self.modes):
            return None
        return {mode.id: mode.expect(np.empty((0, len(self.tags))), None) for mode in self.modes}

    def with_lineage(self, lineage: Mapping[str, Any]) -> Self:
        return replace(self, lineage=dict(lineage))

    def with_alarm(self, **changes: Any) -> Self:
        """With other values of the settings in ALARM_KEYS."""
        if learned := changes.keys() - ALARM_KEYS:
            raise ModelError(f"{min(learned)} cannot be changed without training again")
        return replace(self, settings=replace(self.settings, **changes))

    def as_approved(self) -> Self:
        """With the ranges that it has learned as the approved ones."""
        if all(mode.inherited is None for mode in self.modes):
            return self
        return replace(self, modes=tuple(replace(mode, inherited=None) for mode in self.modes))

    def for_scoring(self) -> Self:
        """With only a sample of the rows that it learned, which take up most of its memory."""
        return replace(self, modes=tuple(replace(m, reference=m.sample) for m in self.modes))

    def at_period(self, period: int | None) -> Self:
        """A continuous model that was trained without times takes the period of its rows."""
        return self if self.batch or self.period else replace(self, period=period)

    def start(self) -> State:
        return State()

    def score(self, rows: Rows, state: State, explain: bool = False) -> tuple[Scores, State]:
        """Scores one row or many. Any split into blocks gives the same result."""
        return steps.score(self, rows, state, explain)

    def index_of(self, rows: Rows) -> Floats:
        """The monitors' own index from a fresh start, with no alarm judged. It is quicker."""
        return self.score(rows, State(warming=True))[0].index

    def runs(self, rows: Rows, track: Track) -> tuple[list[Run], Track]:
        for role in self._controls:
            if role not in rows.controls:
                raise ModelError(f"the model follows a {role} tag or column, and there is none")
        if "step" in rows.controls and "step" not in self._controls:
            kept = dict(rows.controls)
            del kept["step"]
            rows = replace(rows, controls=kept)
        return follow(rows, track, period=self.period, batch=self.batch, steps=self.settings.steps)

    def knows(self, label: str | None) -> bool:
        return label in self._by_label

    def candidates(self, run: Run) -> list[int]:
        """The places of the modes that a run may be in."""
        labelled = len(self._by_label) > 1
        found = self._by_label.get(run.label if labelled else None, [])
        if self.batch and not any(run.step in self.modes[k].trajectory.steps for k in found):
            return []
        return found

    def misfit(
        self, candidates: list[int], values: Floats, step: str, positions: Ints, whole: bool
    ) -> Floats:
        """(n, 3, candidates), from `Mode.misfit`. It is infinite for a mode that lacks the step."""
        found = np.full((len(values), 3, len(candidates)), np.inf)
        for column, k in enumerate(candidates):
            mode = self.modes[k]
            if step in mode.trajectory.steps or not self.batch:
                places = mode.trajectory.places(step, positions) if self.batch else None
                found[:, :, column] = mode.misfit(values, places, whole)
        return found

    @cached_property
    def quick(self) -> slice | None:
        """The columns of the contrasts' statistics, in a model that holds alarms for them."""
        if self.batch or "contrasts" not in self.monitors:
            return None
        first = self.statistics.index("contrasts.step")
        return slice(first, first + len(method("contrasts").statistics))

    @cached_property
    def settle_rows(self) -> float:
        return self.settings.settle_after / self.period if self.period else np.inf

    @cached_property
    def mode_change_rows(self) -> int:
        """What a signalled change of mode may take."""
        allowed = self.settings.mode_change_samples, self.transitions.change, UNSEEN_CHANGE_ROWS
        return next(rows for rows in allowed if rows is not None)

    @cached_property
    def _controls(self) -> tuple[Control, ...]:
        stepped = self.settings.steps or self.modes[0].trajectory.steps != ("",)
        needed: dict[Control, bool] = {"batch": self.batch, "step": bool(stepped)}
        return tuple(role for role in needed if needed[role])

    @cached_property
    def _by_label(self) -> dict[str | None, list[int]]:
        """Without a label, a row may be in any mode."""
        labels = {mode.label for mode in self.modes}
        found = {k: [i for i, mode in enumerate(self.modes) if mode.label == k] for k in labels}
        return found | {None: list(range(len(self.modes)))}
