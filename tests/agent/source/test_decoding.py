import math
import struct
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm.agent.pipeline.readings import LONG_AGO
from offnorm.agent.source.binary import Reader
from offnorm.agent.source.errors import DamagedMessage, SourceError
from offnorm.agent.source.publishing import decode_message
from offnorm.agent.source.values import decode_values
from offnorm.agent.times import from_datetime

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
T = ua.VariantType
text = st.text(max_size=5)
node_ids = st.builds(
    ua.NodeId, st.integers(0, 2**32 - 1) | text | st.uuids() | st.binary(), st.integers(0, 300)
)
times = st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
NUMBERS = {
    T.Boolean: st.booleans(),
    T.Float: st.floats(width=32),
    T.Double: st.floats(),
    **{
        kind: st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        for kind, bits in {T.SByte: 8, T.Int16: 16, T.Int32: 32, T.Int64: 64}.items()
    },
    **{
        kind: st.integers(0, 2**bits - 1)
        for kind, bits in {T.Byte: 8, T.UInt16: 16, T.UInt32: 32, T.UInt64: 64}.items()
    },
}
OTHERS = {
    T.String: text,
    T.LocalizedText: st.builds(ua.LocalizedText, text, st.none() | st.just("en")),
    T.DateTime: times,
    T.Guid: st.uuids(),
    T.ByteString: st.binary(max_size=5),
    T.XmlElement: st.builds(ua.XmlElement, text),
    T.NodeId: node_ids,
    T.ExpandedNodeId: st.just(ua.ExpandedNodeId(7, 1, NamespaceUri="urn:a", ServerIndex=2)),
    T.StatusCode: st.builds(ua.StatusCode, st.integers(0, 2**32 - 1)),
    T.QualifiedName: st.builds(ua.QualifiedName, text, st.integers(0, 9)),
    T.ExtensionObject: st.just(ua.Range(0.0, 1.0)),
    T.DataValue: st.just(ua.DataValue(ua.Variant("inner"))),
    T.DiagnosticInfo: st.just(
        ua.DiagnosticInfo(SymbolicId=1, AdditionalInfo="x", InnerDiagnosticInfo=ua.DiagnosticInfo())
    ),
}
variants = st.one_of(
    st.none(),
    st.just(ua.Variant()),
    st.just(ua.Variant([[1.0, 2.0], [3.0, 4.0]], T.Double)),
    st.just(ua.Variant([ua.Variant(1), ua.Variant("two")], T.Variant)),
    *(
        st.builds(ua.Variant, values | st.lists(values, max_size=2), st.just(kind))
        for kind, values in (NUMBERS | OTHERS).items()
    ),
)
data_values = st.builds(
    ua.DataValue,
    variants,
    st.none() | st.builds(ua.StatusCode, st.integers(0, 2**32 - 1)),
    st.none() | times,
    st.none() | times,
)
changes = st.lists(
    st.builds(ua.MonitoredItemNotification, st.integers(0, 2**32 - 1), data_values),
    min_size=1,
    max_size=8,
)


def encode(changes):
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    return struct_to_binary(ua.NotificationMessage(9, moment, [ua.DataChangeNotification(changes)]))


@seeded
@given(changes)
def test_it_agrees_with_asyncua(changes):
    data = encode(changes)
    theirs, ours = (
        struct_from_binary(ua.NotificationMessage, Buffer(data)),
        decode_message(Reader(data)),
    )
    assert (ours.sequence, ours.published) == (9, from_datetime(theirs.PublishTime))
    (values,) = ours.values
    expected = theirs.NotificationData[0].MonitoredItems
    assert values.item.tolist() == [change.ClientHandle for change in expected]
    for row, change in enumerate(expected):
        value, variant = change.Value, change.Value.Value
        number, words = math.nan, None
        if variant is not None and not variant.is_array:
            if variant.VariantType in NUMBERS:
                number = float(variant.Value)
                if isinstance(variant.Value, int) and abs(number) >= 2**53:
                    words = str(variant.Value)
            elif variant.VariantType in (T.String, T.LocalizedText):
                words = getattr(variant.Value, "Text", variant.Value) or ""
        np.testing.assert_equal(values.number[row], number)
        assert values.text[row] == words
        assert values.status[row] == (value.StatusCode.value if value.StatusCode else 0)
        assert [values.source_time[row], values.server_time[row]] == [
            from_datetime(time) if time else LONG_AGO
            for time in (value.SourceTimestamp, value.ServerTimestamp)
        ]


@seeded
@given(changes, st.randoms())
def test_damage_gives_values_or_a_clear_error(changes, random):
    whole = encode(changes)
    with pytest.raises(DamagedMessage):
        decode_message(Reader(whole[: random.randrange(len(whole))]))
    for _ in range(10):
        data, at = bytearray(whole), random.randrange(len(whole))
        patch = random.choice([random.randbytes(1), b"\xff\xff\xff\x7f", b"\xfc\xff\xff\xff"])
        data[at : at + len(patch)] = patch
        with suppress(SourceError):
            for values in decode_message(Reader(bytes(data))).values:
                assert len(values.readings(values.source_time).value) <= len(data)


@pytest.mark.parametrize(
    "body",
    [
        struct.pack("<i", 2**31 - 1) + bytes(100),
        struct.pack("<iIBBi", 1, 0, 1, 0x8C, 2**31 - 1) + bytes(100),  # so many strings
        struct.pack("<iIB", 1, 0, 1) + b"\x18" * 100_000,  # variants in variants
        struct.pack("<iIBB", 1, 0, 1, 0x19) + b"\x40" * 100_000,  # diagnostics in diagnostics
        struct.pack("<iIBB", 1, 0, 1, 0x3F) + bytes(100),
    ],
    ids=["count", "array", "depth", "chain", "type"],
)
def test_a_claim_of_size_costs_no_memory(body):
    tracemalloc.start()
    try:
        with pytest.raises(DamagedMessage, match="the server sent"):
            decode_values(Reader(body), with_handles=True)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_picoseconds_leave_the_times_right():
    ticks = 116_444_736_000_000_000 + 10 * np.array([1_700_000_000_000_001, 1_700_000_000_000_002])
    record = struct.pack("<IBBdIqHqH", 3, 0x3F, 11, 2.5, 0, ticks[0], 9999, ticks[1], 1234)
    values = decode_values(Reader(struct.pack("<i", 2) + 2 * record), with_handles=True)
    assert values.number.tolist() == [2.5, 2.5]
    assert values.source_time.tolist() == [1_700_000_000_000_001] * 2
    assert values.server_time.tolist() == [1_700_000_000_000_002] * 2


def test_a_subscription_that_the_server_ends_is_an_error():
    ended = ua.StatusChangeNotification(ua.StatusCode(ua.StatusCodes.BadTimeout))
    with pytest.raises(SourceError, match="BadTimeout"):
        decode_message(Reader(struct_to_binary(ua.NotificationMessage(NotificationData=[ended]))))
