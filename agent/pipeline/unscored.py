"""Reports a unit that has its samples and its model, and still cannot be scored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.tag_health import Debounced, patience
from offnorm.models.rows import Labels
from offnorm.models.scores import Reason

# Idle time and a planned change of mode are not here: nothing is missed in them.
_WHY = {
    Reason.CONTROL_UNKNOWN: "a batch, step, mode or running tag has no value that can be used; "
    "see `offnorm check --connect`",
    Reason.POSITION_UNKNOWN: "the start of this batch was not seen; the next one will be watched",
    Reason.LEARNING: "the model has not met this product or step",
    Reason.TOO_FEW_TAGS: "too few tags have a good value",
}
_IS_BLIND = np.isin(np.arange(256), list(_WHY))
_IN_A_WATCHED_STEP = (Reason.SCORED, Reason.TOO_FEW_TAGS, Reason.LEARNING, Reason.POSITION_UNKNOWN)
_NO_WATCHED_STEP = "a whole batch has passed in no watched step; compare `steps` with the step tag"
# The end of one, all of the next, and the start of a third.
_BATCHES_AROUND_A_WHOLE_ONE = 3


class Unscored:
    def __init__(self, period: int) -> None:
        self._blind = Debounced(1, patience(period))
        self._reason = Reason.SCORED
        self._unwatched_batches: set[str] = set()

    def follow(self, reasons: NDArray[np.integer[Any]], batches: Labels | None) -> None:
        if batches is not None:
            self._follow_batches(reasons, batches)
        blind = _IS_BLIND.take(reasons)
        self._blind.follow(blind[:, None])
        if np.count_nonzero(blind):
            self._reason = Reason(reasons[blind][-1])

    def _follow_batches(self, reasons: NDArray[np.integer[Any]], batches: Labels) -> None:
        for reason, batch in zip(reasons.tolist(), batches.tolist(), strict=True):
            if reason in _IN_A_WATCHED_STEP:
                self._unwatched_batches.clear()
            elif reason == Reason.UNWATCHED_STEP and not self.steps_never_come:
                self._unwatched_batches.add(batch)

    @property
    def steps_never_come(self) -> bool:
        return len(self._unwatched_batches) >= _BATCHES_AROUND_A_WHOLE_ONE

    def problems(self, tags_reported: bool) -> list[Problem]:
        """One cause is one problem, so missing tags are not reported a second time."""
        if self._blind.standing[0]:
            reported = tags_reported and self._reason is Reason.TOO_FEW_TAGS
            why = None if reported else _WHY[self._reason]
        else:
            why = _NO_WATCHED_STEP if self.steps_never_come else None
        return [] if why is None else [Problem("not_scored", f"not being watched: {why}")]
