"""The record of what reviewers answered, and of how each pair came before them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.records import Review, fetch, fetch_one, select
from dupwatch.db.schema import reviews
from dupwatch.db.store import now


def add(conn: sa.Connection, rows: Sequence[dict[str, Any]], **shared: Any) -> None:
    shared["reviewed_at"] = now(conn)
    conn.execute(reviews.insert(), [row | shared for row in rows])


def latest(conn: sa.Connection, collection_id: int, reviewer: str, limit: int) -> list[Review]:
    own = select(Review, reviews).where(reviews.c.collection_id == collection_id, reviews.c.reviewer == reviewer)
    return fetch(conn, Review, own.order_by(reviews.c.id.desc()).limit(limit))


def take_back(conn: sa.Connection, collection_id: int, reviewer: str, review_id: int) -> Review | None:
    """Delete one of this reviewer's own rows, and give it."""
    own = (reviews.c.collection_id == collection_id) & (reviews.c.reviewer == reviewer)
    return fetch_one(
        conn, Review, reviews.delete().where(own, reviews.c.id == review_id).returning(*reviews.c[Review._fields])
    )


def forget(conn: sa.Connection, collection_id: int, item_id: int, other_id: int) -> None:
    """Drop the rows of a verdict that is being replaced, so that nobody undoes the new one."""
    either = (item_id, other_id)
    pair = reviews.c.item_id.in_(either) & reviews.c.other_id.in_(either)
    conn.execute(reviews.delete().where(reviews.c.collection_id == collection_id, pair))


def tally(conn: sa.Connection, collection_id: int, origin: str) -> dict[int, tuple[int, int]]:
    """For each model version: how many pairs were judged the same, and how many were judged."""
    same = sa.func.count().filter(reviews.c.is_duplicate)
    query = sa.select(reviews.c.model_version, same, sa.func.count()).group_by(reviews.c.model_version)
    rows = conn.execute(query.where(reviews.c.collection_id == collection_id, reviews.c.origin == origin))
    return {version: (right, judged) for version, right, judged in rows}


def answers(
    conn: sa.Connection, collection_id: int, origins: Sequence[str], model_version: int
) -> Sequence[tuple[float, bool]]:
    """The probability that this version gave each judged pair, and the verdict."""
    query = sa.select(reviews.c.probability, reviews.c.is_duplicate).where(reviews.c.origin.in_(origins))
    own = (reviews.c.collection_id == collection_id) & (reviews.c.model_version == model_version)
    return conn.execute(query.where(own)).all()
