"""Tag health: bad quality, out of range, frozen, or moving when it never did.

None of this changes a score. A missing value is already NaN; the rest only shows as degraded.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress

import numpy as np

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Block
from offnorm.agent.pipeline.samples import Quality
from offnorm.agent.times import SECOND
from offnorm.models.rows import IDLE, Control, Flags, Ints
from offnorm.models.scores import Reason

_RECOVERY_ROWS = 5
_MOST_NAMED = 6
_AT_REST: tuple[tuple[Control, str], ...] = (("batch", IDLE), ("running", "0"))
# By quality. Looking up costs far less than comparing an array with an enumeration.
_IS_BAD = ~np.isin(np.arange(256), (Quality.GOOD, Quality.OUT_OF_RANGE))
_IS_OUT_OF_RANGE = np.arange(256) == Quality.OUT_OF_RANGE


def run_lengths(flags: Flags, carried: Ints) -> Ints:
    """(n, tags): for how many rows each flag has been set, counting on from `carried`."""
    row = np.arange(1, len(flags) + 1)[:, None]
    lengths: Ints = row - np.maximum.accumulate(np.where(flags, -carried, row), axis=0)
    return lengths


def flagged(tags: Sequence[str], flags: Flags) -> tuple[str, ...]:
    return tuple(compress(tags, flags.tolist()))


def name_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


class Debounced:
    """Which tags have a condition, deaf to one that comes or goes for a moment only."""

    def __init__(self, tags: int, delay: int) -> None:
        self.standing = np.zeros(tags, np.bool_)
        self._delay = delay
        self._on = np.zeros(tags, np.int64)
        self._off = np.zeros(tags, np.int64)
        self._quiet = True

    def follow(self, flags: Flags, resting: Flags | None = None) -> None:
        """In rows that are `resting`, the condition can end but not begin."""
        if self._quiet and not np.count_nonzero(flags):
            return
        if resting is not None:
            flags = flags & (self.standing | ~resting[:, None])
        on, off = run_lengths(flags, self._on), run_lengths(~flags, self._off)
        self._on, self._off = on[-1], off[-1]
        # What came and went within one block stands until the next, so that it is reported.
        self.standing = (on >= self._delay).any(axis=0) | self.standing & (off[-1] < _RECOVERY_ROWS)
        self._quiet = not (self.standing.any() or self._on.any())


def patience(period: int) -> int:
    """The samples that a gap may last unreported: three, or ten seconds if that is sooner."""
    return min(max(10 * SECOND // period, 1), 3)


def _resting(block: Block) -> Flags | None:
    """Between batches and in a stop, probes are pulled and drives are off."""
    controls = block.rows.controls
    at_rest = [controls[role] == label for role, label in _AT_REST if role in controls]
    if block.judgement is not None and np.count_nonzero(block.judgement.reason):
        at_rest.append(block.judgement.reason == Reason.NOT_RUNNING.value)
    return np.logical_or.reduce(at_rest) if at_rest else None


class Qualities:
    """The tags that have no usable value."""

    def __init__(self, tags: tuple[str, ...], period: int) -> None:
        delay = patience(period)
        self._tags = tags
        self._bad = Debounced(len(tags), delay)
        self._out_of_range = Debounced(len(tags), delay)
        self._latest = np.zeros(len(tags), np.uint8)

    def follow(self, block: Block, excused: Collection[str]) -> None:
        """`excused` are the tags that a person, and not the server, took out of service."""
        self._latest = block.quality[-1]
        bad, resting = _IS_BAD.take(block.quality), _resting(block)
        self._bad.follow(bad & ~np.isin(self._tags, list(excused)) if excused else bad, resting)
        self._out_of_range.follow(_IS_OUT_OF_RANGE.take(block.quality), resting)

    def problems(self, statuses: Callable[[], Mapping[str, str]]) -> list[Problem]:
        """`statuses` gives the server's own word for each bad tag."""
        found = []
        if bad := flagged(self._tags, self._bad.standing):
            coded = flagged(self._tags, self._latest == Quality.MISSING_CODE)
            words = {**dict.fromkeys(coded, "a missing-value code"), **statuses()}
            named = [f"{tag} ({words[tag]})" if tag in words else tag for tag in bad]
            found.append(Problem("tags_bad", f"no good value for {name_some(named)}", bad))
        if wild := flagged(self._tags, self._out_of_range.standing):
            message = f"outside its valid range, so left out: {name_some(wild)}"
            found.append(Problem("tags_out_of_range", message, wild))
        return found
