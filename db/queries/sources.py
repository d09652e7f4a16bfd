"""What is kept about a source besides its items: its rejected rows, its watermark and its files' listings."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows, stored_time
from dupwatch.db.records import fetch, select
from dupwatch.db.schema import collections, listings, rejects, watermarks
from dupwatch.db.schema.inputs import readings
from dupwatch.db.store import now


def add_rejects(
    conn: sa.Connection, collection_id: int, source: str, job_id: int, rows: Iterable[Sequence[Any]]
) -> None:
    """Each row is a line, an id, a cause and an excerpt."""
    shared = (collection_id, source, job_id, stored_time(conn, now(conn)))
    columns = ("collection_id", "source", "job_id", "rejected_at", "line", "external_id", "cause", "excerpt")
    insert_rows(conn, rejects, columns, ((*shared, *row) for row in rows))


def clear_rejects(
    conn: sa.Connection, collection_id: int, source: str | None = None, ids: Iterable[str] | None = None
) -> int:
    query = rejects.delete().where(rejects.c.collection_id == collection_id)
    if source is not None:
        query = query.where(rejects.c.source == source)
    if ids is not None:
        query = query.where(among(conn, rejects.c.external_id, ids))
    return conn.execute(query).rowcount


def clear_repeated_rejects(
    conn: sa.Connection, collection_id: int, source: str, job_id: int, excerpts: Iterable[str]
) -> None:
    """Earlier jobs' rejects of these rows, which have no id to be known by."""
    own = (rejects.c.collection_id == collection_id) & (rejects.c.source == source)
    earlier = rejects.c.external_id.is_(None) & rejects.c.job_id.is_distinct_from(job_id)
    conn.execute(rejects.delete().where(own, earlier, among(conn, rejects.c.excerpt, excerpts)))


def excerpts(conn: sa.Connection, collection_id: int) -> Sequence[str]:
    own = (rejects.c.collection_id == collection_id) & rejects.c.excerpt.is_not(None)
    return conn.scalars(sa.select(rejects.c.excerpt).where(own)).all()


def erase_excerpts(conn: sa.Connection, collection_id: int, erased: Iterable[str]) -> None:
    own = (rejects.c.collection_id == collection_id) & among(conn, rejects.c.excerpt, erased)
    conn.execute(rejects.update().where(own).values(excerpt=None))


def _of(collection_id: int, source: str) -> sa.ColumnElement[bool]:
    return (watermarks.c.collection_id == collection_id) & (watermarks.c.source == source)


def watermark(conn: sa.Connection, collection_id: int, source: str) -> Any:
    return conn.scalar(sa.select(watermarks.c.watermark).where(_of(collection_id, source)))


def set_watermark(conn: sa.Connection, collection_id: int, source: str, value: Any) -> None:
    conn.execute(watermarks.delete().where(_of(collection_id, source)))
    conn.execute(watermarks.insert().values(collection_id=collection_id, source=source, watermark=value))


class Listing(NamedTuple):
    id: int
    folder: str
    id_seed: str
    sample: list[int]


def listings_of(conn: sa.Connection, collection_id: int, source: str) -> list[Listing]:
    """The newest first."""
    own = (listings.c.collection_id == collection_id) & (listings.c.source == source)
    query = select(Listing, listings).where(own).order_by(listings.c.id.desc())
    return fetch(conn, Listing, query)


def replace_listings(conn: sa.Connection, outdated: Iterable[Listing], **new: Any) -> None:
    conn.execute(listings.delete().where(among(conn, listings.c.id, (listing.id for listing in outdated))))
    conn.execute(listings.insert().values(**new))


def readings_of(conn: sa.Connection, collection: str) -> Sequence[dict[str, list[str]]]:
    """The newest first."""
    query = sa.select(readings.c.reading).join(collections).where(collections.c.name == collection)
    return conn.scalars(query.order_by(readings.c.id.desc())).all()


def note_reading(conn: sa.Connection, collection_id: int, reading: dict[str, list[str]]) -> None:
    if (
        reading
        not in conn.scalars(sa.select(readings.c.reading).where(readings.c.collection_id == collection_id)).all()
    ):
        conn.execute(readings.insert().values(collection_id=collection_id, reading=reading))
