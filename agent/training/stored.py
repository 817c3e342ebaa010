"""A unit's records in the database, as a training job reads them."""

from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm, Block, Mark, Segment, Version
from offnorm.agent.store import blocks, queries, training
from offnorm.agent.store.database import Database
from offnorm.models.file import loads
from offnorm.models.model import Model


class StoredRecords:
    """Each read is short, because the write-ahead log grows while one is open."""

    def __init__(self, database: Database, unit: str) -> None:
        self._database = database
        self._unit = unit

    def marks(self) -> list[Mark]:
        with self._database.read() as connection:
            return queries.list_marks(connection, self._unit)

    def alarms(self) -> list[Alarm]:
        with self._database.read() as connection:
            return queries.list_alarms(connection, self._unit)

    def model(self, number: int) -> tuple[Version, Model] | None:
        with self._database.read() as connection:
            version = queries.find_version(connection, number)
            content = queries.model_file(connection, number)
        return None if version is None or content is None else (version, loads(content))

    def segments(self) -> list[Segment]:
        with self._database.read() as connection:
            return blocks.list_segments(connection, self._unit)

    def first(self, segment: Segment, most: int) -> list[Block]:
        found = []
        for block in blocks.read_blocks(self._database, segment, segment.start):
            found.append(block)
            if (most := most - len(block.rows)) <= 0:
                break
        return found

    def last(self, segment: Segment, most: int) -> list[Block]:
        with self._database.read() as connection:
            return blocks.read_last(connection, segment, most, segment.end)

    def count(self, segment: Segment) -> int:
        with self._database.read() as connection:
            return training.count_samples(connection, segment)

    def outline(self, segment: Segment) -> list[tuple[int, int, int, int]]:
        with self._database.read() as connection:
            return training.outline(connection, segment)

    def batch(self, segment: Segment, by: int) -> Span | None:
        with self._database.read() as connection:
            return training.batch_in(connection, segment, by)
