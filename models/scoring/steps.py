"""Takes a block of rows through the steps of scoring.

1. Prepare the tags: missing-value codes, counters, angles and analysers.
2. Follow the clock and the control tags, which cut the block into runs.
3. Place each row: not scored, stopped, or in one of the modes.
4. Run the monitors.
5. Judge the alarm, and review the changes.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from offnorm.models import tuning
from offnorm.models.examples import columns_of
from offnorm.models.gaussian import known_mean
from offnorm.models.mode import Mode
from offnorm.models.ranges import BLOCK_ROWS
from offnorm.models.rows import Floats, Ints, Rows
from offnorm.models.scores import Explanation, Reason, Scores
from offnorm.models.scoring import changes as changing
from offnorm.models.scoring.alarm import Judge, Pause
from offnorm.models.scoring.changes import Changes
from offnorm.models.scoring.condition import Condition, Standing
from offnorm.models.scoring.identify import Belief, identify
from offnorm.models.scoring.recent import RECENT_ROWS, Piece, extended
from offnorm.models.scoring.state import Memory, State
from offnorm.models.scoring.tracking import LONG_GAP, Run
from offnorm.models.scoring.transition import Transition, excuse

if TYPE_CHECKING:
    from offnorm.models.model import Model

_CELLS_AT_ONCE = 20_000
_BLIND = (Reason.CONTROL_UNKNOWN, Reason.TOO_FEW_TAGS)
_LINGERING = 0.8
_FRESH = Memory()


def score(model: "Model", rows: Rows, state: State, explain: bool) -> tuple[Scores, State]:
    raw = columns_of(rows, model.tags)
    out = Scores.blank(len(raw), len(model.statistics))
    if explain:
        out.explanation = Explanation.blank(len(raw), len(model.tags), model.monitors)
    if not len(raw):
        return out, state
    if rows.times is None or model.period is None:
        slots = np.arange(state.slot + 1, state.slot + 1 + len(raw))
    else:
        slots = rows.times // model.period
    values, whole, tags = model.kinds.prepare(raw, slots, state.tags)
    runs, track = model.runs(rows, state.track)
    block = _Block(model, state, values, whole, slots, out)
    for run in runs:
        block.score_run(run)
    if out.explanation is not None and values is not raw:
        # In the terms of the reading, so that a counter is expected to read so much.
        out.explanation.expected += np.nan_to_num(raw - values, posinf=0.0, neginf=0.0)
    return out, State(
        slots.item(-1),
        tags,
        track,
        block.stopped,
        block.belief,
        block.transition,
        block.memory,
        block.lost,
        block.judge.condition,
        block.changes,
        block.mode,
        state.warming,
    )


class _Block:
    """Steps 3 to 5, with the state as it moves on. `whole` says that no value is missing."""

    def __init__(
        self, model: "Model", state: State, values: Floats, whole: bool, slots: Ints, out: Scores
    ) -> None:
        self._model, self._values, self._whole = model, values, whole
        self._slots, self._out, self._warming, self.mode = slots, out, state.warming, state.mode
        self.stopped, self.belief, self.transition = state.stopped, state.belief, state.transition
        self.memory, self.lost, self.changes = state.memory, state.lost, state.changes
        self.judge = Judge(
            state.condition, out, values, model.settings, model.quick, model.settle_rows
        )

    def score_run(self, run: Run) -> None:
        self._begin(run)
        candidates = self._model.candidates(run)
        for start, stop, reason in self._reasons(run, bool(candidates)):
            if reason:
                self._pass_over(start, stop, reason)
                continue
            if self.stopped and self._model.transitions.start_up > self.transition.left:
                self.transition = Transition(self._model.transitions.start_up)
            self.stopped = False
            while start < stop:
                start = self._score_modes(run, candidates, start, stop)

    def _begin(self, run: Run) -> None:
        model, judge = self._model, self.judge
        if run.ends:
            judge.condition = Condition() if model.batch else judge.condition.stopped()
            self.belief, self.transition = Belief(), Transition()
        if run.changed:
            leaving = -1 if model.knows(run.label) else self.belief.mode
            self.transition = Transition(model.mode_change_rows, leaving)
            judge.condition = judge.condition if judge.condition.open else judge.condition.stopped()
        if run.fresh:
            # A gap must not wipe out a batch's past, or the evidence for an alarm. A short one
            # must not hide a step.
            bridged = LONG_GAP <= run.skipped <= tuning.BRIDGED_ROWS
            if not (model.batch or judge.condition.open or bridged) or run.ends or run.changed:
                self.memory = _FRESH
            self.lost = max(self.lost + run.skipped, 1)
            judge.condition = judge.condition.unseen_for(max(run.skipped, 0))
        if run.position >= 0:
            self._out.position[run.start : run.stop] = (
                np.arange(run.stop - run.start) + run.position
            )

    def _reasons(self, run: Run, known: bool) -> Iterator[tuple[int, int, Reason]]:
        """A run in pieces that can be scored in one go, or cannot be scored for one reason."""
        model = self._model
        if run.reason or not known:
            yield run.start, run.stop, run.reason or Reason.LEARNING
            return
        most = max(_CELLS_AT_ONCE // len(model.tags), 100)
        for start in range(run.start, run.stop, most):
            values = self._values[start : min(start + most, run.stop)]
            if self._whole and not model.transitions.stops:
                yield start, start + len(values), Reason.SCORED
                continue
            reasons = np.zeros(len(values), np.int64)
            if not self._whole:
                reasons[np.isnan(values[:, model.watched]).mean(axis=1) > 0.5] = Reason.TOO_FEW_TAGS
            if model.transitions.stops:
                reasons[model.transitions.stopped(values)] = Reason.NOT_RUNNING
            for reason, alike in groupby(reasons.tolist()):
                yield start, (start := start + len(list(alike))), Reason(reason)

    def _pass_over(self, start: int, stop: int, reason: Reason) -> None:
        self._out.reason[start:stop], self._out.changed[start:stop] = (
            reason,
            bool(self.changes.items),
        )
        self.lost += stop - start if reason in _BLIND else 0
        if self.transition.left:
            self.transition = self.transition._replace(
                left=max(self.transition.left - (stop - start), 0)
            )
        if reason is Reason.NOT_RUNNING:
            self.judge.condition = self.judge.condition.stopped()
            self.belief, self.transition = Belief(), Transition()
            self.memory, self.stopped = _FRESH, not self._model.batch
        self.judge.unscored(start, stop)

    def _score_modes(self, run: Run, candidates: list[int], start: int, stop: int) -> int:
        """Gives the row to go on from. It is before `stop` if the monitors have to start afresh."""
        model, before = self._model, self.belief.mode
        values = self._values[start:stop]
        if self.changes.offsets is not None:
            values = values - self.changes.offsets
        if len(candidates) == 1:
            modes, self.belief = [(candidates[0], stop - start)], Belief(candidates[0])
        else:
            positions = self._out.position[start:stop]
            misfit = model.misfit(candidates, values, run.step, positions, self._whole)
            found, self.belief = identify(self.belief, candidates, misfit)
            modes = [(mode, len(list(alike))) for mode, alike in groupby(found)]
        for mode, length in modes:
            if mode != before:
                self.memory = _FRESH
                if (
                    before >= 0
                    and not run.label
                    and not model.batch
                    and model.transitions.change is not None
                    and (not self.transition.left or self.transition.leaving >= 0)
                ):
                    self.transition = Transition(model.transitions.change)
            at, before, values, rest = (
                slice(start, start + length),
                mode,
                values[:length],
                values[length:],
            )
            if (cut := self._score_piece(mode, run.step, values, at)) is not None:
                self.belief = Belief(mode, sure=True)
                return cut
            start, values = at.stop, rest
        return stop

    def _score_piece(self, number: int, step: str, values: Floats, at: slice) -> int | None:
        """Rows in one mode. Gives the row to score again from, if they have to be cut short."""
        model, out, row = self._model, self._out, int(at.start)
        piece = self._run_monitors(model.modes[number], step, values, at)
        if self._warming:
            return None
        if piece.mode.id != self.mode:
            self._carry_over(piece.mode)
        if self.transition.left:
            covered, self.transition = excuse(self.transition, out.index[at], number)
            out.erase(slice(row, row + covered), Reason.CHANGING_MODE)
            out.changed[row : row + covered] = bool(self.changes.items)
            self.judge.unscored(row, row := row + covered)
            if self.transition.spent:
                self.memory = _FRESH
                return row
        while row < at.stop:
            # Changes are reviewed at the end of each block of rows, by the clock.
            ends = (self._slots[row : at.stop] % BLOCK_ROWS == 0).nonzero()[0]
            stop = row + int(ends[0]) + 1 if len(ends) else at.stop
            out.changed[row:stop] = bool(self.changes.items)
            row, pause = self.judge.run(piece, row, stop)
            if pause is not None:
                if (cut := self._consider(pause, piece, number, row)) is not None:
                    return cut
                row += 1
            if row == stop and len(ends) and not model.batch and self._review(piece, stop - 1):
                return stop
        return None

    def _carry_over(self, mode: Mode) -> None:
        """In another mode, holds and changes are measured from the levels of that one."""
        left = next((each for each in self._model.modes if each.id == self.mode), mode)
        self.mode, condition = mode.id, self.judge.condition
        if self._model.batch:
            return
        step = mode.level - left.level
        items = (
            each._replace(departure=each.departure.rebased(step)) for each in self.changes.items
        )
        self.changes = Changes.of(items, self.changes.widening)

        def rebased(standing: Standing) -> Standing:
            held = (
                each._replace(departure=each.departure.rebased(step)) for each in standing.holds
            )
            return standing._replace(holds=tuple(held))

        # The way into this mode is no fault of its own, so new holds start from its level.
        before = mode.level if condition.open and left is not mode else None
        self.judge.condition = condition.mapped(rebased)._replace(before=before)

    def _run_monitors(self, mode: Mode, step: str, values: Floats, at: slice) -> Piece:
        model, out, (monitors, lagged, recent, blame, since) = self._model, self._out, self.memory
        places = mode.trajectory.places(step, out.position[at]) if model.batch else None
        z, expected, spread, lagged = mode.deviations(values, places, lagged)
        slots, lost, self.lost = self._slots[at], self.lost, 0
        since = slots.item(0) if monitors is None else since
        statistics, limits, blame_of, monitors = mode.score(
            z, places, self._whole, slots, lost, monitors
        )
        if self.changes.widening is not None:
            limits = limits * self.changes.widening
        index = np.maximum.reduce(statistics / limits, axis=1)
        own = slice(statistics.shape[1])
        out.index[at], out.statistics[at, own], out.limits[at, own] = index, statistics, limits
        out.mode[at] = mode.id
        if model.batch:
            overrun, allowed = mode.trajectory.overrun(step, out.position[at])
            out.statistics[at, -1], out.limits[at, -1] = overrun, allowed
            out.index[at] = np.maximum(index, overrun / allowed)
        elif model.quick is not None:
            out.statistics[at, -1], out.limits[at, -1] = 0.0, 1.0
        recent, quick_tag = () if lost > tuning.BRIDGED_ROWS else recent, None
        if out.explanation is None and (self._warming or max(index.tolist()) <= 1):
            blame, out.top_tag[at] = None, -1
        else:
            by_monitor = blame_of()
            overall, blame = _lingering(
                np.tensordot(mode.votes, by_monitor, axes=1), index, None if lost else blame
            )
            out.top_tag[at] = np.where(index > 1, overall.argmax(axis=1), -1)
            if model.quick is not None:
                quick_tag = by_monitor[model.monitors.index("contrasts")].argmax(axis=1)
            if (told := out.explanation) is not None:
                # No tag is to blame for an overrun.
                overall[(index <= 1) & (out.index[at] > 1)] = 0.0
                told.contributions[at], told.spread[at] = overall, spread
                told.expected[at] = expected + (
                    0.0 if self.changes.offsets is None else self.changes.offsets
                )
                for name, part in zip(model.monitors, by_monitor, strict=True):
                    told.by_monitor[name][at] = part
        self.memory = Memory(monitors, lagged, extended(recent, z), blame, since)
        return Piece(mode, at.start, z, slots, recent, quick_tag)

    def _consider(self, pause: Pause, piece: Piece, number: int, row: int) -> int | None:
        """An alarm may be a known way out of the mode, the end of a change, or become a change."""
        judge, mode, condition = self.judge, piece.mode, self.judge.condition
        if pause is Pause.STEADY:
            assert condition.standing is not None
            z, slot = piece.history(row, min(condition.age, RECENT_ROWS)), self._slots.item(row)
            slots, since = np.arange(slot + 1 - len(z), slot + 1), condition.standing.onset
            actual = self.changes.actual(mode, z)
            self.changes = changing.settled(
                self.changes, mode, z, slots, condition.standing.holds, condition.blamed, since
            )
            z = mode.standardised(
                actual - (0.0 if self.changes.offsets is None else self.changes.offsets)
            )
            self.memory = Memory(
                changing.replay(mode, z, slots)[2], None, (z,), None, slots.item(0)
            )
            # A move that the contrasts can still see belongs to the change.
            level = mode.in_units(known_mean(z[-tuning.STRIDE :]))
            judge.condition = Condition(calm=0, before=level, returning=True)
            self._out.alarm[row], self._out.onset[row], self._out.changed[row] = False, 0, True
            return row + 1
        fresh = not self.transition.spent or condition.calm > RECENT_ROWS
        if fresh and (
            rows := self._model.transitions.leaving(mode.id, self._values[row : row + 1])
        ):
            self.transition, self.memory, judge.condition = (
                Transition(rows, number),
                _FRESH,
                Condition(calm=0),
            )
            return row
        if self.changes.items:
            z = piece.history(row, min(max(condition.streak, condition.age // 2), BLOCK_ROWS))
            left = changing.without_returned(self.changes, mode, z, condition.blamed)
            if len(left.items) < len(self.changes.items):
                self.changes, self.memory, judge.condition = left, _FRESH, Condition(calm=0)
                return row
        judge.raise_(piece, row)
        return None

    def _review(self, piece: Piece, row: int) -> bool:
        """Gives whether the monitors have to start afresh, because an offset has gone."""
        before, condition = self.changes, self.judge.condition
        if condition.open:
            return False
        z, calm = piece.history(row), condition.calm >= RECENT_ROWS
        after = changing.reviewed(
            before, piece.mode, z, self._slots.item(row), piece.mode.approved, calm
        )
        self.changes = after
        if afresh := _corrections(before) != _corrections(after):
            self.memory = _FRESH
        return afresh


def _corrections(changes: Changes) -> tuple[int, bool]:
    return sum(bool(each.offset) for each in changes.items), changes.widening is None


def _lingering(blame: Floats, index: Floats, before: Floats | None) -> tuple[Floats, Floats | None]:
    """The tag that moved first is the likeliest cause, so blame fades only slowly. In place."""
    last = -1
    for row in np.flatnonzero(index > 1).tolist():
        if row == last + 1 and before is not None:
            blame[row] += _LINGERING * (before - blame[row]) * (blame[row] > 0)
        before, last = blame[row], row
    return blame, before.copy() if before is not None and last == len(index) - 1 else None
