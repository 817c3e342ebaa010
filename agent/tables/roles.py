"""Which of a training file's columns are control tags, which are tags, and which are neither."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from offnorm.agent.config.unit import MOST_TAGS
from offnorm.agent.errors import InputError
from offnorm.agent.tables.columns import MARK_COLUMN, TAG_SUFFIX, likely_role
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.names import fold, listed
from offnorm.agent.tables.table import Table
from offnorm.agent.tables.times.stamps import names_time
from offnorm.models.rows import CONTROL_COLUMNS, IDLE, UNKNOWN, Control, Floats, Rows


def choose_controls(table: Table, reading: Reading, ignore: Sequence[str]) -> dict[Control, str]:
    ignored = {fold(name) for name in ignore}
    controls = {role: name for role, name in (table.exported or {}).items() if name not in ignored}
    if "batch" in controls and not _has_batches(table, controls["batch"]):
        del controls["batch"]
    controls |= reading.controls
    used = ignored | {fold(name) for name in controls.values()}
    likely = {likely_role(name): name for name in table.names.all[::-1] if fold(name) not in used}
    for role in CONTROL_COLUMNS:
        alike = likely.get(role)
        if role in controls:
            continue
        if reading.unit:
            if role in reading.unit.controls and alike:
                controls[role] = alike
            elif role in reading.unit.controls and role in ("batch", "step"):
                raise InputError(f"the unit has a {role}_tag; name its column with --{role}-column")
        elif alike and role == "batch" and _has_batches(table, alike):
            raise InputError(
                f"column {alike!r} looks like batch ids; pass --batch-column {alike!r} for a "
                f"batch unit, or --ignore {alike!r} for a continuous one"
            )
        elif alike and role != "batch":
            table.note(f"if column {alike!r} is no measurement, see --{role}-column")
    if reading.unit and "batch" in controls and not reading.unit.batch_tag:
        raise InputError("it is read in batches, but the unit has no batch_tag")
    return controls


def _has_batches(table: Table, column: str) -> bool:
    return any(set(block.labels[column]) - {IDLE, UNKNOWN} for block in table.blocks((), [column]))


def choose_tags(table: Table, controls: Mapping[Control, str], ignore: Sequence[str]) -> list[str]:
    ignored = table.names.need([n for n in ignore if table.names.find(n) or not names_time(n)])
    passed = {*ignored, *table.names.need(list(controls.values()))}
    if table.exported is not None:
        passed |= {*table.exported.values(), MARK_COLUMN}
    tags = [name for name in table.names.all if name not in passed]
    if not tags:
        raise InputError("no column is left to learn from")
    if len(tags) > MOST_TAGS:
        raise InputError(f"{len(tags):,} tags are over the limit of {MOST_TAGS:,}; split the unit")
    return tags if table.exported is None else [tag.removesuffix(TAG_SUFFIX) for tag in tags]


def measured_tags(
    tags: Sequence[str], blocks: Iterable[Rows], reading: Reading, path: Path
) -> tuple[str, ...]:
    """Those of the columns that hold measurements."""
    names = np.array(tags, dtype=object)
    empty, counting = np.ones((2, len(tags)), dtype=bool)
    judged = False
    for rows in blocks:
        empty &= np.isnan(rows.values).all(axis=0)
        if len(rows) > 1:
            counting &= list(map(_counts_rows, tags, rows.values.T))
            judged = True
    counting &= judged
    if (empty | counting).all():
        raise InputError(f"{path}: no column holds measurements; it has {listed(tags)}")
    for which, why in ((empty, "no numbers"), (counting, "row numbers or times")):
        if which.any():
            reading.note(f"passed over columns with {why}: {listed(list(names[which]))}")
    return tuple(names[~(empty | counting)])


def _counts_rows(name: str, column: Floats) -> bool:
    steps = np.diff(column)
    calendar = re.fullmatch(r"year|month|day|hour|minute|second|millisecond|millitm", fold(name))
    if calendar and not (column % 1 > 0).any():
        return True
    if calendar or names_time(name):  # it may start again with each batch
        return bool((steps > 0).mean() > 0.8)
    return bool(abs(np.sign(steps).sum()) == len(steps) and np.median(abs(steps)) == 1)
