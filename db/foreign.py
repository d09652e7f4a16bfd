"""Reads a query's rows from a user's own database, and never writes to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

FETCHED_ROWS = 2_000
type Span = tuple[Any, Any]


class BadSource(Exception):
    """The URL or the query is wrong, so trying again will not help."""


class SourceUnavailable(Exception):
    """The database could not be reached, or went away."""


def checked_url(url: str) -> sa.URL:
    """No message repeats the URL, in case there is a password in it."""
    try:
        parsed = sa.make_url(url)
    except sa.exc.ArgumentError, ValueError:
        raise BadSource("the source is not a database URL such as postgresql://user@host/name") from None
    in_query = any(
        word in f"{key}={value}".lower()
        for key, value in parsed.query.items()
        for word in ("password=", "passwd=", "pwd=")
    )
    if parsed.password or in_query:
        raise BadSource("the source's URL holds a password, which would be stored with the job")
    return parsed.set(drivername="postgresql+psycopg") if parsed.drivername in ("postgres", "postgresql") else parsed


class ForeignQuery:
    def __init__(self, url: str, password: str | None, query: str) -> None:
        parsed = checked_url(url)
        if parsed.get_backend_name() == "sqlite":
            if not Path(parsed.database or "").is_file():
                raise BadSource(f"there is no SQLite database at {parsed.database}")
            parsed = parsed.set(database=f"file:{quote(parsed.database or '')}", query={"mode": "ro", "uri": "true"})
        elif password:
            parsed = parsed.set(password=password)
        self._password = password
        try:
            self._engine = sa.create_engine(parsed, poolclass=sa.NullPool, hide_parameters=True)
        except (ImportError, sa.exc.ArgumentError) as error:
            raise BadSource(f"cannot use a {parsed.drivername} source: {self._told(error)}") from None
        # The colons are the user's, not parameters; the line end closes a final comment.
        self._source = sa.text("(" + query.strip().rstrip(";").replace(":", "\\:") + "\n) dupwatch_source")

    def names(self) -> list[str]:
        with self._connection() as connection:
            return list(connection.execute(self._select(["*"]).where(sa.false())).keys())

    def stamps(self, id_column: str, stamp_column: str) -> Iterator[Sequence[Any]]:
        """The id and stamp of each row that has a stamp, in the database's order of stamps."""
        stamp: sa.ColumnClause[Any] = sa.column(stamp_column)
        statement = self._select([sa.column(id_column), stamp]).where(stamp.is_not(None))
        return self._stream(statement.order_by(stamp, sa.column(id_column)))

    def rows(self, names: Sequence[str]) -> Iterator[Sequence[Any]]:
        return self._stream(self._select([sa.column(name) for name in names]))

    def rows_stamped(self, names: Sequence[str], stamp_column: str, spans: Sequence[Span]) -> Iterator[Sequence[Any]]:
        """The rows whose stamp is in one of the spans, ends included, or is missing."""
        stamp: sa.ColumnClause[Any] = sa.column(stamp_column)
        inside = [stamp.between(_untyped(first), _untyped(last)) for first, last in spans]
        statement = self._select([sa.column(name) for name in names])
        return self._stream(statement.where(sa.or_(stamp.is_(None), *inside)))

    def _select(self, columns: Sequence[Any]) -> sa.Select:
        return sa.select(*columns).select_from(self._source)

    def _stream(self, statement: sa.Select) -> Iterator[Sequence[Any]]:
        with self._connection() as connection:
            yield from connection.execution_options(yield_per=FETCHED_ROWS).execute(statement)

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            connection = self._engine.connect()
        except sa.exc.SQLAlchemyError as error:
            raise SourceUnavailable(f"cannot connect to the source: {self._told(error)}") from None
        try:
            with connection:
                if self._engine.name == "postgresql":
                    connection.execution_options(postgresql_readonly=True)
                yield connection
        except sa.exc.DBAPIError as error:
            # SQLite calls a misspelt column an operational error too.
            passing = isinstance(error, sa.exc.OperationalError) and (
                self._engine.name != "sqlite" or "locked" in str(error.orig)
            )
            fault = SourceUnavailable if passing or error.connection_invalidated else BadSource
            raise fault(f"the source's query failed: {self._told(error)}") from None

    def _told(self, error: Exception) -> str:
        message = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
        return message.replace(self._password, "***") if self._password else message


def _untyped(value: Any) -> sa.BindParameter[Any]:
    """A stamp goes back exactly as the driver gave it."""
    return sa.bindparam(None, value, type_=sa.types.NullType())
