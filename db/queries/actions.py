"""What people did, one row for each press of a button and each import."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from dupwatch.db.records import Action, fetch, fetch_one, select
from dupwatch.db.schema import actions
from dupwatch.db.states import ActionKind
from dupwatch.db.store import now

_ROWS = select(Action, actions)


def add(conn: sa.Connection, **values: Any) -> Action:
    insert = actions.insert().values(made_at=now(conn), effect={}, **values)
    return fetch(conn, Action, insert.returning(*actions.c[Action._fields]))[0]


def update(conn: sa.Connection, action_id: int, **values: Any) -> None:
    conn.execute(actions.update().where(actions.c.id == action_id).values(**values))


def remove(conn: sa.Connection, action_id: int) -> None:
    conn.execute(actions.delete().where(actions.c.id == action_id))


def find(conn: sa.Connection, collection_id: int, action_id: int) -> Action | None:
    return fetch_one(conn, Action, _ROWS.where(actions.c.collection_id == collection_id, actions.c.id == action_id))


def latest(
    conn: sa.Connection,
    collection_id: int,
    limit: int,
    by: str | None = None,
    kinds: Collection[str] = tuple(ActionKind),
) -> list[Action]:
    """Of those that were not undone."""
    query = _ROWS.where(actions.c.collection_id == collection_id, actions.c.kind.in_(kinds), ~actions.c.undone)
    if by is not None:
        query = query.where(actions.c.made_by == by)
    return fetch(conn, Action, query.order_by(actions.c.id.desc()).limit(limit))
