"""Tells when an alarm that people already know of has become something else."""

import numpy as np

from offnorm.models.rows import Floats
from offnorm.models.scores import Scores

_GROWTH = 3.0
_PLAIN_DEVIATION = 6.0
_NEW_LEADER_GROWTH = 1.5
_LEAST_HOLD = 4


def deviations(values: Floats, scores: Scores) -> Floats:
    """(n, tags) standard deviations from the expected value; 0 for a tag that cannot be blamed."""
    told = scores.explanation
    assert told is not None
    with np.errstate(all="ignore"):
        away = np.abs(values - told.expected) / told.spread
        return np.where((told.contributions > 0) & np.isfinite(away), away, 0.0)


class Known:
    """The worst that people have been shown: the index, each tag's deviation, and the leaders."""

    def __init__(self, tags: int, on_delay: int) -> None:
        self._hold = max(on_delay, _LEAST_HOLD)
        self._index = 1.0
        self._deviation = np.zeros(tags)
        self._leaders: set[int] = set()
        self._rows = 0
        self._streak = 0

    def absorb(self, index: float, top_tag: int, deviation: Floats) -> None:
        if index > 1:
            self._index = max(self._index, index)
            np.maximum(self._deviation, deviation, out=self._deviation)
            self._leaders.add(top_tag)
            self._rows += 1
        self._streak = 0

    def worsens(self, index: float, top_tag: int, deviation: Floats) -> bool:
        """Whether this row completes a run that is markedly worse, or blames other tags."""
        if self._rows < self._hold:
            self.absorb(index, top_tag, deviation)
            return False
        worse = index > 1 and (
            index > _GROWTH * self._index
            or self._is_new_leader(top_tag, deviation)
            # A second fault need not outdo the first to matter.
            or bool(self.newcomers(deviation).size)
        )
        self._streak = self._streak + 1 if worse else 0
        return self._streak >= self._hold

    def _is_new_leader(self, tag: int, deviation: Floats) -> bool:
        # Tags that one fault has moved take turns in the lead, and that is no news.
        grown = deviation[tag] > _NEW_LEADER_GROWTH * self._deviation[tag]
        return tag not in self._leaders and bool(grown)

    def newcomers(self, deviation: Floats) -> np.ndarray:
        """The tags that are far out now and were not before, the farthest first."""
        far = np.flatnonzero(deviation > np.maximum(_GROWTH * self._deviation, _PLAIN_DEVIATION))
        return far[np.argsort(-deviation[far])]
