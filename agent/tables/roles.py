"""Which of a training file's columns are control tags, which are tags, and which are neither."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from offnorm.agent.config.unit import MOST_TAGS
from offnorm.agent.errors import InputError
from offnorm.agent.tables.columns import TAG_SUFFIX, likely_role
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
    passed |= set((table.exported or {}).values())
    tags = [name for name in table.names.all if name not in passed]
    if not tags:
        raise InputError("no column is left to learn from")
    if len(tags) > MOST_TAGS:
        raise InputError(f"{len(tags):,} tags are over the limit of {MOST_TAGS:,}; split the unit")
    return tags if table.exported is None else [tag.removesuffix(TAG_SUFFIX) for tag in tags]


def drop_non_tags(parts: list[Rows], reading: Reading, paths: Sequence[Path]) -> list[Rows]:
    tags = np.array(parts[0].tags, dtype=object)
    empty = np.all([np.isnan(part.values).all(axis=0) for part in parts], axis=0)
    counting = np.all([list(map(_counts_rows, tags, p.values.T)) for p in parts], axis=0)
    if (empty | counting).all():
        raise InputError(f"{paths[0]}: no column holds measurements; it has {listed(list(tags))}")
    for which, why in ((empty, "no numbers"), (counting, "row numbers or times")):
        if which.any():
            reading.note(f"passed over columns with {why}: {listed(list(tags[which]))}")
    keep = ~(empty | counting)
    if keep.all():
        return parts
    return [
        replace(part, tags=tuple(tags[keep]), values=part.values.compress(keep, axis=1))
        for part in parts
    ]


def _counts_rows(name: str, column: Floats) -> bool:
    steps = np.diff(column)
    if not len(steps):
        return False
    calendar = re.fullmatch(r"year|month|day|hour|minute|second|millisecond|millitm", fold(name))
    if calendar and not (column % 1 > 0).any():
        return True
    if calendar or names_time(name):  # it may start again with each batch
        return bool((steps > 0).mean() > 0.8)
    return bool(abs(np.sign(steps).sum()) == len(steps) and np.median(abs(steps)) == 1)
