"""The record of what reviewers answered, and of how each pair came before them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.records import Review, fetch_one
from dupwatch.db.schema import reviews
from dupwatch.db.store import now


def add(conn: sa.Connection, review: Review, **columns: Any) -> None:
    conn.execute(reviews.insert().values(reviewed_at=now(conn), **review._asdict(), **columns))


def undo(conn: sa.Connection, action_id: int) -> Review | None:
    own = reviews.delete().where(reviews.c.action_id == action_id)
    return fetch_one(conn, Review, own.returning(*reviews.c[Review._fields]))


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
