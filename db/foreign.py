"""Reads a query's rows from a user's own database, and never writes to it."""

import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

FETCHED_ROWS = 2_000
DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
MYSQL = ("mysql", "mariadb")
# Their drivers call nearly every error operational. These are a busy or stopping server, locks, and lost connections.
MYSQL_PASSING = frozenset((1021, 1037, 1040, 1041, 1047, 1053, 1203, 1205, 1213, 1226, 1317, 1412, 1927, 1969, 3024))
MYSQL_PASSING |= {0, *range(1152, 1162), *range(2000, 3000)}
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
    return parsed.set(drivername=DRIVERS.get(parsed.drivername, parsed.drivername))


class ForeignQuery:
    def __init__(self, url: str, password: str | None, query: str) -> None:
        parsed = checked_url(url)
        if parsed.get_backend_name() == "sqlite":
            if not Path(parsed.database or "").is_file():
                raise BadSource(f"there is no SQLite database at {parsed.database}")
            path = self._readable(Path(parsed.database or ""))
            parsed = parsed.set(database=f"file:{quote(str(path))}", query={"mode": "ro", "uri": "true"})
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

    def stamps(self, id_columns: Sequence[str], stamp_column: str) -> Iterator[Sequence[Any]]:
        """The id and stamp of each row that has a stamp, in the database's order of stamps."""
        stamp: sa.ColumnClause[Any] = sa.column(stamp_column)
        ids: list[sa.ColumnClause[Any]] = [sa.column(name) for name in id_columns]
        return self._stream(self._select([*ids, stamp]).where(stamp.is_not(None)).order_by(stamp, *ids))

    def rows(self, names: Sequence[str]) -> Iterator[Sequence[Any]]:
        return self._stream(self._select([sa.column(name) for name in names]))

    def rows_stamped(self, names: Sequence[str], stamp_column: str, spans: Sequence[Span]) -> Iterator[Sequence[Any]]:
        """The rows whose stamp is in one of the spans, ends included, or is missing."""
        stamp: sa.ColumnClause[Any] = sa.column(stamp_column)
        inside = [stamp.between(_untyped(first), _untyped(last)) for first, last in spans]
        statement = self._select([sa.column(name) for name in names])
        return self._stream(statement.where(sa.or_(stamp.is_(None), *inside)))

    def _readable(self, path: Path) -> Path:
        """To read in WAL mode, SQLite must make files beside the database. Where it cannot, a copy is read.

        `immutable=1` would miss what is in the log, and give wrong rows if a writer came.
        """
        try:
            with closing(sqlite3.connect(f"file:{quote(str(path))}?mode=ro", uri=True)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                return path
        else:
            return path
        folder = Path(tempfile.mkdtemp(prefix="dupwatch-source-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        path = path.resolve()
        before = _sqlite_files(path)
        try:
            for file in before:
                shutil.copyfile(file, folder / file.name)
        except PermissionError as error:
            raise BadSource(f"cannot read {error.filename}: {error.strerror}") from None
        if _sqlite_files(path) != before:
            raise SourceUnavailable("the SQLite source was written to while it was copied")
        return folder / path.name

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
            fault = BadSource if self._engine.name in MYSQL and not self._passes(error) else SourceUnavailable
            raise fault(f"cannot connect to the source: {self._told(error)}") from None
        try:
            with connection:
                if self._engine.name == "postgresql":
                    connection.execution_options(postgresql_readonly=True)
                    if self._engine.driver == "psycopg":
                        _keep_endless_dates(connection.connection.driver_connection)
                elif self._engine.name in MYSQL:
                    connection.exec_driver_sql("START TRANSACTION READ ONLY")
                yield connection
        except sa.exc.DBAPIError as error:
            fault = SourceUnavailable if self._passes(error) or error.connection_invalidated else BadSource
            raise fault(f"the source's query failed: {self._told(error)}") from None

    def _passes(self, error: Exception) -> bool:
        """Whether trying again may help. SQLite and MariaDB call a misspelt column an operational error too."""
        if not isinstance(error, sa.exc.OperationalError) or error.orig is None:
            return False
        if self._engine.name in MYSQL:
            return next(iter(error.orig.args), 0) in MYSQL_PASSING
        return self._engine.name != "sqlite" or "locked" in str(error.orig)

    def _told(self, error: Exception) -> str:
        message = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
        return message.replace(self._password, "***") if self._password else message


def _untyped(value: Any) -> sa.BindParameter[Any]:
    """A stamp goes back exactly as the driver gave it."""
    return sa.bindparam(None, value, type_=sa.types.NullType())


def _sqlite_files(path: Path) -> dict[Path, tuple[int, int]]:
    files = (path.with_name(path.name + ending) for ending in ("", "-wal", "-journal"))
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()}


def _keep_endless_dates(connection: Any) -> None:
    """Python has no date for `-infinity` or the year 10000, so those come as their text."""
    from psycopg import DataError, adapt, adapters, pq

    class DateOrText(adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._usual = adapters.get_loader(oid, pq.Format.TEXT)(oid, context)  # type: ignore[misc]

        def load(self, data: Any) -> Any:
            try:
                return self._usual.load(data)
            except DataError:
                return bytes(data).decode()

    for kind in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(kind, DateOrText)
