"""The one writer. Its methods block, and are called from one thread."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, delete, insert
from sqlalchemy.exc import DBAPIError, OperationalError, StatementError

from offnorm.agent.pipeline.records import (
    Alarm,
    Block,
    Event,
    LazyMemo,
    Mark,
    Memo,
    ModelFile,
    Record,
    Segment,
    Version,
)
from offnorm.agent.store import blocks, schema, summaries
from offnorm.agent.store.database import (
    cause,
    is_damage,
    migrate,
    reading_engine,
    revision_of,
    writing_engine,
)
from offnorm.agent.store.folder import salvage, set_aside
from offnorm.agent.store.schema import REVISION

log = logging.getLogger(__name__)
T = TypeVar("T")

_TABLES: dict[type, Table] = {
    Alarm: schema.alarms,
    Event: schema.events,
    LazyMemo: schema.memos,
    Mark: schema.marks,
    Memo: schema.memos,
    ModelFile: schema.model_files,
    Version: schema.models,
}
_SUMMARISE_EVERY = 4 * summaries.ROWS


class Writer:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.set_aside_as: Path | None = None
        self._engine = writing_engine(path)
        self._segments: dict[tuple[str, bool], Segment | None] = {}
        self._unsummarised: dict[tuple[str, bool], int] = {}

    def open(self) -> None:
        """Create, upgrade or, if it is damaged, replace the database."""
        try:
            revision = None
            if self.path.exists():
                # Read-only first: a file that is not ours must stay as it is.
                with reading_engine(self.path).connect() as connection:
                    revision = revision_of(connection, self.path)
            if revision != REVISION:
                self.transact(schema.create if revision is None else migrate)
        except DBAPIError as error:
            if not is_damage(error):
                raise
            self.replace()

    def replace(self) -> None:
        """Set a damaged database aside, and start the next with what can be saved from it."""
        self._engine.dispose()
        self._segments.clear()
        self.set_aside_as = set_aside(self.path, "damaged")
        self.transact(schema.create)
        salvage(self.set_aside_as, self._engine)

    def close(self) -> None:
        self._engine.dispose()

    def transact(self, work: Callable[[Connection], T]) -> T:
        try:
            with self._engine.begin() as connection:
                return work(connection)
        except BaseException:
            self._segments.clear()  # they may have been rolled back
            raise

    def commit(self, records: Sequence[Record]) -> None:
        """All of them or none, but for any that could never be stored: those must block nothing."""
        try:
            self.transact(lambda connection: self._write(connection, records))
        except Exception as error:
            if not _is_the_records_fault(error):
                raise
            self.transact(lambda connection: self._write_each(connection, records))

    def _write_each(self, connection: Connection, records: Sequence[Record]) -> None:
        for record in records:
            try:
                with connection.begin_nested():
                    self._write(connection, [record])
            except Exception as error:
                if not _is_the_records_fault(error):
                    raise
                self._segments.clear()
                log.error("cannot store a %s: %r", type(record).__name__, cause(error))

    def give_back(self, pages: int) -> None:
        """Return up to this many free pages to the file system."""
        with self._engine.connect() as connection:
            driver = connection.connection.driver_connection
            assert isinstance(driver, sqlite3.Connection)
            # Through `execute`, this pragma frees one page whatever it is told.
            driver.executescript(f"PRAGMA incremental_vacuum({pages})")

    def _write(self, connection: Connection, records: Sequence[Record]) -> None:
        packed: list[tuple[Any, ...]] = []
        closed: list[Segment] = []
        for record in records:
            if isinstance(record, Block):
                packed += blocks.pack(self._extend(connection, record, closed), record)
            else:
                _save(connection, record)
        if packed:
            blocks.insert_packed(connection, packed)
        for segment in closed:
            summaries.catch_up(connection, segment, closed=True)
        for (unit, past), rows in self._unsummarised.items():
            current = self._segments.get((unit, past))
            if current and rows >= (1 if past else _SUMMARISE_EVERY):
                summaries.catch_up(connection, current, closed=past)
                self._unsummarised[unit, past] = 0

    def _extend(self, connection: Connection, block: Block, closed: list[Segment]) -> int:
        """The id of the segment that this block continues or opens."""
        key = block.layout.unit, block.past
        if key not in self._segments:
            self._segments[key] = blocks.last_segment(connection, *key)
        segment = self._segments[key]
        if segment is not None and segment.layout == block.layout and block.times[0] > segment.end:
            segment = Segment(segment.id, segment.layout, segment.start, int(block.times[-1]))
        else:
            if segment is not None:
                closed.append(segment)
            segment = blocks.open_segment(connection, block)
        self._segments[key] = segment
        self._unsummarised[key] = self._unsummarised.get(key, 0) + len(block.times)
        return segment.id


def _is_the_records_fault(error: Exception) -> bool:
    """And not the disk's, the lock's or the file's, which a later attempt may get past."""
    if isinstance(error, OperationalError) or is_damage(error):
        return False
    return isinstance(error, StatementError | OverflowError | TypeError | ValueError)


def _save(connection: Connection, record: Record) -> None:
    table = _TABLES[type(record)]
    match record:
        case Memo(key, None):
            connection.execute(delete(table).where(table.c.key == key))
        case ModelFile(model_id, None):
            connection.execute(delete(table).where(table.c.model_id == model_id))
        case Event():
            connection.execute(insert(table).prefix_with("OR IGNORE"), asdict(record))
        case _:
            connection.execute(insert(table).prefix_with("OR REPLACE"), asdict(record))
