"""One of a user's files as samples in the order they happened, whatever its form and layout."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.samples import running_label
from offnorm.agent.tables.dialect import Decimal, Dialect
from offnorm.agent.tables.escaping import from_cell
from offnorm.agent.tables.formats.cells import Cells
from offnorm.agent.tables.limits import BLOCK_VALUES
from offnorm.agent.tables.names import Names, listed
from offnorm.agent.tables.numbers import MisfitError, Notation, read_numbers, read_states
from offnorm.agent.tables.strings import as_text, matches
from offnorm.agent.tables.times import grid
from offnorm.agent.tables.times.column import Note, TimeColumn, read_times
from offnorm.models.rows import UNKNOWN, Control, Flags, Floats, Ints, Labels, Rows

OTHER_WORDS = "..."

Readings = tuple[Ints, NDArray[Any]]
"""One column's times, and its numbers or labels."""


@dataclass(frozen=True)
class Block:
    """values: (n, columns). copies: (n,) how many rows of the file each sample stands for."""

    times: Ints | None
    values: Floats
    labels: Mapping[str, Labels]
    copies: Ints | None = None

    def rows(self, tags: Sequence[str], controls: Mapping[Control, str]) -> Rows:
        labels = {role: self.labels[column] for role, column in controls.items()}
        if "running" in labels:
            states, which = np.unique(labels["running"], return_inverse=True)
            labels["running"] = np.array([running_label(s) for s in states], dtype=object)[which]
        return Rows(tuple(tags), self.values, self.times, labels)


@dataclass(frozen=True)
class Preview:
    """What the first rows of a file tell."""

    path: Path
    dialect: Dialect
    cells: Cells
    sample: list[pa.Array]
    clock: TimeColumn
    decimal: Decimal
    note: Note

    def read_times(self) -> tuple[Ints, Flags]:
        return read_times(self.cells, self.clock, self.dialect, self.decimal, self.note)


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    """Names the file in whatever is wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]!r}") from None


class Table(ABC):
    """names:     every column but the time.
    exported:  the control columns, if offnorm wrote it.
    staggered: no tag has a reading in most rows, so a row is no sample.
    """

    names: Names
    exported: Mapping[Control, str] | None = None
    staggered = False

    def __init__(self, preview: Preview) -> None:
        self.path, self.note, self._preview = preview.path, preview.note, preview
        self.words: dict[str, Counter[str]] = {}
        """For each column that was read as numbers, the words that stood in place of one."""

    @property
    @abstractmethod
    def times(self) -> Ints | None:
        """Of every sample, in UTC."""

    @abstractmethod
    def blocks(self, numbers: Sequence[str], labels: Sequence[str]) -> Iterator[Block]:
        """The samples at the file's own times."""

    @abstractmethod
    def _readings(
        self, numbers: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[int, list[Readings]]]:
        """Stretches of time, each with its last time and every column's readings in it."""

    def on_grid(
        self, numbers: Sequence[str], labels: Sequence[str], slots: Ints
    ) -> Iterator[Block]:
        """Each column's last value at or before each slot. A status word holds too, as missing."""
        tags = [grid.Held(np.array([np.nan])) for _ in numbers]
        controls = [grid.Held(np.array([UNKNOWN], dtype=object)) for _ in labels]
        size = BLOCK_VALUES // max(1, len(numbers)) + 1

        def sample(times: Ints) -> Iterator[Block]:
            for start in range(0, len(times), size):
                now = times[start : start + size]
                values = np.empty((len(now), len(tags)))
                for at, tag in enumerate(tags):
                    values[:, at] = tag.at(now)
                texts = {name: held.at(now) for name, held in zip(labels, controls, strict=True)}
                yield Block(now, values, texts)

        for end, readings in self._readings(numbers, labels):
            for held, (times, values) in zip(tags + controls, readings, strict=True):
                held.advance(times, values)
            closed = int(np.searchsorted(slots, end))  # the next stretch may begin at `end` too
            yield from sample(slots[:closed])
            slots = slots[closed:]
        yield from sample(slots)

    def _numbers(self, name: str, cells: pa.Array, rows: Ints, notation: Notation) -> Floats:
        try:
            values = read_numbers(cells, self._preview.decimal, notation.unit)
        except MisfitError as error:
            place = self._preview.cells.place(int(rows[error.row]))
            raise InputError(f"{place}, column {name!r}: {error}") from None
        if notation.states:
            values = np.where(np.isnan(values), read_states(cells), values)
        if (missing := np.isnan(values)).any():
            self._count_words(name, cells.filter(missing))
        return values

    def _drop_bad(self, name: str, values: Floats, quality: pa.Array, good: Flags) -> None:
        self._count_words(name, quality.filter(~good & ~np.isnan(values)))
        values[~good] = np.nan

    def _count_words(self, name: str, cells: pa.Array) -> None:
        text = as_text(cells)
        text = text.filter(matches(text, "."))
        words, rest = self.words.setdefault(name, Counter()), len(text)
        for found in text.value_counts()[:20].to_pylist():
            if (word := from_cell(found["values"])) in words or len(words) < 100:
                words[word] += found["counts"]
                rest -= found["counts"]
        if rest:
            words[OTHER_WORDS] += rest

    def note_words(self, columns: Sequence[str]) -> None:
        wordy = [column for column in columns if self.words.get(column)]
        words = sum((self.words[column] for column in wordy), Counter[str]())
        if words:
            common = listed([word for word, _ in words.most_common()], 3)
            self.note(
                f"cells with no good number, which count as missing: {words.total():,} "
                f"({common} in {listed(wordy, 3)})"
            )
