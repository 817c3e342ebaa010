"""From the index to the alarm condition: on-delay, off-delay, deadband and the onset."""

from math import isnan
from typing import NamedTuple

from offnorm.models.rows import Floats
from offnorm.models.scores import Scores
from offnorm.models.settings import Settings

# The onset is Page's estimate: the last row at which a cumulative sum of the index stood at zero.
_USUAL_INDEX = 0.7
_MOST_EVIDENCE = 2.0
_MOST_BLAMED = 3


class Condition(NamedTuple):
    """open:    the alarm stands.
    streak:   rows in a row that speak for changing that.
    blamed:   the first and the latest tags to have led it, as places in the model's tags.
    evidence: the cumulative sum, and `age` the rows since it left zero.
    """

    open: bool = False
    streak: int = 0
    blamed: tuple[int, ...] = ()
    evidence: float = 0.0
    age: int = 0


def judge(
    condition: Condition, scores: Scores, values: Floats, start: int, stop: int, settings: Settings
) -> Condition:
    """Writes the alarm and its onset for some rows, and gives the condition after the last."""
    is_open, streak, blamed, evidence, age = condition
    for row, level in enumerate(scores.index[start:stop].tolist(), start):
        if not isnan(level):
            evidence = min(max(evidence + level - _USUAL_INDEX, 0.0), _MOST_EVIDENCE)
        age = age + 1 if evidence or is_open else 0
        if level > 1:
            if (tag := scores.top_tag.item(row)) >= 0 and tag not in blamed:
                blamed = (*blamed[:1], *blamed[1:][2 - _MOST_BLAMED :], tag)
            streak = 0 if is_open else streak + 1
            if streak >= settings.on_delay:
                is_open, streak, scores.announced[row] = True, 0, True
        elif not is_open:
            # An unscored row neither adds to the on-delay nor undoes it.
            if not isnan(level):
                streak, blamed = 0, ()
        elif level <= 1 - settings.deadband and not any(isnan(values[row, j]) for j in blamed):
            streak += 1
            if streak >= settings.off_delay:
                is_open, streak, blamed, evidence, age = False, 0, (), 0.0, 0
        else:
            streak = 0
        if is_open:
            scores.alarm[row], scores.onset[row] = True, age - 1
    return Condition(is_open, streak, blamed, evidence, age)
