"""Tells when an alarm that people already know of has become something else."""

from typing import NamedTuple

import numpy as np

from offnorm.models.rows import Floats

_GROWTH = 3.0
_PLAIN_DEVIATION = 6.0
_NEW_LEADER_GROWTH = 1.5


class Known(NamedTuple):
    """The worst that people have been shown: the index, each tag's deviation, and the leaders."""

    peak: float
    deviation: Floats
    leaders: tuple[int, ...]

    def absorbing(self, index: float, top_tag: int, deviation: Floats) -> "Known":
        worst = np.fmax(self.deviation, deviation)
        return Known(max(self.peak, index), worst, tuple({*self.leaders, top_tag}))

    def news(self, index: float, top_tag: int, deviation: Floats) -> int | None:
        """The tag to blame, if this row is markedly worse or has another cause."""
        # A second fault need not outdo the first to matter.
        far = deviation > np.maximum(_GROWTH * self.deviation, _PLAIN_DEVIATION)
        if far.any():
            return top_tag if far[top_tag] else int(np.where(far, deviation, 0).argmax())
        # Tags that one fault has moved take turns in the lead, and that is no news.
        grown = deviation[top_tag] > _NEW_LEADER_GROWTH * self.deviation[top_tag]
        if index > _GROWTH * self.peak or (top_tag not in self.leaders and grown):
            return top_tag
        return None
