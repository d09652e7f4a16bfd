"""What people say of stored items: which pairs are duplicates, and which item to keep."""

from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows
from dupwatch.db.queries.items import picked
from dupwatch.db.records import Item, Verdict, fetch, select
from dupwatch.db.schema import choices, items, replaced_verdicts, verdicts


def add(conn: sa.Connection, collection_id: int, judged: Collection[Verdict]) -> None:
    """Each pair comes once, in either direction. An earlier verdict on it is kept for an undo."""
    rows = [*judged, *(Verdict(row.other_id, row.item_id, row.is_duplicate, False, row.action_id) for row in judged)]
    pairs = {row[:2] for row in rows}
    earlier = [row for row in of_items(conn, {item for item, _ in pairs}) if row[:2] in pairs]
    _insert(conn, replaced_verdicts, collection_id, earlier)
    _remove(conn, verdicts, earlier)
    _insert(conn, verdicts, collection_id, rows)


def undo(conn: sa.Connection, collection_id: int, action_id: int) -> set[int]:
    """Take back an action's verdicts and choices, and put back what they replaced. Gives their items."""
    conn.execute(replaced_verdicts.delete().where(replaced_verdicts.c.action_id == action_id))
    own = verdicts.delete().where(verdicts.c.action_id == action_id)
    pairs = set(map(tuple, conn.execute(own.returning(verdicts.c.item_id, verdicts.c.other_id))))
    judged = {item for item, _ in pairs}
    earlier = select(Verdict, replaced_verdicts).where(among(conn, replaced_verdicts.c.item_id, judged))
    in_order = fetch(conn, Verdict, earlier.order_by(replaced_verdicts.c.action_id.nulls_first()))
    latest = {row[:2]: row for row in in_order if row[:2] in pairs}.values()
    _remove(conn, replaced_verdicts, latest)
    _insert(conn, verdicts, collection_id, latest)
    chosen = choices.delete().where(choices.c.action_id == action_id)
    return judged | set(conn.scalars(chosen.returning(choices.c.item_id)))


def remove(conn: sa.Connection, pairs: Iterable[tuple[int, int]]) -> None:
    """For good, with those that they replaced."""
    if doomed := [{"one": one, "other": other} for pair in pairs for one, other in (pair, pair[::-1])]:
        for table in (verdicts, replaced_verdicts):
            conn.execute(table.delete().where(_is_pair(table)), doomed)


def forget_items(conn: sa.Connection, ids: Sequence[int]) -> None:
    ends = (end for table in (verdicts, replaced_verdicts) for end in (table.c.item_id, table.c.other_id))
    for end in (*ends, choices.c.item_id):
        conn.execute(end.table.delete().where(among(conn, end, ids)))


def of_items(conn: sa.Connection, ids: Iterable[int]) -> list[Verdict]:
    return fetch(conn, Verdict, select(Verdict, verdicts).where(among(conn, verdicts.c.item_id, ids)))


def judged_items(conn: sa.Connection, collection_id: int, keys: Iterable[int] | None) -> set[int]:
    """The items with these texts, or with any, that have a verdict."""
    query = sa.select(verdicts.c.item_id).join(items, items.c.id == verdicts.c.item_id)
    return set(conn.scalars(query.where(picked(conn, collection_id, items.c.text_key, keys))))


def on_pair(conn: sa.Connection, item_id: int, other_id: int) -> bool | None:
    query = sa.select(verdicts.c.is_duplicate).where(_is_pair(verdicts))
    return conn.scalar(query, {"one": item_id, "other": other_id})


def copies_with(conn: sa.Connection, item: Item, other_id: int, verdict: bool | None) -> list[int]:
    """The items with this one's text that have that verdict, or none, against the other item."""
    judged = (verdicts.c.item_id == items.c.id) & (verdicts.c.other_id == other_id)
    query = sa.select(items.c.id).outerjoin(verdicts, judged).where(verdicts.c.is_duplicate == verdict)
    same_text = (items.c.text_key == item.text_key) & (items.c.collection_id == item.collection_id)
    return list(conn.scalars(query.where(same_text)))


def choose(conn: sa.Connection, item_ids: Iterable[int], action_id: int) -> None:
    insert_rows(conn, choices, ("item_id", "action_id"), ((item, action_id) for item in item_ids))


def chosen(conn: sa.Connection, item_ids: Iterable[int]) -> dict[int, int]:
    """Those of these items that were chosen as canonical, each with a number that is higher for a later choice."""
    query = sa.select(choices.c.item_id, choices.c.id).where(among(conn, choices.c.item_id, item_ids))
    return dict(conn.execute(query.order_by(choices.c.id)).all())


def _is_pair(table: sa.Table) -> sa.ColumnElement[bool]:
    return (table.c.item_id == sa.bindparam("one")) & (table.c.other_id == sa.bindparam("other"))


def _insert(conn: sa.Connection, table: sa.Table, collection_id: int, rows: Iterable[Verdict]) -> None:
    insert_rows(conn, table, ("collection_id", *Verdict._fields), ((collection_id, *row) for row in rows))


def _remove(conn: sa.Connection, table: sa.Table, rows: Iterable[Verdict]) -> None:
    if doomed := [{"one": row.item_id, "other": row.other_id, "action": row.action_id or 0} for row in rows]:
        of_action = sa.func.coalesce(table.c.action_id, 0) == sa.bindparam("action")
        conn.execute(table.delete().where(_is_pair(table), of_action), doomed)
