"""What a model will do in future, as far as its history can tell.

Another model is fitted to the earlier part of the history, and runs through the rest as it would
have live. Nothing is set aside there, so upsets count as false alarms.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.fit import fit
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, UNKNOWN, Flags, Ints, Rows
from offnorm.models.summary import Forecast

_LEARNED_SHARE = 0.6
_MOST_VALUES = 2_000_000
"""The run forward stops after so many cells, to bound its time."""


def with_forecast(model: Model, histories: Sequence[Rows]) -> Model:
    """The model with a forecast in its summary, unless the history is too short for one."""
    ends = np.cumsum([len(rows) for rows in histories])[:-1]
    earlier = np.split(_earlier(model, histories), ends)
    learned = [rows[flags] for rows, flags in zip(histories, earlier, strict=True) if flags.any()]
    try:
        trial = fit(learned, model.settings, period=model.period)
    except ModelError:
        return model
    room, totals = _MOST_VALUES // len(model.tags), np.zeros(4, np.int64)
    for rows, flags in zip(histories, earlier, strict=True):
        later = rows[~flags][:room]
        room -= len(later)
        scores, _ = trial.score(later, trial.start())
        scored = np.isfinite(scores.index)
        batches = len(set(later.controls["batch"][scored].tolist())) if model.batch else 0
        totals += scored.sum(), batches, scores.announced.sum(), (scores.alarm & scored).sum()
    forecast = Forecast(*totals.tolist()) if totals[0] else None
    return replace(model, summary=replace(model.summary, forecast=forecast))


def _earlier(model: Model, histories: Sequence[Rows]) -> Flags:
    """The first rows of each mode, in whole batches, over all the histories joined."""
    mode = np.concatenate([_modes(model, rows) for rows in histories])
    begins = np.ones(len(mode), np.bool_)
    if model.batch:
        begins = np.concatenate([_batch_starts(rows) for rows in histories])
    piece = np.maximum(np.cumsum(begins) - 1, 0)
    mode = mode[np.searchsorted(piece, np.arange(piece[-1] + 1), "right") - 1]
    early = np.zeros(len(mode), np.bool_)
    for number in np.unique(mode):
        mine = np.flatnonzero(mode == number)
        early[mine[: round(_LEARNED_SHARE * len(mine))]] = True
    return np.asarray(early[piece])


def _modes(model: Model, rows: Rows) -> Ints:
    """Each row's mode. One that is not scored goes with the row before."""
    if len(model.modes) == 1:
        return np.zeros(len(rows), np.int64)
    mode = model.score(rows, model.start()._replace(warming=True))[0].mode
    known = np.arange(len(mode)) * (mode >= 0)
    return mode[np.maximum.accumulate(np.maximum(known, np.argmax(mode >= 0)))]


def _batch_starts(rows: Rows) -> Flags:
    batch = rows.controls["batch"]
    return np.asarray(
        np.append(True, batch[1:] != batch[:-1]) & (batch != IDLE) & (batch != UNKNOWN)
    )
