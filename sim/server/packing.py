"""Data changes on the wire. asyncua encodes value by value, which would set the top speed."""

import struct

import numpy as np
from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary
from numpy.typing import NDArray

from offnorm.sim.server.archive import Archive

_OVERFLOW = 0x480
_TICKS_AT_1970 = 116_444_736_000_000_000  # OPC UA counts 100 ns from 1601
_ALL_PRESENT = 0x0F  # value, status, source time, server time
_RECORD = np.dtype(
    [
        ("handle", "<u4"),
        ("mask", "u1"),
        ("type", "u1"),
        ("value", "<f8"),
        ("status", "<u4"),
        ("source", "<i8"),
        ("server", "<i8"),
    ]
)
_VALUE_BYTES = slice(6, 14)


def pack_changes(
    archive: Archive,
    frames: range,
    items: NDArray[np.int64],
    overflowed: bool,
) -> tuple[int, bytes]:
    """How many notifications these frames give, and their bytes.

    items: (n, 3), each item's client handle, its column, and the first frame that is news to it.
    """
    handles, columns, since = items.T
    values, status, changed = archive.block(frames.start, frames.stop, columns)
    if overflowed:
        changed[0] = True
        status[0] |= _OVERFLOW
    changed &= np.arange(frames.start, frames.stop)[:, None] >= since
    numeric = columns < archive.tags

    row, item = np.nonzero(changed & numeric)
    records = np.empty(len(row), _RECORD)
    records["handle"], records["mask"] = handles[item], _ALL_PRESENT
    records["value"], records["status"] = values[row, item], status[row, item]
    ticks = archive.times[frames.start - archive.first + row] * 10 + _TICKS_AT_1970
    records["source"] = records["server"] = ticks
    bad = np.isnan(records["value"])
    records["type"] = np.where(bad, ua.VariantType.Null.value, ua.VariantType.Double.value)
    # A Bad value is a null variant, which has no body.
    kept = np.ones((len(records), _RECORD.itemsize), bool)
    kept[bad, _VALUE_BYTES] = False
    body = records.view(np.uint8)[kept.ravel()].tobytes()

    texts = [
        ua.MonitoredItemNotification(
            int(handles[i]), archive.data_value(frames.start + int(r), int(columns[i]))
        )
        for r, i in zip(*np.nonzero(changed & ~numeric), strict=True)
    ]
    return len(records) + len(texts), body + b"".join(map(struct_to_binary, texts))


def data_change_notification(
    queued: list[ua.MonitoredItemNotification], count: int, packed: bytes
) -> ua.ExtensionObject:
    """One notification: what asyncua has queued (first values, its own nodes), then ours."""
    no_diagnostics = struct.pack("<i", 0)
    total = struct.pack("<i", len(queued) + count)
    return ua.ExtensionObject(
        TypeId=ua.NodeId(ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary),
        Body=b"".join([total, *map(struct_to_binary, queued), packed, no_diagnostics]),
    )
