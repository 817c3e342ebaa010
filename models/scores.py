"""What a model says about a block of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from offnorm.models.rows import Flags, Floats, Ints


class Reason(IntEnum):
    """Why a row has an index, or has none. The numbers are stored, so they never change."""

    SCORED = 0
    IDLE = 1
    NOT_RUNNING = 2
    UNWATCHED_STEP = 3
    POSITION_UNKNOWN = 4
    CONTROL_UNKNOWN = 5
    TOO_FEW_TAGS = 6
    LEARNING = 7
    """A labelled product or step that the model has not met."""
    CHANGING_MODE = 8


@dataclass(slots=True)
class Explanation:
    """Which tags are to blame. Arrays are (n, tags), and NaN where a row was not scored.

    contributions: larger is more to blame; 0 for context tags and missing ones.
    by_monitor:    the same for each monitor alone.
    expected:      each tag's normal value, in its own units, given mode, position and context.
    spread:        the standard deviation of normal values about `expected`.
    """

    contributions: Floats
    by_monitor: Mapping[str, Floats]
    expected: Floats
    spread: Floats

    @classmethod
    def blank(cls, rows: int, tags: int, monitors: tuple[str, ...]) -> Self:
        overall, expected, spread, *each = np.full((3 + len(monitors), rows, tags), np.nan)
        return cls(overall, dict(zip(monitors, each, strict=True)), expected, spread)


@dataclass(slots=True)
class Scores:
    """One entry for each row.

    index:      the largest statistic over its limit; NaN where not scored.
    reason:     a Reason.
    alarm:      the condition after the delays and the deadband.
    announced:  the row raised the alarm, or announced it again.
    changed:    the unit runs differently from what a person last approved.
    mode:       the mode's id, or -1.
    top_tag:    the place in `Model.tags` of the tag most to blame; -1 unless a monitor is above 1.
    statistics: (n, k), named by `Model.statistics`, and `limits` likewise.
    position:   samples since the step began, or the batch if it has no steps; -1 if none.
    onset:      while in alarm, how many rows ago the deviation is thought to have begun; else 0.
    """

    index: Floats
    reason: Ints
    alarm: Flags
    announced: Flags
    changed: Flags
    mode: Ints
    top_tag: Ints
    statistics: Floats
    limits: Floats
    position: Ints
    onset: Ints
    explanation: Explanation | None = None

    def __len__(self) -> int:
        return len(self.index)

    @classmethod
    def blank(cls, rows: int, k: int) -> Self:
        """For rows that are yet to be scored. Few allocations, since a live block is tiny."""
        floats, ints = np.empty((rows, 2 * k + 1)), _BLANK.repeat(rows, axis=1)
        floats.fill(np.nan)
        alarm, announced, changed = np.zeros((3, rows), np.bool_)
        index, statistics, limits = floats[:, 0], floats[:, 1 : k + 1], floats[:, k + 1 :]
        reason, mode, top_tag, position, onset = ints
        return cls(
            index,
            reason,
            alarm,
            announced,
            changed,
            mode,
            top_tag,
            statistics,
            limits,
            position,
            onset,
        )

    def hold(self, row: int, tag: int, ratio: float) -> None:
        """Counts in a tag that is still so far from where it was before the alarm."""
        if ratio > 1 and self.explanation is not None:
            self.explanation.contributions[row, tag] += ratio
        if ratio > 1 >= self.index[row] or (ratio > 1 and self.top_tag[row] < 0):
            self.top_tag[row] = tag
        self.index[row] = max(self.index[row], ratio)

    def erase(self, at: slice, reason: Reason) -> None:
        """Marks rows as not scored after all."""
        self.index[at] = self.statistics[at] = self.limits[at] = np.nan
        self.reason[at], self.mode[at], self.top_tag[at] = reason, -1, -1
        if (told := self.explanation) is not None:
            for part in (told.contributions, told.expected, told.spread, *told.by_monitor.values()):
                part[at] = np.nan


_BLANK = np.array([[Reason.SCORED], [-1], [-1], [-1], [0]], dtype=np.int64)
