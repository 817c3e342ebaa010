"""An array of DataValues, decoded in bulk: Python finds where each starts, NumPy does the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from asyncua.ua import StatusCodes
from numpy.typing import NDArray

from offnorm.agent.pipeline.readings import LONG_AGO, Readings
from offnorm.agent.pipeline.samples import Quality, state_of
from offnorm.agent.source.binary import SIZES, Reader, after_variant
from offnorm.agent.source.errors import DamagedMessage
from offnorm.models.rows import Flags, Floats, Ints, Labels

_NUMBERS = dict(
    enumerate(["u1", "i1", "u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"], 1)
)
_BOOLEAN, _LONG_INTEGERS = 1, (8, 9)
_EPOCH_TICKS = 116_444_736_000_000_000  # 1970, in 100 ns since 1601
_LAST_TIME = 7_258_118_400_000_000  # 2200; servers write "never" as the year 9999
_OVERFLOW = 0x480
_PADDING = bytes(32)  # fields are gathered whether they are there or not

GONE = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadNodeIdInvalid)
_QUALITY = np.array([Quality.GOOD, Quality.UNCERTAIN, Quality.BAD, Quality.BAD], np.uint8).repeat(
    2**14
)
_QUALITY[StatusCodes.BadOutOfService >> 16] = Quality.OUT_OF_SERVICE
_QUALITY[np.array([*GONE, StatusCodes.BadWaitingForInitialData]) >> 16] = Quality.ABSENT


def _size(mask: int, kind: int) -> int:
    if not mask & 1:
        return 1 + after_variant(mask)
    return 2 + SIZES[kind] + after_variant(mask) if kind in SIZES else 0


# By a DataValue's first two bytes: its size, or 0 if that depends on the rest.
_SIZE = [[_size(mask, kind) for kind in range(20)] + [_size(mask, 255)] * 236 for mask in range(64)]
_AFTER_VARIANT = np.array([after_variant(mask) for mask in range(64)])


class Values(NamedTuple):
    """Parallel arrays. A time that is missing or absurd is LONG_AGO."""

    item: Ints
    number: Floats  # NaN if it is none
    text: Labels
    status: Ints
    source_time: Ints
    server_time: Ints

    @property
    def good(self) -> Flags:
        return self.status < 1 << 30

    @property
    def overflowed(self) -> Flags:
        """The server dropped values of this item, just before this one."""
        flags: Flags = self.status & _OVERFLOW == _OVERFLOW
        return flags

    def take(self, which: slice | NDArray[Any]) -> "Values":
        return Values._make(column[which] for column in self)

    def readings(self, times: Ints) -> Readings:
        quality, value, text = _QUALITY[self.status >> 16], self.number, self.text
        good = self.good
        usable = good & np.isfinite(value)
        if not usable.all():
            value, odd = value.copy(), np.flatnonzero(good & np.isnan(value))
            value[odd] = [state_of(word) for word in text[odd]]
            usable = good & np.isfinite(value)
            quality[good & ~usable] = Quality.NOT_A_NUMBER
            value, text = np.where(usable, value, np.nan), text.copy()
            text[~good] = None
        return Readings(self.item, times, value, quality, text)

    @staticmethod
    def join(blocks: Sequence["Values"]) -> "Values":
        if len(blocks) <= 1:
            return blocks[0] if blocks else NO_VALUES
        return Values._make(np.concatenate(column) for column in zip(*blocks, strict=True))

    @staticmethod
    def failed(items: Sequence[int], statuses: Sequence[int]) -> "Values":
        """What items that the server will not serve are taken to have said."""
        never = np.full(len(items), LONG_AGO)
        return Values(
            np.array(items, np.int64),
            np.full(len(items), np.nan),
            np.empty(len(items), object),
            np.array(statuses, np.int64),
            never,
            never,
        )


NO_VALUES = Values.failed([], [])


def from_ticks(ticks: int) -> int | None:
    time = (ticks - _EPOCH_TICKS) // 10
    return time if ticks > 0 and -_LAST_TIME < time < _LAST_TIME else None


def decode_values(reader: Reader, *, with_handles: bool) -> Values:
    """Without handles, as in a Read or a history page, `item` counts from 0."""
    count, prefix = reader.count(), 4 if with_handles else 0
    if not count:
        return NO_VALUES
    bounds, text = _walk(reader, count, prefix)
    data = reader.data + _PADDING

    def gather(dtype: str, positions: Ints) -> NDArray[Any]:
        everywhere: NDArray[Any] = np.ndarray(len(data) - 8, dtype, data, strides=(1,))
        return everywhere[positions]

    def times(positions: Ints, present: Ints) -> Ints:
        time = gather("<i8", positions) // 10 - _EPOCH_TICKS // 10
        return np.where((present != 0) & (np.abs(time) < _LAST_TIME), time, LONG_AGO)

    starts = bounds[:-1]
    mask = gather("u1", starts).astype(np.int64)
    kinds = gather("u1", starts + 1) * (mask & 1)
    number = np.full(count, np.nan)
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        if kind in _NUMBERS:
            rows = np.flatnonzero(kinds == kind)
            raw = gather(_NUMBERS[kind], starts[rows] + 2)
            with np.errstate(invalid="ignore"):  # a signalling NaN
                number[rows] = raw != 0 if kind == _BOOLEAN else raw
            if kind in _LONG_INTEGERS:  # a batch number must keep every digit
                large = np.abs(number[rows]) >= 2**53
                text[rows[large]] = [str(integer) for integer in raw[large]]

    status_at = bounds[1:] - prefix - _AFTER_VARIANT[mask]
    source_at = status_at + _AFTER_VARIANT[mask & 0x02]
    server_at = status_at + _AFTER_VARIANT[mask & 0x16]
    return Values(
        gather("<u4", starts - 4).astype(np.int64) if with_handles else np.arange(count),
        number,
        text,
        gather("<u4", status_at) * (mask >> 1 & 1),
        times(source_at, mask & 0x04),
        times(server_at, mask & 0x08),
    )


def _walk(reader: Reader, count: int, prefix: int) -> tuple[Ints, Labels]:
    """Where each DataValue starts, and where one more would. Text is read on the way."""
    data, position = reader.data + b"\0", reader.position + prefix
    starts, text, sizes = [position] * (count + 1), np.empty(count, object), _SIZE
    try:
        for row in range(count):
            starts[row] = position
            size = sizes[data[position]][data[position + 1]]
            if not size:
                reader.position = position + 1
                text[row] = reader.variant()
                size = reader.position - position + after_variant(data[position])
            position += size + prefix
    except IndexError:
        position = len(data) + prefix
    starts[count] = position
    reader.position = position - prefix
    if reader.position > len(reader.data):
        raise DamagedMessage(f"the server sent a damaged list of {count} values")
    return np.array(starts), text
