"""Published pairs that are likely duplicates but were not flagged."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows
from dupwatch.db.queries.items import picked
from dupwatch.db.schema import items, possibles

COLUMNS = ("item_id", "other_id", "probability", "reason", "model_version", "run_id")


def of_texts(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None) -> Sequence[tuple[Any, ...]]:
    """The pairs of the items that have these texts, or else all: the item's text key, then COLUMNS."""
    query = sa.select(items.c.text_key, *(possibles.c[name] for name in COLUMNS))
    query = query.join_from(items, possibles, possibles.c.item_id == items.c.id)
    return conn.execute(query.where(picked(conn, collection_id, items.c.text_key, keys))).all()


def replace(conn: sa.Connection, item_ids: Iterable[int], rows: Iterable[Sequence[Any]]) -> None:
    """Drop these items' pairs, and add rows of COLUMNS."""
    conn.execute(possibles.delete().where(among(conn, possibles.c.item_id, item_ids)))
    insert_rows(conn, possibles, COLUMNS, rows)


def forget_items(conn: sa.Connection, ids: Sequence[int]) -> None:
    for end in (possibles.c.item_id, possibles.c.other_id):
        conn.execute(possibles.delete().where(among(conn, end, ids)))


def texts_pointing_at(conn: sa.Connection, ids: Sequence[int]) -> Sequence[int]:
    query = sa.select(items.c.text_key).join_from(possibles, items, possibles.c.item_id == items.c.id)
    return conn.scalars(query.where(among(conn, possibles.c.other_id, ids))).all()
