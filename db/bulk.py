"""Moves many rows at once, each database in its own quickest way."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

ANALYSE_AFTER_ROWS = 5_000


def among(conn: sa.Connection, column: sa.ColumnElement[Any], values: Iterable[Any]) -> sa.ColumnElement[bool]:
    """`column IN values` as one parameter, since both databases limit their number."""
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    if conn.dialect.name == "sqlite":
        return column.in_(sa.select(sa.func.json_each(json.dumps(listed)).table_valued("value").c.value))
    return column.in_(sa.select(sa.func.unnest(sa.literal(listed, sa.ARRAY(column.type)))))


def insert_rows(conn: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert tuples with no conversion on the way: pass times through `stored_time`."""
    names = ", ".join(columns)
    cursor: Any = conn.connection.cursor()
    if conn.dialect.name == "sqlite":
        cursor.executemany(f"INSERT INTO {table.name} ({names}) VALUES ({', '.join('?' * len(columns))})", rows)
    else:
        with cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    if cursor.rowcount >= ANALYSE_AFTER_ROWS:
        analyse(conn, table, added=cursor.rowcount)


def analyse(conn: sa.Connection, table: sa.Table, added: int) -> None:
    """Refresh PostgreSQL's statistics when a load has outdated them, or its next plans scan the table."""
    if conn.dialect.name == "postgresql":
        known = conn.scalar(sa.text(f"SELECT reltuples FROM pg_class WHERE oid = '{table.name}'::regclass"))
        if added > known / 5:
            conn.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name}")


def stored_time(conn: sa.Connection, moment: datetime) -> str:
    """A UTC time as `insert_rows` needs it."""
    plain = moment.replace(tzinfo=None).isoformat(" ", "microseconds")
    return plain if conn.dialect.name == "sqlite" else f"{plain}+00"


def fetch_binary(conn: sa.Connection, query: sa.Select) -> Sequence[Any]:
    """Rows with large values. PostgreSQL would send them as hexadecimal text unless asked otherwise."""
    if conn.dialect.name == "sqlite":
        return conn.execute(query).all()
    compiled = query.compile(conn)
    cursor: Any = conn.connection.cursor()
    return cursor.execute(str(compiled), compiled.params, binary=True).fetchall()


def fetch_blob(conn: sa.Connection, query: sa.Select) -> bytes | None:
    return next((row[0] for row in fetch_binary(conn, query)), None)


def insert_unless_present(conn: sa.Connection, table: sa.Table, **values: Any) -> int | None:
    """Insert a row and give its id, or None if a unique column already has that value."""
    if conn.dialect.name == "sqlite":
        from sqlalchemy.dialects.sqlite import insert
    else:
        from sqlalchemy.dialects.postgresql import insert  # type: ignore[assignment]

    return conn.scalar(insert(table).values(**values).on_conflict_do_nothing().returning(table.c.id))
