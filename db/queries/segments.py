"""Segments as bytes: blocks of rows that are read and written whole."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, fetch_binary
from dupwatch.db.records import Segment, fetch, select
from dupwatch.db.schema import segment_data, segments

_KEYS_AT_ONCE = 32  # Segments.


def every(conn: sa.Connection, collection_id: int) -> list[Segment]:
    """Oldest first, staged ones included."""
    query = select(Segment, segments).where(segments.c.collection_id == collection_id)
    return fetch(conn, Segment, query.order_by(segments.c.id))


def add(conn: sa.Connection, text_keys: bytes, data: bytes, **columns: Any) -> None:
    insert = segments.insert().values(stamp=uuid.uuid4().hex, **columns)
    segment_id = conn.scalar(insert.returning(segments.c.id))
    conn.execute(segment_data.insert().values(segment_id=segment_id, text_keys=text_keys, data=data))


def text_keys(conn: sa.Connection, segment_ids: Iterable[int]) -> Iterator[bytes]:
    """Of each segment, in the order given."""
    for some in batched(segment_ids, _KEYS_AT_ONCE, strict=False):
        yield from _column(conn, some, segment_data.c.text_keys)


def data(conn: sa.Connection, segment_id: int) -> bytes:
    return _column(conn, [segment_id], segment_data.c.data)[0]


def _column(conn: sa.Connection, segment_ids: Sequence[int], column: sa.Column[Any]) -> list[bytes]:
    own = segment_data.c.segment_id
    found = dict(fetch_binary(conn, sa.select(own, column).where(among(conn, own, segment_ids))))
    if gone := set(segment_ids) - found.keys():
        raise LookupError(f"segment {min(gone)} was removed while it was being read")
    return [found[segment_id] for segment_id in segment_ids]


def remove(conn: sa.Connection, segment_ids: Iterable[int]) -> None:
    conn.execute(segments.delete().where(among(conn, segments.c.id, segment_ids)))


def publish(conn: sa.Connection, job_id: int, kinds: Sequence[str]) -> None:
    conn.execute(segments.update().where(segments.c.job_id == job_id, segments.c.kind.in_(kinds)).values(job_id=None))
