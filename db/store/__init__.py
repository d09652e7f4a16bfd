"""Connections and transactions, alike on SQLite and PostgreSQL.

Both engines hide parameters: they hold users' texts, which would reach logs and job rows through error messages.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import sqlalchemy as sa

from dupwatch.db.schema import REVISION, UtcTime
from dupwatch.db.store import postgresql, sqlite
from dupwatch.db.store.errors import BadAddress, StoreError

# Named after the product, since the database may hold another program's Alembic history.
VERSION_TABLE = "dupwatch_version"
_DUPLICATE_NAME = ("42P07", "42710")  # PostgreSQL's codes, for a relation and for a type


class Store:
    """The database, created or upgraded on first use."""

    def __init__(self, url: str, idle_seconds: float = 120, schema: str | None = None) -> None:
        address = parsed_url(url)
        self.is_local = address.get_backend_name() == "sqlite"
        self.schema: str | None = None
        if self.is_local:
            self.engine = sqlite.engine(address)
        else:
            self.engine, self.schema = postgresql.engine(address, idle_seconds, schema, VERSION_TABLE)
        try:
            self._migrate()
        except Exception:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the database throughout."""
        with self._driver_errors_wrapped(), self.engine.connect() as conn:
            if self.is_local:
                conn.exec_driver_sql("BEGIN")
            else:
                conn.execution_options(isolation_level="REPEATABLE READ")
                conn.begin()  # Now, or a first query on the driver's own cursor would miss the schema.
            yield conn

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._driver_errors_wrapped(), self.engine.begin() as conn:
            if self.is_local:
                # A transaction that starts as a reader cannot wait for the write lock later.
                conn.exec_driver_sql("BEGIN IMMEDIATE")
            yield conn

    @contextmanager
    def _driver_errors_wrapped(self) -> Iterator[None]:
        """Bulk queries use the driver's own cursor. An outage or a full disk should look the same there."""
        try:
            yield
        except self.engine.dialect.loaded_dbapi.OperationalError as error:
            raise sa.exc.OperationalError(None, None, error) from error

    def empty_log(self) -> None:
        """Leave no deleted text in SQLite's files."""
        if self.is_local:
            sqlite.empty_log(self.engine.url)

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

        try:
            with self.write() as conn:
                upgrade(conn, self.schema)
        except sa.exc.DBAPIError as error:
            # No migration says IF NOT EXISTS, so each name that is taken stops it, and all is rolled back.
            said = str(error.orig).partition("\n")[0]
            if getattr(error.orig, "sqlstate", None) in _DUPLICATE_NAME or (self.is_local and "already" in said):
                raise StoreError(self._clash(said, is_new=found is None)) from None
            raise

    def _clash(self, said: str, is_new: bool) -> str:
        where = "this file" if self.is_local else f"the schema {self.schema}"
        if not is_new:
            remedy = "On PostgreSQL, run `dupwatch migrate --to-schema NAME` and set database_schema. Else rename it."
        elif self.is_local:
            remedy = "Give dupwatch a file of its own in database_url. On PostgreSQL, database_schema does that."
        else:
            remedy = "Give dupwatch a schema of its own, with the setting database_schema (DUPWATCH_DATABASE_SCHEMA)."
        return f"dupwatch needs a name that is taken in {where}: {said}. Nothing was changed. {remedy}"


def now(conn: sa.Connection) -> datetime:
    """The database's clock: the only one that all workers share."""
    clock = sa.func.clock_timestamp()
    if conn.dialect.name == "sqlite":
        clock = sa.func.strftime("%Y-%m-%d %H:%M:%f", "now")
    return conn.execute(sa.select(sa.type_coerce(clock, UtcTime))).scalar_one()


def parsed_url(address: str) -> sa.URL:
    try:
        url = sa.make_url(address)
    except sa.exc.ArgumentError, ValueError:
        raise BadAddress("the database URL is not of the form postgresql://... or sqlite:///...") from None
    if "@" in (url.host or ""):  # The rest of the password would be shown as the host.
        raise BadAddress("the password in the database URL has an @: write it as %40")
    if url.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        raise BadAddress(f"the store must be SQLite or PostgreSQL, not {url.get_backend_name()}")
    return url
