"""Stepping through OPC UA's binary encoding (part 6, 5.2), in time and memory bounded by its size.

Only numbers and text are of use to us. Everything else is measured and passed over, never built.
"""

from collections.abc import Callable

from offnorm.agent.source.errors import DamagedMessage

# The built-in types of fixed size: Null, Boolean, the numbers, DateTime, Guid, StatusCode.
SIZES = dict(enumerate([0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8])) | {13: 8, 14: 16, 19: 4}
STRING, LOCALIZED_TEXT = 12, 21
_ARRAY, _DIMENSIONS = 0x80, 0x40
_MAX_DEPTH = 20


def after_variant(mask: int) -> int:
    """The size of what follows a DataValue's variant: status, times and picoseconds."""
    return sum(size for bit, size in [(2, 4), (4, 8), (8, 8), (16, 2), (32, 2)] if mask & bit)


class Reader:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position
        self._depth = 0

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self.data):
            raise DamagedMessage("the server sent a message that ends too soon")
        return self.data[start : self.position]

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def count(self) -> int:
        """The length of an array or a string. A null one is empty."""
        count = int.from_bytes(self.take(4), "little", signed=True)
        if count > len(self.data) - self.position:
            raise DamagedMessage(f"the server sent a message too short for its {count} elements")
        return max(count, 0)

    def string(self) -> bytes:
        return self.take(self.count())

    def node_id(self) -> int | None:
        """The number of a standard node; None for any other. Reads expanded ids too."""
        flags = self.unsigned(1)
        form, number = flags & 0x3F, None
        if form > 5:
            raise DamagedMessage(f"the server sent a node id of unknown form {form}")
        namespace = self.unsigned(min(form, 2))
        if form <= 2:
            number = self.unsigned(1 << form)
        else:
            self.take(16 if form == 4 else self.count())
        if flags & 0x80:
            self.string()
        if flags & 0x40:
            self.take(4)
        return None if namespace else number

    def extension_object(self) -> tuple[int | None, bytes]:
        return self.node_id(), self.string() if self.unsigned(1) else b""

    def response_header(self) -> tuple[int, int]:
        """From the start of a response: its time in ticks, and its status."""
        self.node_id()
        time, _, status = self.unsigned(8), self.take(4), self.unsigned(4)
        self._diagnostics()
        for _ in range(self.count()):
            self.string()
        self.extension_object()
        return time, status

    def variant(self) -> str | None:
        """The text of a single String or LocalizedText; None for anything else."""
        flags = self.unsigned(1)
        if flags in (STRING, LOCALIZED_TEXT):
            text = self.string() if flags == STRING else self._localized_text()
            return text.decode(errors="replace")
        kind = flags & 0x3F
        count = self.count() if flags & _ARRAY else 1
        if kind in SIZES:
            self.take(count * SIZES[kind])
        else:
            self._nested(_SKIP.get(kind, Reader._unknown), count)
        if flags & _DIMENSIONS:
            self.take(4 * self.count())
        return None

    def _nested(self, skip: Callable[["Reader"], object], count: int) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise DamagedMessage(f"the server sent a value nested over {_MAX_DEPTH} deep")
        for _ in range(count):
            skip(self)
        self._depth -= 1

    def _unknown(self) -> None:
        raise DamagedMessage("the server sent a value of a type that OPC UA does not define")

    def _qualified_name(self) -> None:
        self.take(2)
        self.string()

    def _localized_text(self) -> bytes:
        mask = self.unsigned(1)
        if mask & 1:
            self.string()
        return self.string() if mask & 2 else b""

    def _data_value(self) -> None:
        mask = self.unsigned(1)
        if mask & 1:
            self.variant()
        self.take(after_variant(mask))

    def _diagnostics(self) -> None:
        mask = 0x40
        while mask & 0x40:  # another one inside
            mask = self.unsigned(1)
            self.take(4 * (mask & 0x0F).bit_count())
            if mask & 0x10:
                self.string()
            if mask & 0x20:
                self.take(4)


_SKIP: dict[int, Callable[[Reader], object]] = {
    # Types 26 to 31 are reserved, and are to be read as byte strings.
    **dict.fromkeys([STRING, 15, 16, *range(26, 32)], Reader.string),
    17: Reader.node_id,
    18: Reader.node_id,
    20: Reader._qualified_name,
    LOCALIZED_TEXT: Reader._localized_text,
    22: Reader.extension_object,
    23: Reader._data_value,
    24: Reader.variant,
    25: Reader._diagnostics,
}
