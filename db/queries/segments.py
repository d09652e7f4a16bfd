"""Segments as bytes: blocks of rows that are read and written whole."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, fetch_blob
from dupwatch.db.records import Segment, fetch, select
from dupwatch.db.schema import segment_data, segments


def every(conn: sa.Connection, collection_id: int) -> list[Segment]:
    """Oldest first, staged ones included."""
    query = select(Segment, segments).where(segments.c.collection_id == collection_id)
    return fetch(conn, Segment, query.order_by(segments.c.id))


def add(conn: sa.Connection, text_keys: bytes, data: bytes, **columns: Any) -> None:
    insert = segments.insert().values(stamp=uuid.uuid4().hex, **columns)
    segment_id = conn.scalar(insert.returning(segments.c.id))
    conn.execute(segment_data.insert().values(segment_id=segment_id, text_keys=text_keys, data=data))


def text_keys(conn: sa.Connection, segment_id: int) -> bytes:
    return _column(conn, segment_id, segment_data.c.text_keys)


def data(conn: sa.Connection, segment_id: int) -> bytes:
    return _column(conn, segment_id, segment_data.c.data)


def _column(conn: sa.Connection, segment_id: int, column: sa.Column[Any]) -> bytes:
    value = fetch_blob(conn, sa.select(column).where(segment_data.c.segment_id == segment_id))
    if value is None:
        raise LookupError(f"segment {segment_id} was removed while it was being read")
    return value


def remove(conn: sa.Connection, segment_ids: Iterable[int]) -> None:
    conn.execute(segments.delete().where(among(conn, segments.c.id, segment_ids)))


def publish(conn: sa.Connection, job_id: int, kinds: Sequence[str]) -> None:
    conn.execute(segments.update().where(segments.c.job_id == job_id, segments.c.kind.in_(kinds)).values(job_id=None))
