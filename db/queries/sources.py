"""What is kept about a source besides its items: rejected rows, watermarks, listings and readings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows, stored_time
from dupwatch.db.records import fetch, select
from dupwatch.db.schema import (
    collections,
    former_texts,
    labels,
    listings,
    rejects,
    replaced_labels,
    reviews,
    watermarks,
)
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


# What follows keeps labels and reviews attached to items that are read anew, under other ids or with fuller texts.


def whole_labels(conn: sa.Connection, label_ids: Iterable[int]) -> list[dict[str, Any]]:
    return [row._asdict() for row in conn.execute(labels.select().where(among(conn, labels.c.id, label_ids)))]


def add_labels(conn: sa.Connection, rows: Iterable[Mapping[str, Any]]) -> None:
    """As `whole_labels` gave them. They get new ids, as every label does that changes."""
    if new := [{name: value for name, value in row.items() if name != "id"} for row in rows]:
        conn.execute(labels.insert(), new)


def remove_labels(conn: sa.Connection, label_ids: Iterable[int]) -> None:
    """With those that they replaced, whose texts a purge could no longer find."""
    chosen = among(conn, labels.c.id, label_ids)
    pair = ("collection_id", "left_hash", "right_hash")
    theirs = sa.tuple_(*replaced_labels.c[pair]).in_(sa.select(*labels.c[pair]).where(chosen))
    conn.execute(replaced_labels.delete().where(theirs))
    conn.execute(labels.delete().where(chosen))


def rekey_reviews(conn: sa.Connection, collection_id: int, changes: Mapping[int, int]) -> None:
    """So that they still count as reviews of the present texts. A change is the XOR of an item's old and new key."""
    query = sa.select(reviews.c.id, reviews.c.item_id, reviews.c.other_id, reviews.c.texts)
    rekeyed = [
        {"row_id": review, "texts": texts ^ changes.get(item, 0) ^ changes.get(other, 0)}
        for review, item, other, texts in conn.execute(query.where(reviews.c.collection_id == collection_id))
        if item in changes or other in changes
    ]
    if rekeyed:
        conn.execute(reviews.update().where(reviews.c.id == sa.bindparam("row_id")), rekeyed)


def rename_items(conn: sa.Connection, collection_id: int, renamed: Mapping[str, str]) -> None:
    """Wherever an item's id outlives the item. No new id may be an old one too."""
    sides = (table.c[side] for table in (labels, replaced_labels) for side in ("left_item", "right_item"))
    for column in (*sides, former_texts.c.external_id):
        table = column.table
        own = table.c.collection_id == collection_id
        keys = [key for key in table.primary_key if key.name != "collection_id"]
        found = conn.execute(sa.select(column.label("old"), *keys).where(own, among(conn, column, renamed))).all()
        if found:
            row = sa.and_(own, *(key == sa.bindparam(f"its_{key.name}") for key in keys))
            changes = [
                {"new": renamed[old], **{f"its_{key.name}": value for key, value in zip(keys, values, strict=True)}}
                for old, *values in found
            ]
            conn.execute(table.update().where(row).values({column: sa.bindparam("new")}), changes)
