"""What a reviewer's answers do: they become labels and verdicts, and enough of them queue a retrain."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from db import collections, jobs, published, reviews
from worker import labelling, verdicts
from worker.errors import Refused
from worker.keys import scope_key
from worker.review_deck import AUDIT, UNCERTAIN, Pair

CLUSTER = "cluster"


class Outdated(Refused):
    """The reviewer answered about something that has changed since it was shown."""


def fingerprint(item: sa.Row[Any], other: sa.Row[Any]) -> str:
    """Changes when either text does."""
    return f"{item.text_key}:{other.text_key}"


def items_as_shown(conn: sa.Connection, collection_id: int, pair: Pair, shown: str) -> list[sa.Row[Any]]:
    """Take the collection's lock, and give the two items if they still have the texts that were shown."""
    collections.lock(conn, collection_id)
    found = published.items_by_id(conn, collection_id, pair)
    if len(found) < 2 or fingerprint(found[pair.item_id], found[pair.other_id]) != shown:
        raise Outdated("one of the two items was edited or deleted meanwhile, so nothing was recorded.")
    return [found[pair.item_id], found[pair.other_id]]


def judge(
    conn: sa.Connection,
    item: sa.Row[Any],
    other: sa.Row[Any],
    is_duplicate: bool,
    origin: str,
    model_version: int,
    reviewer: str,
) -> None:
    """The first verdict on a pair stands."""
    earlier = reviews.verdict_on(conn, item.id, other.id)
    if earlier == is_duplicate:
        return
    if earlier is not None or not _record(
        conn, [(item, model_version)], other, is_duplicate, origin, reviewer
    ):
        raise Outdated("this pair was judged the other way meanwhile, and that verdict stands.")


def clear_verdict(conn: sa.Connection, item: sa.Row[Any], other: sa.Row[Any]) -> None:
    """For a reviewer who has seen the verdict, whoever gave it, and means to replace it."""
    hashes = (row.text_key ^ scope_key(row.scope) for row in (item, other))
    label = reviews.label_on(conn, item.collection_id, *hashes)
    reviews.forget(conn, item.collection_id, item.id, other.id)
    _withdraw(conn, item, other, label.labelled_by if label else "")


def confirm_cluster(conn: sa.Connection, collection_id: int, cluster: sa.Row[Any], reviewer: str) -> None:
    flags = [flag for flag in published.members(conn, cluster.id) if not flag.confirmed]
    found = published.items_by_id(
        conn, collection_id, [cluster.canonical_id, *(flag.item_id for flag in flags)]
    )
    members = [(found[flag.item_id], flag.model_version) for flag in flags]
    _record(conn, members, found[cluster.canonical_id], True, CLUSTER, reviewer)


def undo(conn: sa.Connection, collection_id: int, reviewer: str, review_id: int) -> sa.Row[Any] | None:
    """Take back one of the reviewer's own verdicts, and give its record."""
    collections.lock(conn, collection_id)
    review = reviews.take_back(conn, collection_id, reviewer, review_id)
    if review is not None:
        found = published.items_by_id(conn, collection_id, [review.item_id, review.other_id])
        if len(found) < 2 or any(item.revision > review.revision for item in found.values()):
            raise Outdated("one of the two items has since been edited or deleted, so the label stays.")
        _withdraw(conn, found[review.item_id], found[review.other_id], reviewer)
    return review


def verdicts_since_retrain(conn: sa.Connection, collection_id: int) -> int:
    """Counted from the last attempt, so that a retrain which gains nothing is not queued again at once."""
    last = jobs.recent(conn, collection_id, "retrain", limit=1)
    since = last[0].queued_at if last else None
    return reviews.labels_since(conn, collection_id, (AUDIT, UNCERTAIN, CLUSTER), since)


def _record(
    conn: sa.Connection,
    members: Sequence[tuple[sa.Row[Any], int]],
    other: sa.Row[Any],
    is_duplicate: bool,
    origin: str,
    reviewer: str,
) -> int:
    """Judge these items, each with the version that scored it, against one other. Gives how many took."""
    pairs = [(item.external_id, other.external_id, is_duplicate) for item, _ in members]
    if labelling.label_items(conn, other.collection_id, pairs, origin, reviewer).overruled:
        members = [
            member for member in members if reviews.verdict_on(conn, member[0].id, other.id) == is_duplicate
        ]
    if members:
        reviews.add(
            conn,
            [{"item_id": item.id, "model_version": version} for item, version in members],
            collection_id=other.collection_id,
            other_id=other.id,
            is_duplicate=is_duplicate,
            origin=origin,
            reviewer=reviewer,
            revision=collections.get(conn, other.collection_id).revision,
        )
    return len(members)


def _withdraw(conn: sa.Connection, item: sa.Row[Any], other: sa.Row[Any], by: str) -> None:
    # Copies of two texts share one label, which may be someone else's. The verdict is still ours to lift.
    if not labelling.withdraw(conn, item.collection_id, item.external_id, other.external_id, by):
        verdicts.unbind(conn, item.collection_id, [(item.id, other.id)])
