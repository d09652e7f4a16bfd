"""What the store knows of a caller's own rows, and the views as a caller gets them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.queries.reports import FLAGGED
from dupwatch.db.schema import items


def view(conn: sa.Connection, name: str, collection: str) -> sa.Result[Any]:
    own = sa.column("collection") == collection
    return conn.execute(sa.select(sa.literal_column("*")).select_from(sa.table(name)).where(own))


def flags(conn: sa.Connection, collection: str) -> Sequence[tuple[str, str, int, float, str]]:
    columns = FLAGGED.c["item_id", "duplicate_of", "cluster_id", "probability", "reason"]
    return conn.execute(sa.select(*columns).where(FLAGGED.c.collection == collection)).all()


def of_source(conn: sa.Connection, collection_id: int, source: str) -> Sequence[tuple[str, int]]:
    """The id and text key of each item, oldest first."""
    query = sa.select(items.c.external_id, items.c.text_key).order_by(items.c.created_at, items.c.id)
    return conn.execute(query.where(items.c.collection_id == collection_id, items.c.source == source)).all()


def has_items(conn: sa.Connection, collection_id: int, scoped: bool) -> bool:
    chosen = items.c.scope != "" if scoped else items.c.scope == ""
    return bool(conn.scalar(sa.select(sa.exists().where(items.c.collection_id == collection_id, chosen))))
