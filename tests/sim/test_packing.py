import numpy as np
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary

from offnorm.sim.feeds import NO_DATA, Frame
from offnorm.sim.server.archive import Archive
from offnorm.sim.server.packing import data_change_notification, pack_changes


def decoded(archive, frames, items, overflowed=False):
    packed = pack_changes(archive, frames, np.array(items), overflowed)
    body = Buffer(data_change_notification([], *packed).Body)
    return struct_from_binary(ua.DataChangeNotification, body).MonitoredItems


def archive_of(rows):
    archive = Archive(2, ["step"])
    for time, (a, b, step) in enumerate(rows):
        archive.append(Frame(10**15 + time, np.array([a, b]), {"step": step}, NO_DATA))
    return archive


def test_asyncua_decodes_what_a_read_would_give():
    archive = archive_of([(1.0, 5.0, "fill"), (np.nan, 5.0, "fill"), (np.nan, -0.1, "kühlen")])
    items = decoded(archive, range(3), [(7, 0, 0), (8, 1, 1), (9, 2, 0)])
    expected = [(7, 0, 0), (7, 1, 0), (8, 2, 1), (9, 0, 2), (9, 2, 2)]
    assert [(item.ClientHandle, item.Value) for item in items] == [
        (handle, archive.data_value(frame, column)) for handle, frame, column in expected
    ]


def test_after_lost_rows_every_item_is_sent_again_and_flagged():
    archive = archive_of([(1.0, 5.0, "fill")] + [(2.0, 5.0, "heat")] * 2)
    items = decoded(archive, range(2, 3), [(7, 0, 0), (9, 2, 0)], overflowed=True)
    assert [item.Value.Value.Value for item in items] == [2.0, "heat"]
    assert items[0].Value.StatusCode.value == 0x480
