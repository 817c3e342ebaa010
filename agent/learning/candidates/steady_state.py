"""Where a plant stays in one state, and where it moves on to another."""

import numpy as np

from offnorm.agent.learning.candidates.archive import span_of
from offnorm.agent.learning.candidates.inputs import JobInputs, NotYet
from offnorm.agent.learning.job import Cause
from offnorm.agent.pipeline.scorer import for_model
from offnorm.models.gaussian import spans as runs
from offnorm.models.model import Model
from offnorm.models.rows import Flags, Rows

STATE_ROWS = 100
"""The fewest samples that show a state of the plant."""
_MOVED_ON = 5.0
_LEAST_SHARE = 0.1
_ROWS_PER_TAG = 8
_MOST_ROWS = 400


def _departures(model: Model, state: Rows, rows: Rows) -> Flags:
    """(n, the model's tags): where the rows leave a state for as long as would raise an alarm."""
    state, rows = for_model(state, model), for_model(rows, model)
    values = np.ma.masked_invalid(state.values)
    usual = np.max([mode.trajectory.spread[0] for mode in model.modes], axis=0)
    spread = np.fmax(usual, values.std(axis=0).filled(np.nan))
    away = np.abs(rows.values - values.mean(axis=0).filled(np.nan)) > _MOVED_ON * spread
    lasting = np.zeros(away.shape, np.bool_)
    for j in model.watched:
        for start, stop in runs(away[:, j]):
            lasting[start:stop, j] = stop - start >= model.settings.on_delay
    return lasting


def steady_parts(model: Model, rows: Rows) -> list[Rows]:
    """The state that the rows end in, and others that lasted; all of them if none did.

    A mode that took in the way from one state to the next would be wide enough to hide faults.
    """
    parts, stop = [], len(rows)
    while stop >= STATE_ROWS:
        state = rows[stop - STATE_ROWS // 2 : stop]
        away = np.flatnonzero(_departures(model, state, rows[: stop - len(state)]).any(axis=1))
        start = int(away[-1]) + 1 if len(away) else 0
        # Any piece of a ramp passes for a state for a while, so an earlier one must last longer.
        lasting = STATE_ROWS if stop == len(rows) else max(2 * STATE_ROWS, _LEAST_SHARE * len(rows))
        if stop - start >= lasting:
            parts.append(rows[start:stop])
        stop = start
    return parts[::-1] or [rows]


def end_of_normal_period(inputs: JobInputs) -> int:
    """How far a period marked normal reaches, if it was still going on as it was marked.

    A running batch is seen out. A state that has only just begun is followed until there is enough
    of it, but only if it stays as it was when the person saw it.
    """
    order, now = inputs.job.order, inputs.job.now
    assert order.since is not None and order.until is not None
    archive = inputs.archive()
    if inputs.is_batch:
        last = next(archive.batches([(order.since, order.until)]), None)
        end = order.until if last is None else max(span_of(last.rows)[1], order.until)
        if last is not None and end >= now:
            raise NotYet(Cause.STILL_GOING_ON, "the batch is still running", more=1)
        return end
    model = inputs.in_force
    need = min(max(_ROWS_PER_TAG * len(model.watched), STATE_ROWS), _MOST_ROWS)
    seen = archive.last((order.since, order.until), need)
    alarm = next((each for each in inputs.alarms if each.id == order.alarm), None)
    if alarm is None or not 0 < len(seen) < need:
        return order.until
    later = archive.first((order.until + 1, alarm.cleared or now), need - len(seen))
    rows, tags = _departures(model, seen[len(seen) // 2 :], later).nonzero()
    if len(rows):
        if len(seen) + rows[0] < STATE_ROWS:
            raise NotYet(
                Cause.CANNOT_BE_DONE,
                f"{model.tags[tags[0]]} moved on after the verdict;"
                " give it again when the plant has settled",
            )
        # What had begun to move before it showed is no part of the state either.
        later = later[: rows[0] // 2]
    elif alarm.cleared is None and (have := len(seen) + len(later)) < need:
        why = f"too few samples of the new state so far ({have} of {need})"
        raise NotYet(Cause.STILL_GOING_ON, why, more=min(need - have, STATE_ROWS // 2))
    return span_of(later)[1] if len(later) else order.until
