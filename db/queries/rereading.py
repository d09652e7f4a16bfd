"""Keeps what is known of items attached to them, when they are read anew under other ids or with fuller texts."""

from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among
from dupwatch.db.schema import former_texts, labels


def whole_labels(conn: sa.Connection, label_ids: Iterable[int]) -> list[dict[str, Any]]:
    return [row._asdict() for row in conn.execute(labels.select().where(among(conn, labels.c.id, label_ids)))]


def add_labels(conn: sa.Connection, rows: Iterable[Mapping[str, Any]]) -> None:
    """As `whole_labels` gave them. They get new ids, as every label does that changes."""
    if new := [{name: value for name, value in row.items() if name != "id"} for row in rows]:
        conn.execute(labels.insert(), new)


def rename_items(conn: sa.Connection, collection_id: int, renamed: Mapping[str, str]) -> None:
    """Wherever an item's id outlives the item. No new id may be an old one too."""
    for column in (labels.c.left_item, labels.c.right_item, former_texts.c.external_id):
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
