"""Columns that are no tags: those that `score` and `export` write, and control columns."""

import re
from collections.abc import Collection, Sequence

from offnorm.agent.tables.names import fold
from offnorm.models.rows import CONTROL_COLUMNS, Control

SCORE_COLUMNS = ("mode", "index", "alarm", "top_tag")
LATER_SCORE_COLUMNS = ("announced", "changed")
"""These follow the statistics."""
MARK_COLUMN = "marked_as"
TAG_SUFFIX = " (tag)"

_USUAL_NAMES: dict[Control, str] = {
    "batch": r"batch[-.]?(id|no\.?|nr\.?|num|number|name|#)?",
    "step": r"(step|phase)(id|no|number|name)?",
    "mode": r"mode|grade|recipe",
    "running": r"running",
}


def likely_role(column: str) -> Control | None:
    """The control tag that a column's name suggests."""
    return next((r for r, name in _USUAL_NAMES.items() if re.fullmatch(name, fold(column))), None)


def tag_column(tag: str, controls: Collection[Control]) -> str:
    """A tag's own name, unless the time or a control column has that."""
    taken = {"time", "batch", MARK_COLUMN, *(CONTROL_COLUMNS[role] for role in controls)}
    return tag + TAG_SUFFIX if tag in taken else tag


def read_export_header(names: Sequence[str]) -> tuple[dict[Control, str] | None, list[int]]:
    """An exported file's control columns, and the places of its score columns. Else (None, [])."""
    size = len(SCORE_COLUMNS)
    starts = [at for at in range(len(names)) if tuple(names[at : at + size]) == SCORE_COLUMNS]
    if not starts or "batch" not in names[: starts[-1]]:
        return None, []
    start = starts[-1]
    between = names[names.index("batch") : start]
    scores = list(range(start, start + size))
    for at in range(start + size, len(names) - 1):
        if names[at + 1] == names[at] + "_limit":
            scores += [at, at + 1]
    scores += [at for at in range(start, len(names)) if names[at] in LATER_SCORE_COLUMNS]
    return {role: name for role, name in CONTROL_COLUMNS.items() if name in between}, scores
