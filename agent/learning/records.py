"""What the policy needs from whoever drives it: a way to keep records, and to read them back."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm, Block, Mark, Record, Segment, Version
from offnorm.models.model import Model


class RecordWriter(Protocol):
    @property
    def memos(self) -> Mapping[str, Any]: ...

    def put(self, record: Record) -> None: ...

    def next_id(self, table: Literal["alarms", "marks", "models"]) -> int: ...


class RecordReader(Protocol):
    """One unit's records, each kind oldest first. Both ends of a span are included."""

    def marks(self) -> list[Mark]: ...

    def alarms(self) -> list[Alarm]: ...

    def model(self, number: int) -> tuple[Version, Model] | None:
        """A version and its model, unless the file has been pruned."""

    def segments(self) -> list[Segment]: ...

    def first(self, segment: Segment, most: int) -> list[Block]:
        """The samples from the segment's start on: `most` or more, if it has so many."""

    def last(self, segment: Segment, most: int) -> list[Block]:
        """The last `most` samples up to the segment's end. They may reach back past its start."""

    def count(self, segment: Segment) -> int:
        """The samples from the segment's start to its end."""

    def outline(self, segment: Segment) -> list[tuple[int, int, int, int]]:
        """The start, end, number of samples and mode of every few dozen samples."""

    def batch(self, segment: Segment, by: int) -> Span | None:
        """The first and last time of the latest batch that had begun `by` then."""
