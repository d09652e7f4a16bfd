"""What labels say about pairs of stored items."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows
from dupwatch.db.records import Item, Verdict, fetch, select
from dupwatch.db.schema import items, verdicts


def add(conn: sa.Connection, collection_id: int, judged: dict[tuple[int, int], bool]) -> None:
    """Each pair must come in one direction only."""
    remove(conn, judged)
    rows = ((collection_id, *ends, same) for pair, same in judged.items() for ends in (pair, pair[::-1]))
    insert_rows(conn, verdicts, ("collection_id", "item_id", "other_id", "is_duplicate"), rows)


def remove(conn: sa.Connection, pairs: Iterable[tuple[int, int]]) -> None:
    both_ways = {ends for pair in pairs for ends in (pair, pair[::-1])}
    of_items = among(conn, verdicts.c.item_id, {item for item, _ in both_ways})
    stored = conn.execute(sa.select(verdicts.c.item_id, verdicts.c.other_id).where(of_items))
    if doomed := [{"one": item, "other": other} for item, other in stored if (item, other) in both_ways]:
        pair = (verdicts.c.item_id == sa.bindparam("one")) & (verdicts.c.other_id == sa.bindparam("other"))
        conn.execute(verdicts.delete().where(pair), doomed)


def forget_items(conn: sa.Connection, ids: Sequence[int]) -> None:
    for end in (verdicts.c.item_id, verdicts.c.other_id):
        conn.execute(verdicts.delete().where(among(conn, end, ids)))


def of_items(conn: sa.Connection, ids: Iterable[int]) -> list[Verdict]:
    return fetch(conn, Verdict, select(Verdict, verdicts).where(among(conn, verdicts.c.item_id, ids)))


def between_texts(conn: sa.Connection, collection_id: int) -> Sequence[tuple[int, int]]:
    """The two text keys of every "duplicate" verdict within a scope."""
    item, other = items.alias(), items.alias()
    query = (
        sa.select(item.c.text_key, other.c.text_key)
        .join_from(verdicts, item, item.c.id == verdicts.c.item_id)
        .join(other, other.c.id == verdicts.c.other_id)
        .where(verdicts.c.collection_id == collection_id, verdicts.c.is_duplicate, item.c.scope == other.c.scope)
    )
    return conn.execute(query).all()


def on_pair(conn: sa.Connection, item_id: int, other_id: int) -> bool | None:
    pair = (verdicts.c.item_id == item_id) & (verdicts.c.other_id == other_id)
    return conn.scalar(sa.select(verdicts.c.is_duplicate).where(pair))


def copies_with(conn: sa.Connection, item: Item, other_id: int, verdict: bool | None) -> list[int]:
    """The items with this one's text that have that verdict, or none, against the other item."""
    judged = (verdicts.c.item_id == items.c.id) & (verdicts.c.other_id == other_id)
    query = sa.select(items.c.id).outerjoin(verdicts, judged).where(verdicts.c.is_duplicate == verdict)
    same_text = (items.c.text_key == item.text_key) & (items.c.collection_id == item.collection_id)
    return list(conn.scalars(query.where(same_text)))
