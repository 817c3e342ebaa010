"""The store as the service sees it: put records in at any time, and never wait for the disk.

Samples wait a few seconds, so that many share one commit and spare the flash. Anything else is
committed at once. While commits fail, records wait in a bounded buffer and events are announced
all the same.
"""

import asyncio
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Literal, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from offnorm.agent.errors import OperationError
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Block, Event, LazyMemo, Memo, Record
from offnorm.agent.store import queries
from offnorm.agent.store.buffer import Buffer
from offnorm.agent.store.database import Database, cause, is_damage
from offnorm.agent.store.folder import claim, keep_room
from offnorm.agent.store.journal import Journal
from offnorm.agent.store.writer import Writer
from offnorm.agent.times import wall_clock

T = TypeVar("T")

COMMIT_EVERY_S = 10.0
_COMMIT_BYTES = 1 << 20
_RETRY_EVERY_S = 1.0


class Store:
    """Open it, keep `run` going while the agent lives, and `close` it."""

    def __init__(self, data_dir: Path) -> None:
        self._lock = claim(data_dir)
        self.database = Database(data_dir)
        self.writer = Writer(self.database.path)
        try:
            self.memos, self._last_ids = self._open()
        except BaseException as error:
            self.writer.close()
            self._lock.close()
            if isinstance(error, DBAPIError):
                raise OperationError(f"cannot open {self.database.path}: {cause(error)}") from None
            raise
        self.journal = Journal(self.database, self._last_ids["events"])
        self.on_replaced: Callable[[], None] = lambda: None
        self.busy_since: float | None = None
        self.commits = 0
        self.watched: Counter[str] = Counter()
        self._buffer = Buffer()
        self._failure: str | None = None
        self._due = asyncio.Event()
        self._committing = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "writer")

    def _open(self) -> tuple[dict[str, Any], dict[str, int]]:
        def read() -> tuple[dict[str, Any], dict[str, int]]:
            with self.database.read() as connection:
                return queries.read_memos(connection), queries.last_ids(connection)

        self.writer.open()
        try:
            return read()
        except OperationError:
            if not self.database.damaged:
                raise
        self.writer.replace()
        self.database.damaged = False
        return read()

    def next_id(self, table: Literal["alarms", "marks", "models"]) -> int:
        self._last_ids[table] += 1
        return self._last_ids[table]

    def put(self, record: Record) -> None:
        """Records that are put with no `await` between them are committed together."""
        if isinstance(record, Block):
            self.watched[record.layout.unit] += len(record.rows) * record.layout.period
        elif isinstance(record, Event):
            # From the wall clock, so that an id stays unique even if its event is never stored.
            now = wall_clock()
            self._last_ids["events"] = max(self._last_ids["events"] + 1, now)
            record = replace(record, id=self._last_ids["events"], recorded=now)
        elif isinstance(record, Memo):
            if self.memos.get(record.key) == record.value:
                return
            self.memos[record.key] = record.value
        self._buffer.add(record)
        filling = self._buffer.sample_bytes > _COMMIT_BYTES and self._failure is None
        if filling or not isinstance(record, Block | LazyMemo):
            self._due.set()

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Run a query off the event loop. It sees what was put before the last `flush`."""

        def run() -> T:
            with self.database.read() as connection:
                return query(connection)

        return await asyncio.to_thread(run)

    async def write(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run one of the writer's methods on the writer's thread."""
        job = self._thread.submit(partial(work, *arguments))
        try:
            return await asyncio.wrap_future(job)
        except (DBAPIError, sqlite3.Error) as error:
            self.database.damaged |= is_damage(error)
            raise OperationError(str(cause(error))) from error

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_EVERY_S if self._failure else COMMIT_EVERY_S):
                    await self._due.wait()
            await self.flush()

    async def flush(self) -> bool:
        """Commit and announce all that was put so far. False if it could not be committed."""
        # A commit that has begun must be seen through, or its samples would be written twice.
        return await asyncio.shield(self._flush())

    async def _flush(self) -> bool:
        async with self._committing:
            self._due.clear()
            self.busy_since = monotonic()
            records = self._buffer.take()
            try:
                if self.database.damaged:
                    await self._replace()
                if records:
                    await self.write(self.writer.commit, records)
                    self.commits += 1
                self._failure = None
                self._buffer.dropped = 0
            except (OperationError, OSError) as error:
                self._failure = str(error)
                self._buffer.put_back(records)
            finally:
                self.busy_since = None
                self.journal.announce(each for each in records if isinstance(each, Event))
            return self._failure is None

    async def _replace(self) -> None:
        await self.write(self.writer.replace)
        self.database.damaged = False
        for key, value in self.memos.items():
            self._buffer.add(Memo(key, value))
        self.on_replaced()
        self._due.set()

    def failing(self) -> list[Problem]:
        """Empty while commits succeed."""
        if self._failure is None:
            return []
        message = f"cannot write to {self.database.path} ({self._failure}); monitoring goes on"
        if self._buffer.dropped:
            return [Problem("store_losing", f"{message}, but the oldest samples are being lost")]
        return [Problem("store_failing", message)]

    def problems(self) -> list[Problem]:
        found = self.failing()
        if (aside := self.writer.set_aside_as) is not None and aside.exists():
            message = (
                f"the database was damaged and is now {aside}; a new one was started. "
                "Move the old file out of the data folder to clear this"
            )
            found.append(Problem("store_replaced", message))
        return found

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.database.path.parent).free

    async def close(self) -> None:
        """Raises if records are left that could not be committed."""
        try:
            # A damaged database fails once before it is replaced.
            if not await self.flush() and not await self.flush():
                raise OperationError(
                    f"the last samples were lost: cannot write to {self.database.path} "
                    f"({self._failure})"
                )
        finally:
            await self.write(self.writer.close)
            self._thread.shutdown()
            keep_room(self.database.path.parent)
            self._lock.close()
