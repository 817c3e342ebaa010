"""Opening the SQLite file: for the one writer, and for any number of readers."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.store.schema import REVISION

FILE_NAME = "offnorm.db"

# Short, because an alarm waits this long for a locked database before it is announced anyway.
_WRITER_PATIENCE_S = 0.5
_WRITER_PRAGMAS = """
    PRAGMA auto_vacuum = INCREMENTAL;  -- ignored unless it comes before WAL
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;  -- commits are few, and an alarm must survive a power cut
    PRAGMA secure_delete = FAST;  -- some builds write zeros over every pruned page
    PRAGMA cache_size = -512;  -- KiB; the writer appends, and seldom needs a page again
    PRAGMA wal_autocheckpoint = 1800;  -- pages; one that is pruned and reused is then copied once
    PRAGMA journal_size_limit = 8388608;
"""


def cause(error: BaseException) -> BaseException:
    """SQLite's own error, without the statement and values that SQLAlchemy wraps around it."""
    return error.orig if isinstance(error, DBAPIError) and error.orig else error


def is_damage(error: BaseException) -> bool:
    name = getattr(cause(error), "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def writing_engine(path: Path) -> Engine:
    """One connection, which also makes the checkpoints: two can race in SQLite before 3.51.3."""

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=_WRITER_PATIENCE_S, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(_WRITER_PRAGMAS)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    return _engine(connect, StaticPool, "BEGIN IMMEDIATE")


def reading_engine(path: Path) -> Engine:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None
        )

    return _engine(connect, NullPool, "BEGIN")


def _engine(connect: Any, pool: Any, begin: str) -> Engine:
    engine = create_engine("sqlite://", creator=connect, poolclass=pool)
    # The driver's own transactions leave DDL out, so a failed migration would stay half done.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine


def revision_of(connection: Connection, path: Path) -> str | None:
    """None for a file with nothing in it yet."""
    names = connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars().all()
    if not names:
        return None
    if not {"alembic_version", "segments"} <= set(names):
        raise InputError(f"{path} is another program's database; choose another data_dir")
    revision = str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar())
    if revision > REVISION:
        raise InputError(f"{path} was written by a newer offnorm; upgrade, or restore a backup")
    return revision


def migrate(connection: Connection) -> None:
    # Imported here: most starts find the schema up to date, and Alembic costs time and memory.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "offnorm.agent.store:migrations")
    command.upgrade(config, "head")


class Database:
    """Read-only access, from any thread or process, whether the agent runs or not."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / FILE_NAME
        self.damaged = False
        self._engine = reading_engine(self.path)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view. Keep it short: the write-ahead log grows while it is open."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            self.damaged |= is_damage(error)
            raise OperationError(f"cannot read {self.path}: {cause(error)}") from error

    def is_ready(self) -> bool:
        """Whether the agent has run here yet."""
        if not self.path.exists():
            return False
        with self.read() as connection:
            revision = revision_of(connection, self.path)
        if revision not in (None, REVISION):
            raise InputError(f"{self.path} is from an older offnorm; `offnorm run` upgrades it")
        return revision is not None
