"""The questions that a candidate must answer before it may replace the model in force."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from offnorm.agent.learning.candidates.archive import index_of, score
from offnorm.agent.learning.details import Check, Question
from offnorm.agent.pipeline.scorer import for_model, with_tags
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.review import INJECTED_ROWS, first_alarm, injected_faults, share_caught
from offnorm.models.rows import Flags, Rows
from offnorm.models.scoring.holds import FAULT_ROWS

_RATE_MARGIN = 3.0
"""Exceedances come in runs, so a few hundred samples show several times the true rate by chance."""
_RATE_SLACK = 0.01
_FAULT_SHARE, _FAULT_SLACK_ROWS = 0.8, 10
_TEST_FAULT_LOSS = 0.1
_BIAS_OVER_ANCHOR, _BIAS_OVER_CURRENT, _BIAS_ON_ANY_TAG = 1.05, 1.2, 2.1
_BIAS_WHEN_TAUGHT = 10.0
_WIDENING = 1.5
_WORTH_SAYING = 1.25
"""Sensitivity is found in steps of 19 %, so one step may be rounding."""
_STILL_ALARMING = 0.1


@dataclass(frozen=True)
class Fault:
    """Stored samples of a confirmed fault. Those before `during` only warm the monitors.

    abrupt: the unit raised an alarm as it began, so a model may catch it by its start alone.
    """

    name: str
    rows: Rows
    during: Flags
    abrupt: bool = False


def _above_one(model: Model, pieces: Sequence[Rows]) -> float | None:
    index = np.concatenate([index_of(model, rows) for rows in pieces])
    scored = index[np.isfinite(index)]
    return float((scored > 1).mean()) if len(scored) else None


def _usual_rate(model: Model) -> float:
    return _RATE_MARGIN * model.settings.false_rate + _RATE_SLACK


def limits_hold(candidate: Model, earlier: Sequence[Model], held_out: Sequence[Rows]) -> Check:
    rate = _above_one(candidate, held_out)
    if rate is None:
        return Check(
            name=Question.LIMITS, passed=False, message="it could score no held-out sample"
        )
    allowed = _usual_rate(candidate)
    if rate > allowed:
        allowed = max(allowed, *(_above_one(model, held_out) or 0.0 for model in earlier))
    message = (
        f"{rate:.1%} of {sum(map(len, held_out)):,} recent held-out samples were above its limit,"
        f" and {allowed:.1%} are allowed"
    )
    return Check(name=Question.LIMITS, passed=rate <= allowed, message=message)


class _Catch(NamedTuple):
    """share: of a fault's samples that are above 1, and `delay` those that pass before its alarm.
    counts: the model was not in alarm already, and did more than blip, as it might by chance.
    """

    share: float
    delay: float
    counts: bool

    def is_worse_than(self, other: "_Catch") -> bool:
        later = self.delay > other.delay / _FAULT_SHARE + _FAULT_SLACK_ROWS
        return other.counts and later and self.share < _FAULT_SHARE * other.share


def _catch(model: Model, fault: Fault) -> _Catch:
    index = index_of(model, fault.rows)
    share = float((index[fault.during] > 1).mean())
    first = first_alarm(index[fault.during], model.settings.on_delay)
    delay = inf if first is None else first
    lead = index[: fault.during.argmax()][-_FAULT_SLACK_ROWS:]
    in_alarm = (lead > 1).sum() > len(lead) / 2 and not model.batch
    plainly = share > _usual_rate(model) or (fault.abrupt and delay <= FAULT_ROWS)
    return _Catch(share, delay, plainly and not in_alarm)


def catches_faults(
    candidate: Model, current: Model, anchor: Model, faults: Sequence[Fault]
) -> Check:
    """As much of each as the model in force and the anchor catch, or as soon.

    The anchor keeps small losses from adding up. It has no say in what the model in force misses
    too, since keeping that model would gain nothing.
    """
    for fault in faults:
        new = _catch(candidate, fault)
        if new.share >= _FAULT_SHARE or new.delay <= _FAULT_SLACK_ROWS:
            continue
        now, approved = _catch(current, fault), _catch(anchor, fault)
        for before in [now] if now.is_worse_than(approved) else [now, approved]:
            if new.is_worse_than(before):
                message = (
                    f"it catches {new.share:.0%} of the confirmed fault {fault.name!r},"
                    f" where {before.share:.0%} was caught before"
                )
                return Check(name=Question.CONFIRMED_FAULTS, passed=False, message=message)
    message = f"it catches all {len(faults)} confirmed" if faults else "no fault has been confirmed"
    return Check(name=Question.CONFIRMED_FAULTS, passed=True, message=message)


def catches_test_faults(
    candidate: Model, earlier: Sequence[Model], clean: Rows, cried_wolf: bool
) -> Check:
    """Biases that the first quiet one of the `earlier` models catches, on the tags both have."""
    quiet = (
        m for m in earlier if (_above_one(m, [clean[:INJECTED_ROWS]]) or 0.0) <= _usual_rate(m)
    )
    if (anchor := next(quiet, None)) is None:
        message = "no earlier model is quiet on the newest samples, so there is none to compare"
        return Check(name=Question.TEST_FAULTS, passed=True, message=message)
    shared = tuple(tag for tag in clean.tags if tag in candidate.tags)

    def faults(model: Model) -> Iterator[Rows]:
        return (
            for_model(rows, model) for rows in injected_faults(anchor, with_tags(clean, shared))
        )

    if (now := share_caught(candidate, faults(candidate))) >= 1 - _TEST_FAULT_LOSS:
        message = f"it catches {now:.0%} of the test faults"
        return Check(name=Question.TEST_FAULTS, passed=True, message=message)
    before = share_caught(anchor, faults(anchor))
    message = f"it catches {now:.0%} of the test faults, and an earlier model {before:.0%}"
    return Check(
        name=Question.TEST_FAULTS,
        passed=now >= before - _TEST_FAULT_LOSS * (1 + cried_wolf),
        message=message,
    )


def keeps_sensitivity(
    candidate: Model,
    anchor: Model,
    current: Model,
    held_out: Sequence[Rows],
    cried_wolf: bool,
    free: Collection[str],
) -> Check:
    """The smallest bias that is caught must not grow, be it from fewer rows or from worse ones."""
    if set(current.tags) - set(candidate.tags):
        message = "with a tag removed, only the test faults can compare it fairly"
        return Check(name=Question.SENSITIVITY, passed=True, message=message)
    # Limits that do not hold have to be widened, and a new tag has only a short history.
    too_tight = cried_wolf or (_above_one(anchor, held_out) or 0.0) > _usual_rate(anchor)
    allowance = _WIDENING if too_tight or set(candidate.tags) - set(current.tags) else 1.0
    worst = 0.0, "no tag was watched before"
    for model, name, bound in (
        (anchor, "the approved model", _BIAS_OVER_ANCHOR),
        (current, "the model in force", _BIAS_OVER_CURRENT),
    ):
        for ratio, most, where in _losses(candidate, model, bound, free):
            message = (
                f"it needs {ratio:.3f} times the bias on {where} that {name} needs,"
                f" and {most * allowance:.3g} is allowed"
            )
            worst = max(worst, (ratio / (most * allowance), message))
    return Check(name=Question.SENSITIVITY, passed=worst[0] <= 1, message=worst[1])


def _shared_modes(candidate: Model, earlier: Model) -> list[tuple[Mode, Mode]]:
    return [(new, old) for new in candidate.modes for old in earlier.modes if new.id == old.id]


def _losses(
    candidate: Model, earlier: Model, bound: float, free: Collection[str] = ()
) -> Iterator[tuple[float, float, str]]:
    """In each mode: how many times the bias the candidate needs, the most allowed, and where."""
    for new, old in _shared_modes(candidate, earlier):
        now = dict(zip(candidate.tags, new.sensitivity.tolist(), strict=True))
        before = zip(earlier.tags, old.sensitivity.tolist(), strict=True)
        if ratios := {
            tag: now[tag] / bias
            for tag, bias in before
            if tag in now and bias < inf and tag not in free
        }:
            mode = f" in mode {new.id}" if len(candidate.modes) > 1 else ""
            yield _typical(ratios.values()), bound, f"a typical tag{mode}"
            # A short history is often too sure of a tag that wanders.
            if earlier.summary.long_enough:
                tag = max(ratios, key=ratios.__getitem__)
                yield ratios[tag], _BIAS_ON_ANY_TAG, tag + mode


def widened(candidate: Model, current: Model) -> dict[str, float]:
    """The tags on which it plainly needs a larger bias, and how many times."""
    now, before = candidate.summary.sensitivity, current.summary.sensitivity
    ratios = {
        tag: min(now[tag] / bias, 100.0)
        for tag, bias in before.items()
        if tag in now and bias < inf
    }
    return {tag: ratio for tag, ratio in ratios.items() if ratio > _WORTH_SAYING}


def rebuilt_as_sensitive(candidate: Model, current: Model, left: float) -> Check:
    """The marks have `left` a share of the rows. It is allowed what that must cost, and no more."""
    fewer = max(1 / max(candidate.summary.rows / current.summary.rows, left), 1.0)
    losses = [
        each
        for each in _losses(candidate, current, _BIAS_OVER_CURRENT)
        if each[1] == _BIAS_OVER_CURRENT
    ]
    ratio, most, where = max(losses, default=(1.0, _BIAS_OVER_CURRENT, "a typical tag"))
    message = (
        f"it needs {ratio:.2f} times the bias on {where} that the model in force needs,"
        f" and {most * fewer:.2f} is allowed"
    )
    return Check(name=Question.SENSITIVITY, passed=ratio <= most * fewer, message=message)


def not_blinded(candidate: Model, current: Model) -> Check:
    """A new state is known less well than the old ones, but it must not hide every fault."""
    now, before = candidate.summary.sensitivity, current.summary.sensitivity
    ratios = [now[tag] / bias for tag, bias in before.items() if tag in now and bias < inf]
    ratio = _typical(ratios or [1.0])
    message = (
        f"it needs {ratio:.2f} times the bias on a typical tag that the model in force needs,"
        f" and {_BIAS_WHEN_TAUGHT:g} is allowed"
    )
    advice = (
        "" if ratio <= _BIAS_WHEN_TAUGHT else "; mark only a period in which the plant had settled"
    )
    return Check(
        name=Question.SENSITIVITY, passed=ratio <= _BIAS_WHEN_TAUGHT, message=message + advice
    )


def _typical(ratios: Iterable[float]) -> float:
    return geometric_mean(min(each, 100.0) for each in ratios)


def accepts(candidate: Model, marked: Sequence[Rows]) -> Check:
    """Whether the alarm would clear in what was marked normal: its start may be a transient."""
    alarm = np.concatenate([score(candidate, rows).alarm[len(rows) // 2 :] for rows in marked])
    share = float(alarm.mean())
    message = f"it would be in alarm for {share:.0%} of the period marked normal"
    return Check(name=Question.MARKED_NORMAL, passed=share <= _STILL_ALARMING, message=message)
