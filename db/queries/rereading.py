"""Keeps what is known of items attached to them, when they are read anew under other ids or with fuller texts."""

from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among
from dupwatch.db.schema import former_texts, labels, replaced_labels, reviews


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
