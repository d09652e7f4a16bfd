"""Collections, their lock and their count of changes."""

import uuid
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import insert_rows, insert_unless_present
from dupwatch.db.records import CollectionRow, fetch, fetch_one, select
from dupwatch.db.schema import collections, stale_texts

_ROWS = select(CollectionRow, collections)


def find(conn: sa.Connection, name: str) -> CollectionRow | None:
    return fetch_one(conn, CollectionRow, _ROWS.where(collections.c.name == name))


def get(conn: sa.Connection, collection_id: int) -> CollectionRow:
    return fetch(conn, CollectionRow, _ROWS.where(collections.c.id == collection_id))[0]


def every(conn: sa.Connection) -> list[CollectionRow]:
    return fetch(conn, CollectionRow, _ROWS.order_by(collections.c.name))


def ensure(conn: sa.Connection, name: str) -> int:
    """The id of a collection, which is created if it is new."""
    while (found := find(conn, name)) is None:
        insert_unless_present(conn, collections, name=name, cache_key=uuid.uuid4().hex)
    return found.id


def lock(conn: sa.Connection, collection_id: int) -> CollectionRow:
    """Hold off every other change to the collection until the transaction ends."""
    query = _ROWS.where(collections.c.id == collection_id)
    return fetch(conn, CollectionRow, query.with_for_update(key_share=True))[0]


def update(conn: sa.Connection, collection_id: int, **values: Any) -> None:
    conn.execute(collections.update().where(collections.c.id == collection_id).values(**values))


def note_change(conn: sa.Connection, collection_id: int, stale_keys: Iterable[int] = ()) -> int:
    """Take the lock, count one more revision, and leave these texts for the next run."""
    revision = lock(conn, collection_id).revision + 1
    update(conn, collection_id, revision=revision)
    rows = ((collection_id, revision, key) for key in sorted(set(stale_keys)))
    insert_rows(conn, stale_texts, ("collection_id", "revision", "text_key"), rows)
    return revision


def stale_keys(conn: sa.Connection, collection_id: int, after: int = 0) -> set[int]:
    chosen = (stale_texts.c.collection_id == collection_id) & (stale_texts.c.revision > after)
    return set(conn.scalars(sa.select(stale_texts.c.text_key).where(chosen)))


def mark_published(conn: sa.Connection, collection_id: int, revision: int, version: int, threshold: float) -> None:
    update(conn, collection_id, published_revision=revision, published_version=version, published_threshold=threshold)
    seen = (stale_texts.c.collection_id == collection_id) & (stale_texts.c.revision <= revision)
    conn.execute(stale_texts.delete().where(seen))
