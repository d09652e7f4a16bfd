"""What the model alone would flag."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows
from dupwatch.db.queries.items import picked
from dupwatch.db.records import ModelFlag, fetch, select
from dupwatch.db.schema import items, model_flags

_canonical = items.alias()
_ROWS = (
    select(ModelFlag, model_flags, text_key=items.c.text_key, canonical_key=_canonical.c.text_key)
    .join_from(model_flags, items, items.c.id == model_flags.c.item_id)
    .join(_canonical, _canonical.c.id == model_flags.c.canonical_id)
)


def around(conn: sa.Connection, item_ids: Collection[int]) -> list[ModelFlag]:
    """The whole of each of the model's clusters that holds one of these items."""
    theirs = conn.scalars(sa.select(model_flags.c.canonical_id).where(among(conn, model_flags.c.item_id, item_ids)))
    return fetch(conn, ModelFlag, _ROWS.where(among(conn, model_flags.c.canonical_id, {*item_ids, *theirs})))


def around_texts(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None) -> list[ModelFlag]:
    """With no keys, all of the collection's."""
    chosen = picked(conn, collection_id, items.c.text_key, keys)
    if keys is None:
        return fetch(conn, ModelFlag, _ROWS.where(chosen))
    return around(conn, conn.scalars(sa.select(items.c.id).where(chosen)).all())


def replace(conn: sa.Connection, old: Iterable[ModelFlag], new: Iterable[ModelFlag]) -> None:
    """A row that differs only in its run stays as it is."""
    before, after = ({(*row[:6], row.model_version): row for row in rows} for rows in (old, new))
    conn.execute(
        model_flags.delete().where(among(conn, model_flags.c.item_id, (row[0] for row in before.keys() - after)))
    )
    added = sorted(row for content, row in after.items() if content not in before)
    insert_rows(conn, model_flags, model_flags.c.keys(), ((row.item_id, row.canonical_id, *row[4:]) for row in added))
