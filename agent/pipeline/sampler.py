"""From readings to samples: the sample at t holds each tag's last value stamped at or before t."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offnorm.agent.pipeline.readings import LONG_AGO, Readings
from offnorm.agent.pipeline.samples import Samples
from offnorm.models.rows import UNKNOWN, Control, Flags, Ints, Labels, Rows

MAX_ROWS = 1000
_MAX_CELLS = 250_000
_MAX_PENDING = 32  # messages kept as they came, while a long period runs


@dataclass(frozen=True)
class Wiring:
    """Which item feeds each of a unit's tags and control tags."""

    tags: Mapping[str, int]
    controls: Mapping[Control, int]

    @property
    def items(self) -> list[int]:
        return [*self.tags.values(), *self.controls.values()]


class _Label(NamedTuple):
    text: str
    changes: int  # so far; a count shows a change even if it was undone within the period


class Sampler:
    """Samples all the units of one period together, on whole periods since the epoch."""

    def __init__(self, period: int, units: Mapping[str, Wiring], items: int, start: int) -> None:
        self.period = period
        self.late = 0  # readings that came after their sample had closed
        used = sorted({item for wiring in units.values() for item in wiring.items})
        self._column = np.full(items, -1)
        self._column[used] = np.arange(len(used))
        self._units = [
            (
                name,
                tuple(wiring.tags),
                self._column[list(wiring.tags.values())],
                {role: int(self._column[item]) for role, item in wiring.controls.items()},
            )
            for name, wiring in units.items()
        ]
        self._labels = {
            column: _Label(UNKNOWN, 0)
            for *_, controls in self._units
            for column in controls.values()
        }
        self._is_control = np.isin(np.arange(len(used)), list(self._labels))
        self._changes_seen = dict.fromkeys(self._labels, 0)
        self._held = Readings.absent(len(used))
        for column, label in self._labels.items():
            self._held.text[column] = label
        self._pending: list[Readings] = []
        self._block = max(1, min(MAX_ROWS, _MAX_CELLS // len(used)))
        self._next = self.slot(start)
        self._closed = LONG_AGO

    def slot(self, time: int) -> int:
        """The first instant of the grid at or after `time`."""
        return -(-time // self.period) * self.period

    def add(self, readings: Readings) -> None:
        readings = readings._replace(item=self._column[readings.item])
        if readings.item.min(initial=0) < 0:
            readings = readings.take(readings.item >= 0)
        if not len(readings.item):
            return
        self.late += int(np.count_nonzero(readings.time <= self._closed))
        self._pending.append(self._labelled(readings) if self._labels else readings)
        if len(self._pending) > _MAX_PENDING:
            self._sort()
            self._advance(self._next, 1)

    def close(self, until: int) -> Iterator[list[tuple[str, Samples]]]:
        """Every open sample up to and including `until`, in blocks of bounded size."""
        if self._next <= until:
            self._sort()
        while self._next <= until:
            count = min(self._block, (until - self._next) // self.period + 1)
            times = self._next + self.period * np.arange(count)
            known, table = self._advance(self._next, count)
            self._closed = int(times[-1])
            self._next = self._closed + self.period
            yield self._samples(times, known, table)

    def skip_to(self, time: int) -> None:
        """Leave the slots before `time` empty. Values are still held."""
        self._next = max(self._next, self.slot(time))

    def move_to(self, time: int) -> None:
        """Go on from any `time`, with every value so far taken as older than it."""
        self._sort()
        self._advance(-LONG_AGO, 1)
        self._held.time[:] = LONG_AGO
        self._next, self._closed = self.slot(time), LONG_AGO

    def _labelled(self, readings: Readings) -> Readings:
        text = readings.text.copy()
        for row in np.flatnonzero(self._is_control[readings.item]).tolist():
            column, label = int(readings.item[row]), readings.label(row)
            last = self._labels[column]
            changed = label != last.text and UNKNOWN not in (label, last.text)
            text[row] = self._labels[column] = _Label(label, last.changes + changed)
        return readings._replace(text=text)

    def _sort(self) -> None:
        """Stably, so that of two values with one stamp the later arrival wins."""
        pending = Readings.join(self._pending or [Readings.absent(0)])
        self._pending = [pending.take(np.argsort(pending.time, kind="stable"))]

    def _advance(self, first: int, count: int) -> tuple[Readings, Ints]:
        """Use up the sorted readings of `count` slots. The table says which each cell holds."""
        pending, width = self._pending[0], len(self._held.item)
        cut = int(pending.time.searchsorted(first + (count - 1) * self.period, "right"))
        due, self._pending = pending.take(slice(cut)), [pending.take(slice(cut, None))]
        newer = np.flatnonzero(due.time >= self._held.time[due.item])
        row = np.maximum(0, -((first - due.time[newer]) // self.period))
        table = np.zeros((count, width), np.int64)
        table[0] = self._held.item
        np.maximum.at(table.reshape(-1), row * width + due.item[newer], width + newer)
        np.maximum.accumulate(table, axis=0, out=table)
        known = Readings.join([self._held, due])
        self._held = known.take(table[-1])
        return known, table

    def _samples(self, times: Ints, known: Readings, table: Ints) -> list[tuple[str, Samples]]:
        values, quality = known.value[table], known.quality[table]
        labels: dict[int, Labels] = {}
        changed: dict[int, Flags] = {}
        for column, seen in self._changes_seen.items():
            texts, counts = zip(*known.text[table[:, column]], strict=True)
            labels[column] = np.array(texts, object)
            changed[column] = np.not_equal(counts, (seen, *counts[:-1]))
            self._changes_seen[column] = counts[-1]
        return [
            (
                name,
                Samples(
                    Rows(
                        tags,
                        values.take(columns, axis=1),
                        times,
                        {role: labels[column] for role, column in controls.items()},
                    ),
                    quality.take(columns, axis=1),
                    {role: changed[column] for role, column in controls.items()},
                ),
            )
            for name, tags, columns, controls in self._units
        ]


def select(samples: Samples, which: slice | Flags) -> Samples:
    return Samples(
        samples.rows[which],
        samples.quality[which],
        {role: flags[which] for role, flags in samples.changed.items()},
    )


def times_of(samples: Samples) -> Ints:
    assert samples.rows.times is not None
    return samples.rows.times
