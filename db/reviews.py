"""The record of what reviewers answered, and of how each pair came before them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from db.schema import items, labels, reviews, verdicts
from db.store import now


def add(conn: sa.Connection, rows: Sequence[dict[str, Any]], **shared: Any) -> None:
    shared["reviewed_at"] = now(conn)
    conn.execute(reviews.insert(), [row | shared for row in rows])


def latest(conn: sa.Connection, collection_id: int, reviewer: str, limit: int) -> Sequence[sa.Row]:
    own = reviews.select().where(reviews.c.collection_id == collection_id, reviews.c.reviewer == reviewer)
    return conn.execute(own.order_by(reviews.c.id.desc()).limit(limit)).all()


def take_back(conn: sa.Connection, collection_id: int, reviewer: str, review_id: int) -> sa.Row | None:
    """Delete one of this reviewer's own rows, and give it."""
    own = (reviews.c.collection_id == collection_id) & (reviews.c.reviewer == reviewer)
    return conn.execute(reviews.delete().where(own, reviews.c.id == review_id).returning(reviews)).first()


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
) -> Sequence[sa.Row]:
    """The probability that this version gave each judged pair, and the verdict."""
    query = sa.select(reviews.c.probability, reviews.c.is_duplicate).where(reviews.c.origin.in_(origins))
    own = (reviews.c.collection_id == collection_id) & (reviews.c.model_version == model_version)
    return conn.execute(query.where(own)).all()


def verdict_on(conn: sa.Connection, item_id: int, other_id: int) -> bool | None:
    pair = (verdicts.c.item_id == item_id) & (verdicts.c.other_id == other_id)
    return conn.scalar(sa.select(verdicts.c.is_duplicate).where(pair))


def copies_with(conn: sa.Connection, item: sa.Row, other_id: int, verdict: bool | None) -> list[int]:
    """The items with this one's text that have that verdict, or none, against the other item."""
    judged = (verdicts.c.item_id == items.c.id) & (verdicts.c.other_id == other_id)
    query = sa.select(items.c.id).outerjoin(verdicts, judged).where(verdicts.c.is_duplicate == verdict)
    same_text = (items.c.text_key == item.text_key) & (items.c.collection_id == item.collection_id)
    return list(conn.scalars(query.where(same_text)))


def label_on(conn: sa.Connection, collection_id: int, one_hash: int, other_hash: int) -> sa.Row | None:
    low, high = sorted((one_hash, other_hash))
    pair = (labels.c.left_hash == low) & (labels.c.right_hash == high)
    return conn.execute(labels.select().where(labels.c.collection_id == collection_id, pair)).first()


def labelled_hashes(conn: sa.Connection, collection_id: int) -> sa.Result:
    query = sa.select(labels.c.left_hash, labels.c.right_hash).where(labels.c.collection_id == collection_id)
    return conn.execute(query.execution_options(yield_per=2_000))


def labels_since(
    conn: sa.Connection, collection_id: int, origins: Sequence[str], moment: datetime | None
) -> int:
    chosen = [labels.c.collection_id == collection_id, labels.c.origin.in_(origins)]
    if moment is not None:
        chosen.append(labels.c.labelled_at > moment)
    return conn.scalar(sa.select(sa.func.count()).where(*chosen)) or 0
