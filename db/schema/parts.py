"""The kinds of column and table that the schema is made of."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


class UtcTime(sa.TypeDecorator[datetime]):
    """Times that come back in UTC from both databases: SQLite drops the zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))

    process_result_value = process_bind_param
    python_type = datetime


class Word(sa.TypeDecorator[StrEnum]):
    impl = sa.Text
    cache_ok = True

    def __init__(self, words: type[StrEnum]) -> None:
        super().__init__()
        self.words = words

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return None if value is None else self.words(value)


# Only a column typed INTEGER counts up by itself in SQLite.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, kind: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default) if default else None)


def owner(name: str, table: str, **options: Any) -> sa.Column[Any]:
    """A reference to the row that this one is deleted with."""
    options.setdefault("nullable", False)
    return sa.Column(name, Id, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def numbered(name: str, *parts: Any) -> sa.Table:
    """A table whose ids are never used twice."""
    return sa.Table(name, metadata, sa.Column("id", Id, primary_key=True), *parts, sqlite_autoincrement=True)


def only_one(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, unique=True, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
