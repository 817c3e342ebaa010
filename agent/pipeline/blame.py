"""The tags behind one row's index."""

from collections.abc import Mapping, Sequence
from math import isfinite

import numpy as np

from offnorm.agent.pipeline.records import Blame
from offnorm.models.rows import Floats
from offnorm.models.scores import Scores

_MOST = 3
_LEAST_SHARE = 0.1


def number(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if isfinite(value) else None


def contributions(
    tags: Sequence[str], units: Mapping[str, str], values: Floats, scores: Scores, row: int
) -> list[Blame]:
    """Every tag's part in one row, the largest first. `values` is (n, tags)."""
    told = scores.explanation
    assert told is not None
    parts = np.nan_to_num(told.contributions[row], posinf=1e300)
    shares = parts / (parts.sum() or 1.0)
    return [
        Blame(
            tags[j],
            round(float(shares[j]), 3),
            number(values[row, j]),
            number(told.expected[row, j]),
            number(told.spread[row, j]),
            units.get(tags[j], ""),
        )
        for j in np.argsort(-shares, kind="stable").tolist()
    ]


def blame(
    tags: Sequence[str],
    units: Mapping[str, str],
    values: Floats,
    scores: Scores,
    row: int,
) -> tuple[Blame, ...]:
    """The top tag, and whichever others have a real share."""
    ranked = {each.tag: each for each in contributions(tags, units, values, scores, row)}
    named = [tags[scores.top_tag[row]]] if scores.top_tag[row] >= 0 else []
    large = [tag for tag, each in ranked.items() if each.share >= _LEAST_SHARE]
    return tuple(ranked[tag] for tag in dict.fromkeys([*named, *large]))[:_MOST]
