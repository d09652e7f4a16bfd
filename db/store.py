"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dupwatch.db.schema import REVISION, UtcTime

# Named after the product, since the database may hold another program's Alembic history.
VERSION_TABLE = "dupwatch_version"
SQLITE_BUSY_SECONDS = 600
READER_PATIENCE_SECONDS = 30
SQLITE_PRAGMAS = (
    "journal_size_limit = 33554432",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "cache_size = -65536",
    "analysis_limit = 1000",
)


class StoreError(Exception):
    """The database cannot serve as a store."""


class BadAddress(StoreError):
    """The URL names no kind of database that can be a store."""


class Store:
    """The database, created or upgraded on first use."""

    def __init__(self, url: str, idle_seconds: float = 120) -> None:
        self.engine = _engine(url, idle_seconds)
        self.is_local = self.engine.dialect.name == "sqlite"
        self._migrate()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the database throughout."""
        with self.engine.connect() as conn:
            if self.is_local:
                conn.exec_driver_sql("BEGIN")
            else:
                conn.execution_options(isolation_level="REPEATABLE READ")
            yield conn

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as conn:
            if self.is_local:
                # A transaction that starts as a reader cannot wait for the write lock later.
                conn.exec_driver_sql("BEGIN IMMEDIATE")
            yield conn

    def empty_log(self) -> None:
        """SQLite's write-ahead log keeps deleted rows until it is copied into the database and cut off."""
        if not self.is_local:
            return
        deadline = time.monotonic() + READER_PATIENCE_SECONDS
        with closing(sqlite3.connect(self.engine.url.database or "", timeout=0.2)) as connection:
            # Short tries, since writers are held off for as long as one waits.
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise StoreError(
                        "the rows are deleted, but another program's open transaction keeps their text in"
                        " the database's files. Repeat this command once that has ended."
                    )
                time.sleep(0.2)

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        with self.read() as conn:
            found = None
            if sa.inspect(conn).has_table(VERSION_TABLE):
                found = conn.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if found == REVISION:
            return
        if found is not None and found > REVISION:
            raise StoreError(f"this store has format {found}, from a newer dupwatch: upgrade dupwatch")
        from dupwatch.db.migrations import upgrade

        with self.write() as conn:
            upgrade(conn)


def now(conn: sa.Connection) -> datetime:
    """The database's clock: the only one that all workers share."""
    clock = sa.func.clock_timestamp()
    if conn.dialect.name == "sqlite":
        clock = sa.func.strftime("%Y-%m-%d %H:%M:%f", "now")
    return conn.execute(sa.select(sa.type_coerce(clock, UtcTime))).scalar_one()


def _engine(address: str, idle_seconds: float) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except sa.exc.ArgumentError, ValueError:
        raise BadAddress("the database URL is not of the form postgresql://... or sqlite:///...") from None
    if "@" in (url.host or ""):  # The rest of the password would be shown as the host.
        raise BadAddress("the password in the database URL has an @: write it as %40")
    # Parameters hold users' texts, which would reach logs and job rows through error messages.
    if url.get_backend_name() == "sqlite":
        arguments = {"timeout": SQLITE_BUSY_SECONDS, "isolation_level": None}
        engine = sa.create_engine(url, hide_parameters=True, connect_args=arguments)
        sa.event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise BadAddress(f"the store must be SQLite or PostgreSQL, not {url.get_backend_name()}")
    # The timeout frees the locks of a frozen worker. Planning each query anew suits lists of any length.
    options = f"-c idle_in_transaction_session_timeout={int(idle_seconds * 1000)} -c jit=off"
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        connect_args={
            "options": f"{options} {url.query.get('options', '')}",
            "connect_timeout": 10,
            "prepare_threshold": None,
        },
    )


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    _switch_to_wal(connection)
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """The switch starts as a reader, so SQLite's own timeout does not wait for another writer."""
    deadline = time.monotonic() + SQLITE_BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
