"""Decides, sample by sample, what may be learned. This is what keeps faults out of the model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates.archive import Batch, index_of, score, times_of
from offnorm.agent.learning.spans import LEAST_LEAD_UP, Span
from offnorm.agent.pipeline.scorer import for_model, with_tags
from offnorm.agent.pipeline.stillness import frozen
from offnorm.models.gaussian import spans as runs
from offnorm.models.model import Model
from offnorm.models.rows import UNKNOWN, Flags, Floats, Rows

IN_ALARM = "in an alarm or its lead-up"
MARKED_BAD = "marked bad"
STOOD_STILL = "the plant stood still"
_MISSING, _FROZEN = "without a good value", "a frozen tag"
_BAD_BATCH = "in a batch with a bad or frozen tag"
_RESTING_SHARE = 0.8
_LONGEST_LEAD_UP = 2000
_RESTING_ROWS = 30
_BAD_SHARE = 0.02
"""The share of a batch's samples that may lack a good value."""
_FULL_LENGTH = 0.95


@dataclass
class SampleFilter:
    """tags:  those that are to be learned.
    current:  the model in force, which knows how long each tag may stand still.
    judges:   approved models. What they would alarm on, up to `judged_until`, is not learned.
    retired:  each retired mode: the time that it goes for, a model that had it, and its id.
    normal:   the time that people have called normal, which no alarm speaks against.
    may_stand_still: samples in which nearly all the tags rest are not held against it.
    left_out: the samples that have been left out, by reason.
    """

    tags: tuple[str, ...]
    current: Model | None
    judges: Sequence[Model]
    judged_until: int
    retired: Sequence[tuple[Sequence[Span], Model, int]]
    alarms: Sequence[Span]
    bad: Sequence[Span]
    normal: Sequence[Span]
    may_stand_still: bool
    left_out: Counter[str] = field(default_factory=Counter)
    _bad_by_tag: Counter[str] = field(default_factory=Counter)

    @property
    def main_reason(self) -> str | None:
        return next((why for why, _ in (+self.left_out).most_common(1)), None)

    @property
    def shortfall(self) -> str:
        """The end of a sentence that says why there are too few samples."""
        if (why := self.main_reason) is None:
            return ""
        tag, count = next(iter(self._bad_by_tag.most_common(1)), ("", 0))
        culprit = f", mostly {tag}" if count and why in (_MISSING, _FROZEN, _BAD_BATCH) else ""
        return f"; {self.left_out[why]:,} samples left out: {why}{culprit}"

    def stretch(self, rows: Rows, allowed: Sequence[Span]) -> Rows:
        """The clean samples of a continuous unit within the allowed time."""
        rows = with_tags(rows, self.tags)
        kept = spans.covers(allowed, times_of(rows))
        missing, frozen = self._bad_values(rows)
        unscored, abnormal = self._exclusions(rows)
        if not self.may_stand_still:
            unscored[STOOD_STILL] = _resting(rows.values).mean(axis=1) > _RESTING_SHARE
        # A model in force knows enough of each tag to learn from a sample that lacks a few.
        most = 0.0 if self.current is None else 0.5
        lacking = (missing | frozen).mean(axis=1) > most
        bad_values = {_MISSING: lacking & missing.any(axis=1), _FROZEN: lacking}
        for why, flags in (unscored | abnormal | bad_values).items():
            self.left_out[why] += int((flags & kept).sum())
            kept &= ~flags
        return replace(rows, values=np.where(frozen, np.nan, rows.values))[kept]

    def batches(self, batches: Iterable[Batch]) -> list[Rows]:
        """The whole, clean ones."""
        batches = [batch for batch in batches if len(batch.rows)]
        lengths = [len(batch.rows) for batch in batches if batch.whole is not False]
        usual = np.median(lengths) if lengths else 0
        clean = []
        for batch in batches:
            rows = with_tags(batch.rows, self.tags)
            bad = np.logical_or(*self._bad_values(rows))
            if not batch.whole and (batch.whole is False or len(rows) < _FULL_LENGTH * usual):
                why = "in a batch that is not whole"
            elif bad.any(axis=1).mean() > _BAD_SHARE:
                why = _BAD_BATCH
            else:
                why = next((k for k, flags in self._exclusions(rows)[1].items() if flags.any()), "")
            if why:
                self.left_out[why] += len(rows)
            else:
                clean.append(replace(rows, values=np.where(bad, np.nan, rows.values)))
        return clean

    def _bad_values(self, rows: Rows) -> tuple[Flags, Flags]:
        """(n, tags): the missing and the frozen values that count against their samples."""
        if self.current is None:
            stuck = _stuck(rows.values) & ("batch" not in rows.controls)
        else:
            flags = frozen(for_model(rows, self.current).values, self.current)
            stuck = with_tags(Rows(self.current.tags, flags.astype(float)), self.tags).values == 1
        missing = np.isnan(rows.values)
        # One dead transmitter must not keep a person from saying what is normal.
        vouched = spans.covers(self.normal, times_of(rows)) & (missing.mean(axis=1) < 0.5)
        missing, stuck = missing & ~vouched[:, None], stuck & ~vouched[:, None]
        counts = (missing | stuck).sum(axis=0).tolist()
        self._bad_by_tag.update(dict(zip(self.tags, counts, strict=True)))
        return missing, stuck

    def _exclusions(self, rows: Rows) -> tuple[dict[str, Flags], dict[str, Flags]]:
        """Why samples are not the plant at work, and why they may not be normal."""
        times = times_of(rows)
        idle, retired = np.zeros((2, len(rows)), np.bool_)
        for role, labels in rows.controls.items():
            idle |= (labels == UNKNOWN) | ((labels == "0") & (role == "running"))
        alarmed, judged = spans.covers(self.alarms, times), times <= self.judged_until
        for judge in self.judges if judged.any() else ():
            alarmed[judged] |= score(judge, rows[judged]).alarm
        if self.current is not None and "batch" not in rows.controls and alarmed.any():
            alarmed = with_lead_ups(alarmed, index_of(self.current, rows))
        for during, model, mode in self.retired:
            retired |= spans.covers(during, times) & (score(model, rows).mode == mode)
        return {"the unit was not running": idle}, {
            MARKED_BAD: spans.covers(self.bad, times),
            "in a retired mode": retired,
            IN_ALARM: alarmed & ~spans.covers(self.normal, times),
        }


def _resting(values: Floats) -> Flags:
    """(n, tags): the values that stayed the same for far longer than that tag's values do."""
    resting = np.zeros(values.shape, np.bool_)
    for j, column in enumerate(values.T):
        lengths = np.diff(np.flatnonzero(np.diff(column, prepend=np.nan, append=np.nan)))
        # A tag that is sampled faster than it is updated rests all the time.
        usual = np.median(lengths) if len(lengths) > 10 else 0
        resting[:, j] = np.repeat(lengths > max(_RESTING_ROWS, 10 * usual), lengths)
    return resting


def _stuck(values: Floats) -> Flags:
    """With no model to ask: a tag that otherwise never rests, resting short of an end stop."""
    resting = _resting(values)
    moves = (np.abs(np.diff(values, axis=0)) > 0).sum(axis=0)
    lively = (moves > _RESTING_ROWS) & (moves > 0.9 * (~resting & ~np.isnan(values)).sum(axis=0))
    between = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    return np.asarray(resting & lively & between)


def with_lead_ups(alarm: Flags, index: Floats) -> Flags:
    """The alarms, each with the samples before it over which the index had been rising.

    The likeliest point of change is where the mean index from there on stands out most. A slow
    fault starts well before it shows, so as much again is taken before that.
    """
    calm = index[~alarm & np.isfinite(index)]
    if not len(calm):
        return alarm
    usual = np.median(calm)
    excess = np.nan_to_num(np.minimum(index, 1.0) - usual)
    noise = 1.5 * np.median(np.abs(calm - usual))
    widened, calm_from = alarm.copy(), 0
    for start, stop in runs(alarm):
        # An earlier alarm is no part of this one's rise, or frequent ones would leave nothing.
        earliest, calm_from = max(start - _LONGEST_LEAD_UP // 2, calm_from), stop
        backwards = np.cumsum(excess[earliest:start][::-1] - noise / 2)
        rise = int(np.argmax(np.append(0.0, backwards)))
        widened[max(start - max(2 * rise, LEAST_LEAD_UP), 0) : start] = True
    return widened
