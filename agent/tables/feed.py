"""A table as a model takes it: columns under their tags' names, at the model's period."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from offnorm.agent.config.plant import Config
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError
from offnorm.agent.tables.columns import TAG_SUFFIX
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.labels import ZERO_IS_IDLE, Spelling, zero_is_idle
from offnorm.agent.tables.names import listed
from offnorm.agent.tables.reader import open_table
from offnorm.agent.tables.table import Block, Table, in_file
from offnorm.agent.tables.times import grid
from offnorm.agent.times import format_duration
from offnorm.models.rows import IDLE, Control, Ints, Rows


@dataclass(frozen=True)
class Reading:
    """How the user wants files read, and where to tell them how it goes.

    controls: the column of each control tag, where the user has named it.
    idle:     a batch id that means idle, besides the empty one. None: 0, if it looks so.
    unit:     gives tags their historian columns and their ranges.
    plant:    the configuration that has that unit.
    progress: hears what is being done, and the share of it that is done.
    """

    dialect: Dialect = field(default_factory=Dialect)
    controls: Mapping[Control, str] = field(default_factory=dict)
    unit: UnitConfig | None = None
    note: Callable[[str], None] = lambda remark: None
    progress: Callable[[str, float], None] = lambda what, share: None
    idle: str | None = None
    plant: Config | None = None

    def open(self, path: Path, period: int | None, known: Mapping[Control, str]) -> Table:
        """`known` control columns hold unless the user has named others."""
        return open_table(path, self.dialect, self.note, {**known, **self.controls}, period)


class Feed:
    """`extra` names more columns to read as labels."""

    def __init__(
        self,
        table: Table,
        reading: Reading,
        tags: Sequence[str],
        controls: Mapping[Control, str],
        extra: Sequence[str] = (),
    ) -> None:
        self.table, self._reading, self.tags = table, reading, tags
        with in_file(table.path):
            self.columns = table.names.need([self._column_of(tag) for tag in tags])
            found = table.names.need(list(controls.values()))
            self.controls = dict(zip(controls, found, strict=True))
            self.extra = table.names.need(extra)
            if len(set(self.columns)) < len(tags):
                twice = next(name for name in self.columns if self.columns.count(name) > 1)
                raise InputError(f"column {twice!r} matches several tags; give each its own")
        self.times = table.times
        self.on_grid = False

    def _column_of(self, tag: str) -> str:
        unit, names = self._reading.unit, self.table.names
        if self.table.exported is not None:
            return names.find(tag + TAG_SUFFIX) or tag
        column = unit.tags[tag].column if unit and tag in unit.tags else None
        return column if column and (names.find(column) or not names.find(tag)) else tag

    def sample_at(self, period: int | None, resample: bool) -> None:
        """Puts uneven times on the period's grid, and with `resample` faster ones too."""
        if period is None or self.times is None:
            return
        with in_file(self.table.path):
            slots: Ints | None
            if self.table.staggered:
                slots = grid.slots(self.times, period)
            else:
                slots = grid.slots_if_needed(self.times, period, resample)
        if slots is not None:
            self.table.note(
                f"took each tag's last value every {format_duration(period)}: "
                f"{len(slots):,} rows from {len(self.times):,} times"
            )
            self.times, self.on_grid = slots, True

    def _idle_batch(self) -> str | None:
        idle, unit = self._reading.idle, self._reading.unit
        if idle is None and unit:
            idle = unit.idle_label
        if idle is None and self.table.exported is None and (name := self.controls.get("batch")):
            blocks = self.table.blocks((), [name])
            if zero_is_idle(label for block in blocks for label in block.labels[name].tolist()):
                self.table.note(f"{ZERO_IS_IDLE}; --idle-batch '' makes it a batch")
                return "0"
        return idle

    def __iter__(self) -> Iterator[tuple[Rows, Block]]:
        labels = list(dict.fromkeys([*self.controls.values(), *self.extra]))
        if self.on_grid and self.times is not None:
            blocks = self.table.on_grid(self.columns, labels, self.times)
        else:
            blocks = self.table.blocks(self.columns, labels)
        # An exported file has its labels as the server sent them.
        spellings = {role: Spelling() for role in self.controls if self.table.exported is None}
        idle, done = self._idle_batch(), 0
        for block in blocks:
            rows = block.rows(self.tags, self.controls)
            for role, spelling in spellings.items():
                spelling.unify(rows.controls[role])
            if unit := self._reading.unit:
                _apply_ranges(rows, unit)
            if idle and (batches := rows.controls.get("batch")) is not None:
                batches[batches == idle] = IDLE
            yield rows, block
            done += len(rows)
            share = np.nan if self.times is None else done / len(self.times)
            self._reading.progress(f"{self.table.path}: {done:,} rows", share)
        if not done:
            raise InputError(f"{self.table.path}: it has no rows")
        for role, spelling in spellings.items():
            if changed := spelling.changed:
                self.table.note(
                    f"read {role} {listed([*changed], 3)} as {listed([*changed.values()], 3)}"
                )


def _apply_ranges(rows: Rows, unit: UnitConfig) -> None:
    """What the live agent does to the same values."""
    for values, tag in zip(rows.values.T, rows.tags, strict=True):
        if tag in unit.tags and (bounds := unit.tags[tag].range):
            values[(values < bounds[0]) | (values > bounds[1])] = np.nan
