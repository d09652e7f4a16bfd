"""Items, and the texts that identical items share."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows
from dupwatch.db.schema import items

TEXT = (items.c.title + sa.func.coalesce("\n\n" + items.c.body, "")).label("text")
NEW_COLUMNS = (
    "collection_id",
    "source",
    "revision",
    "external_id",
    "scope",
    "text_key",
    "created_at",
    "title",
    "body",
)


def _of(collection_id: int, *columns: Any) -> sa.Select:
    return sa.select(*columns).where(items.c.collection_id == collection_id)


def _picked(
    conn: sa.Connection, collection_id: int, column: sa.Column[Any], values: Iterable[Any], *columns: Any
) -> sa.Select:
    # "+ 0" keeps a planner with no statistics from walking the whole collection by its own index.
    return sa.select(*columns).where(among(conn, column, values), items.c.collection_id + 0 == collection_id)


def count(conn: sa.Connection, collection_id: int) -> int:
    return conn.execute(_of(collection_id, sa.func.count())).scalar_one()


def scopes(conn: sa.Connection, collection_id: int) -> Sequence[str]:
    return conn.scalars(_of(collection_id, items.c.scope).distinct()).all()


def scan(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None = None) -> Sequence[sa.Row]:
    """The id, text key and scope of the items with these texts, or of all; oldest first."""
    columns = items.c.id, items.c.text_key, items.c.scope
    if keys is None:
        query = _of(collection_id, *columns)
    else:
        query = _picked(conn, collection_id, items.c.text_key, keys, *columns)
    return conn.execute(query.order_by(items.c.created_at, items.c.id)).all()


def rows_by_id(conn: sa.Connection, collection_id: int, ids: Iterable[int]) -> dict[int, sa.Row]:
    return {row.id: row for row in conn.execute(_picked(conn, collection_id, items.c.id, ids, items))}


def by_external_ids(conn: sa.Connection, collection_id: int, ids: Iterable[str]) -> Sequence[sa.Row]:
    return conn.execute(_picked(conn, collection_id, items.c.external_id, ids, items)).all()


def with_keys(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> Sequence[sa.Row]:
    """Oldest first."""
    query = _picked(conn, collection_id, items.c.text_key, keys, items)
    return conn.execute(query.order_by(items.c.created_at, items.c.id)).all()


def by_ids(conn: sa.Connection, collection_id: int, ids: Iterable[int]) -> Sequence[sa.Row]:
    """In the order in which a cluster picks its canonical item."""
    query = _picked(conn, collection_id, items.c.id, ids, items.c.id, items.c.text_key)
    return conn.execute(_by_preference(query)).all()


def by_keys(
    conn: sa.Connection, collection_id: int, keys: Iterable[int], revision: int | None = None
) -> Sequence[sa.Row]:
    """Like `by_ids`, for the items with these texts, less any that changed after `revision`."""
    query = _picked(conn, collection_id, items.c.text_key, keys, items.c.id, items.c.text_key)
    if revision is not None:
        query = query.where(items.c.revision + 0 <= revision)
    return conn.execute(_by_preference(query)).all()


def _by_preference(query: sa.Select) -> sa.Select:
    return query.order_by(items.c.chosen.desc(), items.c.created_at, items.c.id)


def texts(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> dict[int, str]:
    """Each text as its first item wrote it."""
    query = _picked(conn, collection_id, items.c.text_key, keys, items.c.text_key, TEXT)
    return dict(conn.execute(query.order_by(items.c.id.desc())).all())


def scoped_texts(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> dict[int, tuple[str, str]]:
    """Like `texts`, each after its scope."""
    query = _picked(conn, collection_id, items.c.text_key, keys, items.c.text_key, items.c.scope, TEXT)
    return {key: (scope, text) for key, scope, text in conn.execute(query.order_by(items.c.id.desc())).all()}


def sample_texts(conn: sa.Connection, collection_id: int, size: int) -> list[str]:
    """Distinct texts. Keys are hashes, so the lowest are a fair sample whatever the order of ingestion."""
    lowest = _of(collection_id, items.c.text_key).distinct().order_by(items.c.text_key).limit(size)
    return [text for _, text in sorted(texts(conn, collection_id, conn.scalars(lowest).all()).items())]


def keys_changed(
    conn: sa.Connection, collection_id: int, after: int, limit: int | None = None
) -> Sequence[int]:
    """The keys of the items added or edited after that revision, the latest first."""
    query = _of(collection_id, items.c.text_key).where(items.c.revision > after)
    return conn.scalars(query.order_by(items.c.revision.desc(), items.c.id.desc()).limit(limit)).all()


def keys_with_copies(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None) -> Sequence[int]:
    """Those of these keys, or of all, that several items share."""
    query = sa.select(items.c.text_key).where(items.c.collection_id + 0 == collection_id)
    if keys is not None:
        query = query.where(among(conn, items.c.text_key, keys))
    return conn.scalars(query.group_by(items.c.text_key).having(sa.func.count() > 1)).all()


def live_keys(conn: sa.Connection, collection_id: int, keys: Iterable[int]) -> set[int]:
    return set(conn.scalars(_picked(conn, collection_id, items.c.text_key, keys, items.c.text_key)))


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
