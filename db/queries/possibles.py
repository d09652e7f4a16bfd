"""Published pairs that are likely duplicates but were not flagged."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows, stored_time
from dupwatch.db.queries.items import picked
from dupwatch.db.schema import clusters, flags, items, possibles, verdicts
from dupwatch.db.store import now

COLUMNS = ("item_id", "other_id", "probability", "reason", "model_version", "run_id")

_item, _other = possibles.c.item_id, possibles.c.other_id
# As in the view. The other rows wait for a decision to be undone.
IS_LISTED = sa.and_(
    ~sa.exists().where(verdicts.c.item_id == _item, verdicts.c.other_id == _other, ~verdicts.c.is_duplicate),
    ~sa.exists().where(flags.c.item_id == _item, flags.c.cluster_id.is_not(None)),
    ~sa.exists().where(
        flags.c.item_id == _other, clusters.c.id == flags.c.cluster_id, clusters.c.canonical_id == _item
    ),
)


def of_texts(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None) -> Sequence[tuple[Any, ...]]:
    """The pairs of the items that have these texts, or else all: the item's text key, then COLUMNS."""
    query = sa.select(items.c.text_key, *(possibles.c[name] for name in COLUMNS))
    query = query.join_from(items, possibles, possibles.c.item_id == items.c.id)
    return conn.execute(query.where(picked(conn, collection_id, items.c.text_key, keys))).all()


def replace(conn: sa.Connection, item_ids: Iterable[int], rows: Iterable[Sequence[Any]]) -> None:
    """Drop these items' pairs, and add rows of COLUMNS. A pair that stays keeps its first_listed_at."""
    dropped = possibles.delete().where(among(conn, _item, item_ids))
    earlier = conn.execute(dropped.returning(_item, _other, possibles.c.first_listed_at))
    first = {(item, other): stored_time(conn, moment) for item, other, moment in earlier}
    moment = stored_time(conn, now(conn))
    insert_rows(
        conn, possibles, (*COLUMNS, "first_listed_at"), ((*row, first.get((row[0], row[1]), moment)) for row in rows)
    )


def forget_items(conn: sa.Connection, ids: Sequence[int]) -> None:
    for end in (possibles.c.item_id, possibles.c.other_id):
        conn.execute(possibles.delete().where(among(conn, end, ids)))


def texts_pointing_at(conn: sa.Connection, ids: Sequence[int]) -> Sequence[int]:
    query = sa.select(items.c.text_key).join_from(possibles, items, possibles.c.item_id == items.c.id)
    return conn.scalars(query.where(among(conn, possibles.c.other_id, ids))).all()
