"""A store in a SQLite file."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dupwatch.db.store.errors import StoreError

OLDEST_VERSION = (3, 35)  # The first with RETURNING.
BUSY_SECONDS = 600
READER_PATIENCE_SECONDS = 30
PRAGMAS = (
    "journal_size_limit = 33554432",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "cache_size = -65536",
    "analysis_limit = 1000",
)


def engine(url: sa.URL) -> sa.Engine:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise StoreError(
            f"this Python has SQLite {'.'.join(map(str, sqlite3.sqlite_version_info))}, and dupwatch needs"
            f" {'.'.join(map(str, OLDEST_VERSION))} or later. Use another build of Python, or PostgreSQL."
        )
    arguments = {"timeout": BUSY_SECONDS, "isolation_level": None}
    made = sa.create_engine(url, hide_parameters=True, connect_args=arguments)
    sa.event.listen(made, "connect", _prepare)
    sa.event.listen(made, "handle_error", lambda context: _explain(Path(url.database or ""), context))
    return made


def empty_log(url: sa.URL) -> None:
    """The write-ahead log keeps deleted rows until it is copied into the database and cut off."""
    deadline = time.monotonic() + READER_PATIENCE_SECONDS
    with closing(sqlite3.connect(url.database or "", timeout=0.2)) as connection:
        # Short tries, since writers are held off for as long as one waits.
        while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                raise StoreError(
                    "the rows are deleted, but another program's open transaction keeps their text in"
                    " the database's files. Repeat this command once that has ended."
                )
            time.sleep(0.2)


def _explain(path: Path, context: sa.engine.ExceptionContext) -> StoreError | None:
    """SQLite says only "unable to open" or "readonly database", whatever is in the way."""
    code = getattr(context.original_exception, "sqlite_errorcode", 0) & 0xFF
    if code not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
        return None
    path = path.absolute()
    if not path.parent.is_dir():
        cause = f"there is no folder {path.parent}"
    elif not os.access(path.parent, os.W_OK):
        cause = f"the folder {path.parent} is read-only, and SQLite must write its log there, even to read"
    elif path.exists() and not os.access(path, os.W_OK):
        cause = "the file is read-only"
    else:
        return None
    return StoreError(f"cannot use the database {path}: {cause}. DUPWATCH_DATABASE_URL can name another.")


def _prepare(connection: sqlite3.Connection, _: Any) -> None:
    _switch_to_wal(connection)
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """The switch starts as a reader, so SQLite's own timeout does not wait for another writer."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
