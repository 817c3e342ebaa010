"""Which mode the plant is in, from the rows so far, and how long a planned change lasts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offnorm.models.rows import Floats

# In units of twice the log-likelihood. A distant mode passes in one row; a near one takes several.
_EVIDENCE_TO_SWITCH = 60.0
_EVIDENCE_LEAK = 2.0
_SETTLED_ROWS = 50


class Belief(NamedTuple):
    """mode:  a place in the model's modes, or -1.
    evidence: for each candidate, a cumulative sum of how much better it fits.
    sure:     a row has been within this mode's reach, so it is more than the nearest one.
    """

    mode: int = -1
    evidence: tuple[float, ...] = ()
    sure: bool = False


def identify(
    belief: Belief, candidates: Sequence[int], outside: Floats, cost: Floats
) -> tuple[list[int], Belief]:
    """The mode of each row, given (n, candidates) misfits.

    Another mode gathers evidence only from rows within its own reach. So a fault, which fits no
    mode, is judged by the mode that it began in.
    """
    nothing = [0.0] * len(candidates)
    current = candidates.index(belief.mode) if belief.mode in candidates else -1
    evidence = list(belief.evidence) if len(belief.evidence) == len(nothing) else nothing
    sure, modes = belief.sure and current >= 0, []
    for away, costs in zip(outside.tolist(), cost.tolist(), strict=True):
        if current < 0 or costs[current] == np.inf or (not sure and min(away) <= 1):
            current = min(range(len(costs)), key=lambda k: (away[k] > 1, costs[k]))
            evidence, sure = nothing, away[current] <= 1
        else:
            evidence = [
                max(sum_ + costs[current] - mine - _EVIDENCE_LEAK, 0.0) if far <= 1 else 0.0
                for sum_, mine, far in zip(evidence, costs, away, strict=True)
            ]
            if (most := max(evidence)) > _EVIDENCE_TO_SWITCH:
                current, evidence = evidence.index(most), nothing
        modes.append(candidates[current])
    return modes, Belief(candidates[current], tuple(evidence), sure)


class Change(NamedTuple):
    """A planned change: the rows `left` to it, the mode it is `leaving`, and its `quiet` rows."""

    left: int = 0
    leaving: int = -1
    quiet: int = 0


def excuse(change: Change, index: Floats, mode: int) -> tuple[int, Change]:
    """How many of these rows the change covers. It ends early once the new mode has settled."""
    left, leaving, quiet = change
    covered = 0
    for level in index[:left].tolist():
        covered += 1
        quiet = quiet + 1 if level <= 1 and mode != leaving else 0
        if quiet >= _SETTLED_ROWS:
            return covered, Change()
    return covered, Change(left - covered, leaving, quiet)
