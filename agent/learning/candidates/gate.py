"""The questions that a candidate must answer before it may replace the model in force."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import geometric_mean

import numpy as np

from offnorm.agent.learning.candidates.archive import score
from offnorm.agent.learning.details import Check, Question
from offnorm.agent.pipeline.scorer import for_model, with_tags
from offnorm.models.mode import Mode
from offnorm.models.model import Model
from offnorm.models.review import injected_faults, share_caught
from offnorm.models.rows import Flags, Rows

_RATE_MARGIN = 3.0
"""Exceedances come in runs, so a few hundred samples show several times the true rate by chance."""
_RATE_SLACK = 0.01
_FAULT_SHARE = 0.8
_TEST_FAULT_LOSS = 0.1
_BIAS_OVER_ANCHOR, _BIAS_OVER_CURRENT, _BIAS_ON_ANY_TAG = 1.05, 1.2, 2.1
_BIAS_WHEN_TAUGHT = 10.0
_WIDENING = 1.5
AMPLE_ROWS = 12_000
_STILL_ALARMING = 0.1


@dataclass(frozen=True)
class Fault:
    """Stored samples of a confirmed fault. Those before `during` only warm the monitors."""

    name: str
    rows: Rows
    during: Flags


def _above_one(model: Model, pieces: Sequence[Rows]) -> float | None:
    index = np.concatenate([score(model, rows).index for rows in pieces])
    scored = index[np.isfinite(index)]
    return float((scored > 1).mean()) if len(scored) else None


def _usual_rate(model: Model) -> float:
    return _RATE_MARGIN * model.settings.false_rate + _RATE_SLACK


def limits_hold(candidate: Model, anchor: Model, held_out: Sequence[Rows]) -> Check:
    """Against the anchor and not the model in force, so that small losses cannot add up."""
    rate, before = _above_one(candidate, held_out), _above_one(anchor, held_out)
    if rate is None:
        return Check(
            name=Question.LIMITS, passed=False, message="it could score no held-out sample"
        )
    allowed = max(_usual_rate(candidate), before or 0.0)
    message = (
        f"{rate:.1%} of {sum(map(len, held_out)):,} recent held-out samples were above its limit,"
        f" and {allowed:.1%} are allowed"
    )
    return Check(name=Question.LIMITS, passed=rate <= allowed, message=message)


def catches_faults(candidate: Model, earlier: Sequence[Model], faults: Sequence[Fault]) -> Check:
    def caught(model: Model, fault: Fault) -> float:
        return float((score(model, fault.rows).index[fault.during] > 1).mean())

    for fault in faults:
        now, before = caught(candidate, fault), max(caught(model, fault) for model in earlier)
        if now < _FAULT_SHARE * before:
            message = (
                f"it catches {now:.0%} of the confirmed fault {fault.name!r},"
                f" where {before:.0%} was caught before"
            )
            return Check(name=Question.CONFIRMED_FAULTS, passed=False, message=message)
    message = f"it catches all {len(faults)} confirmed" if faults else "no fault has been confirmed"
    return Check(name=Question.CONFIRMED_FAULTS, passed=True, message=message)


def catches_test_faults(candidate: Model, anchor: Model, clean: Rows) -> Check:
    """Biases that the anchor catches, on the tags that both have."""
    shared = tuple(tag for tag in clean.tags if tag in candidate.tags)

    def faults(model: Model) -> Iterator[Rows]:
        return (
            for_model(rows, model) for rows in injected_faults(anchor, with_tags(clean, shared))
        )

    now, before = (share_caught(model, faults(model)) for model in (candidate, anchor))
    message = f"it catches {now:.0%} of the test faults, and the approved model {before:.0%}"
    return Check(
        name=Question.TEST_FAULTS, passed=now >= before - _TEST_FAULT_LOSS, message=message
    )


def keeps_sensitivity(
    candidate: Model, anchor: Model, current: Model, held_out: Sequence[Rows]
) -> Check:
    """The smallest bias that is caught must not grow, be it from fewer rows or from worse ones."""
    if set(current.tags) - set(candidate.tags):
        message = "with a tag removed, only the test faults can compare it fairly"
        return Check(name=Question.SENSITIVITY, passed=True, message=message)
    # Limits that do not hold have to be widened, and a new tag has only a short history.
    too_tight = (_above_one(anchor, held_out) or 0.0) > _usual_rate(anchor)
    allowance = _WIDENING if too_tight or set(candidate.tags) - set(current.tags) else 1.0
    pairs = _shared_modes(candidate, anchor)
    rows, due = sum(new.rows for new, _ in pairs), sum(old.rows for _, old in pairs)
    if rows < (due := min(due, AMPLE_ROWS)) and allowance == 1:
        message = f"it has {rows:,} samples to go on, and needs {due:,} to equal the approved model"
        return Check(name=Question.SENSITIVITY, passed=False, message=message)
    worst = 0.0, "no tag was watched before"
    for model, name, bound in (
        (anchor, "the approved model", _BIAS_OVER_ANCHOR),
        (current, "the model in force", _BIAS_OVER_CURRENT),
    ):
        for ratio, most, where in _losses(candidate, model, bound):
            message = (
                f"it needs {ratio:.3f} times the bias on {where} that {name} needs,"
                f" and {most * allowance:.3g} is allowed"
            )
            worst = max(worst, (ratio / (most * allowance), message))
    return Check(name=Question.SENSITIVITY, passed=worst[0] <= 1, message=worst[1])


def _shared_modes(candidate: Model, earlier: Model) -> list[tuple[Mode, Mode]]:
    return [(new, old) for new in candidate.modes for old in earlier.modes if new.id == old.id]


def _losses(candidate: Model, earlier: Model, bound: float) -> Iterator[tuple[float, float, str]]:
    """In each mode: how many times the bias the candidate needs, the most allowed, and where."""
    for new, old in _shared_modes(candidate, earlier):
        now = dict(zip(candidate.tags, new.sensitivity.tolist(), strict=True))
        before = zip(earlier.tags, old.sensitivity.tolist(), strict=True)
        if ratios := {tag: now[tag] / bias for tag, bias in before if tag in now and bias < inf}:
            mode = f" in mode {new.id}" if len(candidate.modes) > 1 else ""
            yield _typical(ratios.values()), bound, f"a typical tag{mode}"
            # A short history is often too sure of a tag that wanders.
            if earlier.summary.long_enough:
                tag = max(ratios, key=ratios.__getitem__)
                yield ratios[tag], _BIAS_ON_ANY_TAG, tag + mode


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
