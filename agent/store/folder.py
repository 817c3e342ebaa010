"""The data folder as a whole: who owns it, backups, and what becomes of a damaged database."""

import fcntl
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from sqlalchemy import Engine, insert, select
from sqlalchemy.exc import DBAPIError

from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.store import schema
from offnorm.agent.store.database import FILE_NAME, cause, reading_engine, revision_of

LOCK_NAME = "agent.lock"
_ROOM_NAME = "reserved"
_ROOM_BYTES = 256 << 10
# What people said and what was learned. Samples stay in the damaged file: they are most of it.
_WORTH_SAVING = (
    schema.models,
    schema.model_files,
    schema.alarms,
    schema.marks,
    schema.memos,
    schema.events,
)


def claim(data_dir: Path) -> IO[bytes]:
    """Become the folder's only writer, until the returned file is closed or the process ends."""
    try:
        data_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        lock = (data_dir / LOCK_NAME).open("ab")
    except OSError as error:
        raise InputError(f"data_dir: cannot write to {data_dir}: {error.strerror}") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise InputError(f"an agent is already running on {data_dir}; stop it first") from None
    (data_dir / _ROOM_NAME).unlink(missing_ok=True)
    return lock


def keep_room(data_dir: Path) -> None:
    """SQLite needs a little room even to open, so a stopped agent holds some for its next start."""
    with suppress(OSError):
        (data_dir / _ROOM_NAME).write_bytes(bytes(_ROOM_BYTES))


def set_aside(path: Path, why: str) -> Path:
    """Rename a database, with its write-ahead log, to a name that nothing has yet."""
    number = 1
    while any(path.parent.glob(f"{path.stem}.{why}-{number}{path.suffix}*")):
        number += 1
    aside = path.with_name(f"{path.stem}.{why}-{number}{path.suffix}")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def salvage(damaged: Path, engine: Engine) -> None:
    """Copy what can still be read of the small tables."""
    source = reading_engine(damaged)
    for table in _WORTH_SAVING:
        with engine.begin() as new, suppress(DBAPIError, ValueError), source.connect() as old:
            for row in old.execute(select(table)).mappings():
                new.execute(insert(table), dict(row))


def copy_database(source: Path, target: Path) -> None:
    """A checked copy of one moment, made while the agent goes on. It appears only when whole."""
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with (
            closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as old,
            closing(sqlite3.connect(partial)) as new,
        ):
            old.backup(new)
            new.execute("PRAGMA journal_mode = DELETE")
            (verdict,) = new.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(f"it is damaged ({' '.join(verdict.split())})")
        partial.rename(target)
    except sqlite3.Error as error:
        raise OperationError(f"cannot copy {source} to {target}: {error}") from None
    finally:
        partial.unlink(missing_ok=True)


def restore_database(backup: Path, data_dir: Path) -> Path | None:
    """Returns the new name of the database that was there, if one was."""
    try:
        with reading_engine(backup).connect() as connection:
            if revision_of(connection, backup) is None:
                raise InputError(f"{backup} is empty")
    except DBAPIError as error:
        raise InputError(f"{backup} is not a backup: {cause(error)}") from None
    path, incoming = data_dir / FILE_NAME, data_dir / f".{FILE_NAME}.incoming"
    with claim(data_dir):
        copy_database(backup, incoming)
        if os.geteuid() == 0:  # the service has its own account, and must be able to write
            owner = data_dir.stat()
            for ours in (incoming, data_dir / LOCK_NAME):
                os.chown(ours, owner.st_uid, owner.st_gid)
        # Even with no database there: SQLite would play a log that was left over the restored one.
        kept = set_aside(path, "replaced")
        incoming.rename(path)
    return kept if kept.exists() else None
