"""A whole file with no model to say what its columns are, as a replay needs it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from offnorm.agent.tables.columns import likely_role
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.limits import check_held
from offnorm.agent.tables.reader import open_table
from offnorm.agent.tables.table import OTHER_WORDS, Block, Table, in_file
from offnorm.agent.tables.times import grid
from offnorm.models.rows import Floats, Ints, Labels


@dataclass(frozen=True)
class Columns:
    """columns: numbers, where NaN is missing, or text.
    batch:   the column of batch ids.
    even:    the rows are samples, and not readings that came when they came.
    """

    times: Ints | None
    columns: dict[str, Floats | Labels]
    batch: str | None
    even: bool


def read_columns(
    path: Path, dialect: Dialect, note: Callable[[str], None], batch: str | None = None
) -> Columns:
    """Every named column but the time and an exported file's scores, at the file's own times."""
    table = open_table(path, dialect, note, {"batch": batch} if batch else {}, None)
    with in_file(path):
        names, times = table.names.need(table.names.all), table.times
        likely = next((name for name in names if likely_role(name) == "batch"), None)
        batch = table.names.need([batch])[0] if batch else likely
        even = times is None or (grid.is_even(times) and not table.staggered)

        def blocks(numbers: Sequence[str], labels: Sequence[str]) -> Iterator[Block]:
            if even or times is None or (np.diff(times) < 0).any():
                return table.blocks(numbers, labels)
            return table.on_grid(numbers, labels, times)

        parts, held = [], 0
        for block in blocks(names, ()):
            check_held(held := held + block.values.size, "a file that is read whole; split it")
            parts.append(block.values)
        columns = dict[str, Floats | Labels](zip(names, np.concatenate(parts).T, strict=True))
        controls = {batch, *(table.exported or {}).values()}
        doubtful = [n for n in names if n in controls or _may_be_text(table, n, columns[n])]
        texts = list(blocks((), doubtful)) if doubtful else []
        for name in doubtful:
            labels = np.concatenate([block.labels[name] for block in texts])
            if name in controls or _is_text(table, name, labels):
                columns[name] = labels
        table.note_words([name for name in names if columns[name].dtype != object])
        return Columns(times, columns, batch, even)


def _may_be_text(table: Table, name: str, numbers: Floats | Labels) -> bool:
    known = numbers[~np.isnan(numbers)]
    few = name in table.words and len(np.unique(known)) <= len(table.words[name])
    return few or bool((known == np.round(known)).all())


def _is_text(table: Table, name: str, labels: Labels) -> bool:
    """Status words are few and come seldom; 007 is a name and not a number."""
    if words := table.words.get(name):
        worded = np.isin(labels, list(words)).sum() + words[OTHER_WORDS]
        if 2 * worded > len(labels) or all(re.search(r"\d", w) for w in words if w != OTHER_WORDS):
            return bool(worded)
    return any(re.match(r"0\d", label) for label in set(labels))
