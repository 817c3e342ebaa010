"""Which mode the plant is in, from the rows so far."""

from collections.abc import Sequence
from typing import NamedTuple

from offnorm.models.rows import Floats

# In units of twice the log-likelihood. A distant mode passes in one row; a near one takes several.
_CUSUM_TO_SWITCH = 60.0
_CUSUM_LEAK = 2.0
_FAR_BETTER = 20.0
"""A mode that fits so many times better is considered even beyond its reach."""


class Belief(NamedTuple):
    """Which mode the plant is taken to be in.

    mode:     a place in the model's modes, or -1.
    cusum:    for each candidate, a CUSUM of how much better it fits.
    sure:     a row has been within this mode's reach, so it is more than the nearest one.
    """

    mode: int = -1
    cusum: tuple[float, ...] = ()
    sure: bool = False


def identify(belief: Belief, candidates: Sequence[int], misfit: Floats) -> tuple[list[int], Belief]:
    """The mode of each row. `misfit` is (n, 3, candidates), from `Mode.misfit`.

    Another mode gathers evidence only from rows within its own reach. So a fault, which fits no
    mode, is judged by the mode that it began in. The exception is a mode that fits but for one
    tag, as when a standby pump starts and is faulty at once.
    """
    nothing, places = [0.0] * len(candidates), range(len(candidates))
    current = candidates.index(belief.mode) if belief.mode in candidates else -1
    cusum = list(belief.cusum) if len(belief.cusum) == len(nothing) else nothing
    sure, modes = belief.sure and current >= 0, []
    for away, but_one, costs in misfit.tolist():
        if current < 0 or costs[current] == float("inf") or (not sure and min(away) <= 1):
            current = min(places, key=lambda k: (away[k] > 1, but_one[k] > 1, costs[k]))
            cusum, sure = nothing, away[current] <= 1
        elif but_one[current] > 1 and min(but_one) <= max(
            but_one[current] / _FAR_BETTER, 1.0
        ) < min(away):
            current, cusum = but_one.index(min(but_one)), nothing
        else:
            cusum = [
                max(sum_ + costs[current] - mine - _CUSUM_LEAK, 0.0)
                if far <= max(1.0, away[current] / _FAR_BETTER)
                else 0.0
                for sum_, mine, far in zip(cusum, costs, away, strict=True)
            ]
            if (most := max(cusum)) > _CUSUM_TO_SWITCH:
                current, cusum = cusum.index(most), nothing
        modes.append(candidates[current])
    return modes, Belief(candidates[current], tuple(cusum), sure)
