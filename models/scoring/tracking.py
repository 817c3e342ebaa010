"""Follows the clock and the control tags, and cuts a block into runs of rows that are alike."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offnorm.models.rows import IDLE, UNKNOWN, Control, Rows
from offnorm.models.scores import Reason

LONG_GAP = 5
"""After more periods than this without a row, what came before says nothing of what follows."""


class Track(NamedTuple):
    """What is remembered from one run to the next."""

    time: int | None = None
    batch: str = IDLE
    step: str = ""
    position: int = -1
    """Of the latest row in `step`; -1 when the step's start was not seen."""
    label: str | None = None
    paused: bool = False
    unknown: int = 0
    """Periods since the control tags were last known."""


class Run(NamedTuple):
    """Rows `start` to `stop`, with the same controls and no gap.

    fresh:    the monitors start afresh.
    ends:     a batch has ended or the unit has stopped, and so does an alarm.
    position: of the first row, counting up from there; -1 if none.
    label:    the mode control, if the unit has one.
    changed:  that label differs from the one before, within a batch or continuous running.
    skipped:  the periods without a row just before it.
    """

    start: int
    stop: int
    reason: Reason
    fresh: bool
    ends: bool
    step: str
    position: int
    label: str | None
    changed: bool
    skipped: int


def follow(
    rows: Rows, track: Track, *, period: int | None, batch: bool, steps: tuple[str, ...]
) -> tuple[list[Run], Track]:
    """The runs of a block that is not empty, and the track after it."""
    times = rows.times if period else None
    count = len(rows.values)
    edges = [0, count]
    if count > 1:
        cuts = [labels[1:] != labels[:-1] for labels in rows.controls.values()]
        if times is not None and period:
            # Read as unsigned, a step backwards is a very long one.
            passed = (times[1:] - times[:-1]).view(np.uint64)
            cuts.append(passed >= period * (1 if batch else LONG_GAP) + (period + 1) // 2)
        edges[1:1] = sorted({row + 1 for cut in cuts for row in cut.nonzero()[0].tolist()})
    runs = []
    for start, stop in pairwise(edges):
        elapsed, jumped, time = 1, False, None
        if times is not None and period:
            time = times.item(stop - 1)
            if track.time is not None:
                passed_us = times.item(start) - track.time
                elapsed = max(1, (passed_us + period // 2) // period)
                jumped = passed_us < 0 or elapsed > LONG_GAP
        now = {role: labels[start] for role, labels in rows.controls.items()}
        run, track = _advance(track, now, start, stop, time, elapsed, jumped, batch, steps)
        runs.append(run)
    return runs, track


def _advance(
    track: Track,
    now: dict[Control, str],
    start: int,
    stop: int,
    time: int | None,
    elapsed: int,
    jumped: bool,
    is_batch: bool,
    steps: tuple[str, ...],
) -> tuple[Run, Track]:
    _, batch, step, position, label, paused, unknown = track
    skipped = elapsed - 1
    span = skipped + stop - start
    reason, ends, changed = Reason.SCORED, False, False
    if now.get("running") == "0":
        reason, ends = Reason.NOT_RUNNING, True
        # A batch that begins and stands still before it runs has still been seen to begin.
        if is_batch and now["batch"] not in (batch, UNKNOWN):
            batch = IDLE
    elif is_batch and now["batch"] == IDLE:
        reason, ends, batch = Reason.IDLE, True, IDLE
    elif UNKNOWN in now.values():
        if position >= 0 and not paused:
            position += span
        run = Run(start, stop, Reason.CONTROL_UNKNOWN, True, False, step, -1, label, False, skipped)
        return run, Track(time, batch, step, position, label, paused, unknown + span)
    else:
        start_seen = unknown + elapsed <= LONG_GAP
        if is_batch and now["batch"] != batch:
            batch, step, label, ends = now["batch"], UNKNOWN, None, True
            start_seen = not unknown
        changed = label is not None and label != now.get("mode")
        label = now.get("mode")
        if steps and "step" in now and now["step"] not in steps:
            reason = Reason.UNWATCHED_STEP
    if reason:
        run = Run(start, stop, reason, True, ends, step, -1, label, changed, skipped)
        return run, Track(time, batch, step, position, label, True, 0)

    first = -1
    if is_batch:
        if now.get("step", "") != step:
            step, first = now.get("step", ""), 0 if start_seen else -1
        elif position >= 0:
            # A step that was held goes on from where it stood.
            first = position + (1 if paused else elapsed)
        if first < 0:
            reason = Reason.POSITION_UNKNOWN
        position = first + stop - start - 1 if first >= 0 else -1
    fresh = jumped or ends or changed or paused or unknown > 0 or (is_batch and skipped > 0)
    run = Run(start, stop, reason, fresh, ends, step, first, label, changed, skipped)
    return run, Track(time, batch, step, position, label, False, 0)
