"""The server's clock and its recent past. Reads, history and subscriptions all come from here."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from asyncua import ua
from numpy.typing import NDArray

from offnorm.sim.feeds import Frame

KEPT_VALUES = 8_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_datetime(moment: int) -> datetime:
    return _EPOCH + int(moment) * _MICROSECOND


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


class Archive:
    """Frames in time order, numbered from `first` up to `end`. When full it drops its older half.

    The columns are the tags and then the labels. A label is held as its place in `texts`, so that
    one array serves both. NaN is a Bad value, whose status is that of its frame.
    """

    def __init__(self, tags: int, labels: Sequence[str]) -> None:
        self.tags = tags
        self.now = 0
        self.first = self.end = 0
        self.texts: list[str] = []
        self._labels = {name: tags + i for i, name in enumerate(labels)}
        self._codes: dict[str, int] = {}
        width = tags + len(labels)
        rows = min(max(KEPT_VALUES // width, 1000), 1_000_000)
        self._times = np.empty(rows, np.int64)
        self._values = np.empty((rows, width))
        self._bad = np.empty(rows, np.uint32)
        self._measured = np.empty(rows, bool)

    def append(self, frame: Frame) -> None:
        if self.end - self.first == len(self._times):
            self._forget(len(self._times) // 2)
        at = self.end - self.first
        row = self._values[at]
        row[:] = self._values[at - 1] if at else np.nan
        if frame.values is not None:
            row[: self.tags] = frame.values
        for name, text in frame.labels.items():
            row[self._labels[name]] = np.nan if text is None else self._code(text)
        self._times[at], self._measured[at] = frame.time, frame.values is not None
        self._bad[at] = self._bad[at - 1] if frame.values is None else frame.bad
        self.end += 1
        self.now = frame.time

    @property
    def times(self) -> NDArray[np.int64]:
        return self._times[: self.end - self.first]

    def time(self, frame: int) -> int:
        return int(self._times[frame - self.first])

    def block(
        self, start: int, stop: int, columns: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.uint32], NDArray[np.bool_]]:
        """Each (frames, columns): the values, their status, and whether either has changed."""
        before = max(start - 1, self.first)
        rows = slice(before - self.first, stop - self.first)
        values = self._values[rows, columns]
        bad = np.isnan(values)
        status = bad * self._bad[rows, None]
        changed = np.ones(values.shape, bool)
        changed[1:] = (status[1:] != status[:-1]) | ((values[1:] != values[:-1]) & ~bad[1:])
        return values[start - before :], status[start - before :], changed[start - before :]

    def recorded(self, start: int, stop: int, column: int) -> NDArray[np.intp]:
        """The frames for which a historian holds a value of this column."""
        _, _, changed = self.block(start, stop, np.array([column]))
        measured = self._measured[start - self.first : stop - self.first]
        return start + np.flatnonzero(changed[:, 0] | measured)

    def data_value(self, frame: int, column: int) -> ua.DataValue:
        at = frame - self.first
        value, stamp, status = float(self._values[at, column]), to_datetime(self._times[at]), 0
        if np.isnan(value):
            variant, status = ua.Variant(), int(self._bad[at])
        elif column < self.tags:
            variant = ua.Variant(value, ua.VariantType.Double)
        else:
            variant = ua.Variant(self.texts[int(value)], ua.VariantType.String)
        return ua.DataValue(variant, ua.StatusCode(status), stamp, stamp)

    def _code(self, text: str) -> int:
        if text not in self._codes:
            self._codes[text] = len(self.texts)
            self.texts.append(text)
        return self._codes[text]

    def _forget(self, count: int) -> None:
        for array in (self._times, self._values, self._bad, self._measured):
            array[:-count] = array[count:]
        self.first += count
