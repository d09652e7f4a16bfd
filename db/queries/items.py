"""Items, and the texts that identical items share."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows
from dupwatch.db.records import Item, ItemKey, fetch, select
from dupwatch.db.schema import items

TEXT = (items.c.title + sa.func.coalesce("\n\n" + items.c.body, "")).label("text")
NEW_COLUMNS = "collection_id source revision external_id scope text_key created_at title body".split()


def _of(collection_id: int, *columns: Any) -> sa.Select:
    return sa.select(*columns).where(items.c.collection_id == collection_id)


def picked(
    conn: sa.Connection, collection_id: int, column: sa.Column[Any], values: Iterable[Any] | None
) -> sa.ColumnElement[bool]:
    """The collection's items that have one of these values, or else all of them."""
    # "+ 0" keeps a planner with no statistics from walking the whole collection by its own index.
    own = items.c.collection_id + 0 == collection_id
    return own if values is None else among(conn, column, values) & own


def _with_keys(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None, *columns: Any) -> sa.Select:
    return sa.select(*columns).where(picked(conn, collection_id, items.c.text_key, keys))


def _found[Record: tuple](conn: sa.Connection, record: type[Record], chosen: sa.ColumnElement[bool]) -> list[Record]:
    """The oldest first."""
    return fetch(conn, record, select(record, items).where(chosen).order_by(items.c.created_at, items.c.id))


def count(conn: sa.Connection, collection_id: int) -> int:
    return conn.execute(_of(collection_id, sa.func.count())).scalar_one()


def scopes(conn: sa.Connection, collection_id: int) -> Sequence[str]:
    return conn.scalars(_of(collection_id, items.c.scope).distinct()).all()


def scan(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None = None) -> Sequence[tuple[int, int, str]]:
    """The id, text key and scope of the items with these texts, or of all; oldest first."""
    query = _with_keys(conn, collection_id, keys, items.c.id, items.c.text_key, items.c.scope)
    return conn.execute(query.order_by(items.c.created_at, items.c.id)).all()


def keys_by_age(conn: sa.Connection, collection_id: int) -> Sequence[int]:
    return conn.scalars(_of(collection_id, items.c.text_key).order_by(items.c.created_at, items.c.id)).all()


def are_dated(conn: sa.Connection, collection_id: int) -> bool:
    """Items with no date of their own all have that of their ingest."""
    dates, size = conn.execute(_of(collection_id, sa.func.count(items.c.created_at.distinct()), sa.func.count())).one()
    return 20 * dates > size and dates > 1


def rows_by_id(conn: sa.Connection, collection_id: int, ids: Iterable[int]) -> dict[int, Item]:
    return {item.id: item for item in _found(conn, Item, picked(conn, collection_id, items.c.id, ids))}


def by_external_ids(conn: sa.Connection, collection_id: int, ids: Iterable[str]) -> list[Item]:
    return fetch(conn, Item, select(Item, items).where(picked(conn, collection_id, items.c.external_id, ids)))


def with_keys(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> list[Item]:
    return _found(conn, Item, picked(conn, collection_id, items.c.text_key, keys))


def by_ids(conn: sa.Connection, collection_id: int, ids: Iterable[int]) -> list[ItemKey]:
    return _found(conn, ItemKey, picked(conn, collection_id, items.c.id, ids))


def external_ids(conn: sa.Connection, ids: Iterable[int]) -> dict[int, str]:
    return dict(conn.execute(sa.select(items.c.id, items.c.external_id).where(among(conn, items.c.id, ids))).all())


def by_keys(conn: sa.Connection, collection_id: int, keys: Iterable[int], revision: int | None = None) -> list[ItemKey]:
    """Less any that changed after `revision`."""
    chosen = picked(conn, collection_id, items.c.text_key, keys)
    return _found(conn, ItemKey, chosen if revision is None else chosen & (items.c.revision + 0 <= revision))


def texts(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> dict[int, str]:
    """Each text as its first item wrote it."""
    query = _with_keys(conn, collection_id, keys, items.c.text_key, TEXT)
    return dict(conn.execute(query.order_by(items.c.id.desc())).all())


def scoped_texts(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> dict[int, tuple[str, str]]:
    """Like `texts`, each after its scope."""
    query = _with_keys(conn, collection_id, keys, items.c.text_key, items.c.scope, TEXT)
    return {key: (scope, text) for key, scope, text in conn.execute(query.order_by(items.c.id.desc())).all()}


def sample_keys(conn: sa.Connection, collection_id: int, size: int) -> Sequence[int]:
    """Keys are hashes, so the lowest are a fair sample whatever the order of ingestion."""
    return conn.scalars(_of(collection_id, items.c.text_key).distinct().order_by(items.c.text_key).limit(size)).all()


def sample_texts(conn: sa.Connection, collection_id: int, size: int) -> list[str]:
    return [text for _, text in sorted(texts(conn, collection_id, sample_keys(conn, collection_id, size)).items())]


def keys_changed(conn: sa.Connection, collection_id: int, after: int, limit: int | None = None) -> Sequence[int]:
    """The keys of the items added or edited after that revision, the latest first."""
    query = _of(collection_id, items.c.text_key).where(items.c.revision > after)
    return conn.scalars(query.order_by(items.c.revision.desc(), items.c.id.desc()).limit(limit)).all()


def keys_with_copies(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None) -> Sequence[int]:
    """Those of these keys, or of all, that several items share."""
    query = _with_keys(conn, collection_id, keys, items.c.text_key)
    return conn.scalars(query.group_by(items.c.text_key).having(sa.func.count() > 1)).all()


def live_keys(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> set[int]:
    return set(conn.scalars(_with_keys(conn, collection_id, keys, items.c.text_key)))


def ids_of_source(conn: sa.Connection, collection_id: int, source: str) -> set[str]:
    return set(conn.scalars(_of(collection_id, items.c.external_id).where(items.c.source == source)))


def source_sizes(conn: sa.Connection, collection_id: int) -> dict[str, int]:
    """The number of items of each source. The one that last got a new item comes last."""
    query = _of(collection_id, items.c.source, sa.func.count()).group_by(items.c.source)
    return dict(conn.execute(query.order_by(sa.func.max(items.c.id))).all())


def add(conn: sa.Connection, rows: Iterable[Sequence[Any]]) -> None:
    insert_rows(conn, items, NEW_COLUMNS, rows)


def update(conn: sa.Connection, changes: list[dict[str, Any]]) -> None:
    """Each change has the item's `row_id`, and the same columns as the others."""
    if changes:
        conn.execute(items.update().where(items.c.id == sa.bindparam("row_id")), changes)


def update_all(conn: sa.Connection, ids: Iterable[int], **values: Any) -> None:
    conn.execute(items.update().where(among(conn, items.c.id, ids)).values(**values))


def remove(conn: sa.Connection, ids: Iterable[int]) -> None:
    conn.execute(items.delete().where(among(conn, items.c.id, ids)))
