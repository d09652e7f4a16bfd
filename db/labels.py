"""Judged pairs. A label keeps the texts that were judged, the one with the lower hash on the left."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from db import segments
from db.bulk import among, insert_rows, stored_time
from db.schema import flags, items, labels, possibles
from db.store import now

VECTORS = "label vectors"  # The kind of segment that holds labelled texts' vectors, by text hash.
COLUMNS = ("left_hash", "right_hash", "left_item", "right_item", "left_text", "right_text", "is_duplicate")


def insert(
    conn: sa.Connection,
    collection_id: int,
    rows: Iterable[Sequence[Any]],
    complete: bool,
    origin: str,
    by: str,
) -> None:
    """Each row holds COLUMNS."""
    shared = (collection_id, complete, origin, by, stored_time(conn, now(conn)))
    names = (*COLUMNS, "collection_id", "complete", "origin", "labelled_by", "labelled_at")
    insert_rows(conn, labels, names, ((*row, *shared) for row in rows))


def remove(conn: sa.Connection, label_ids: Iterable[int]) -> None:
    conn.execute(labels.delete().where(among(conn, labels.c.id, label_ids)))


def starting_with(conn: sa.Connection, collection_id: int, left_hashes: Iterable[int]) -> Sequence[sa.Row]:
    """Labels without their texts."""
    columns = (column for column in labels.c if not column.name.endswith(("_text", "_at")))
    chosen = (labels.c.collection_id == collection_id) & among(conn, labels.c.left_hash, left_hashes)
    return conn.execute(sa.select(*columns).where(chosen)).all()


def by_ids(conn: sa.Connection, collection_id: int, label_ids: Iterable[int]) -> Sequence[sa.Row]:
    chosen = (labels.c.collection_id == collection_id) & among(conn, labels.c.id, label_ids)
    return conn.execute(labels.select().where(chosen).order_by(labels.c.id)).all()


def for_training(conn: sa.Connection, collection_id: int) -> Sequence[sa.Row]:
    """Labels on identical texts bind their items, but teach a model nothing."""
    wanted = "id left_hash right_hash left_text right_text is_duplicate complete origin"
    chosen = (labels.c.collection_id == collection_id) & (labels.c.left_hash != labels.c.right_hash)
    return conn.execute(
        sa.select(*(labels.c[name] for name in wanted.split())).where(chosen).order_by(labels.c.id)
    ).all()


def text_hashes(
    conn: sa.Connection, collection_id: int, lowest: int = -(2**63), highest: int = 2**63 - 1
) -> Sequence[int]:
    """Of the labelled texts, with repeats."""
    own = labels.c.collection_id == collection_id
    sides = (labels.c.left_hash, labels.c.right_hash)
    return conn.scalars(
        sa.union_all(*(sa.select(side).where(own, side.between(lowest, highest)) for side in sides))
    ).all()


def count(conn: sa.Connection, collection_id: int, after: int = 0) -> int:
    """The labels newer than that id. A label that changes gets a new id."""
    return _count(conn, (labels.c.collection_id == collection_id) & (labels.c.id > after))


def newest(conn: sa.Connection, collection_id: int) -> int:
    return (
        conn.scalar(sa.select(sa.func.max(labels.c.id)).where(labels.c.collection_id == collection_id)) or 0
    )


def count_about(
    conn: sa.Connection, collection_id: int, external_ids: Iterable[str], text_hashes: Iterable[int]
) -> int:
    return _count(conn, _about(conn, collection_id, external_ids, text_hashes))


def purge(
    conn: sa.Connection, collection_id: int, external_ids: Iterable[str], text_hashes: Iterable[int]
) -> int:
    """Remove the labels on these items or texts, and the vectors that were kept of their texts."""
    hashes = list(text_hashes)
    about = labels.delete().where(_about(conn, collection_id, external_ids, hashes))
    removed = conn.execute(about.returning(labels.c.left_hash, labels.c.right_hash)).all()
    hashes += [text for pair in removed for text in pair]
    # Whole segments go: the next retrain encodes what it lacks.
    kept = [segment.id for segment in segments.every(conn, collection_id) if segment.kind == VECTORS]
    keys = {segment: np.frombuffer(segments.text_keys(conn, segment), np.int64) for segment in kept}
    segments.remove(conn, [segment for segment in kept if np.isin(keys[segment], hashes).any()])
    return len(removed)


def published_probabilities(conn: sa.Connection, collection_id: int) -> Sequence[float]:
    """Of the flags and possible duplicates: the pairs that reviewers are given a choice of."""
    own = items.c.collection_id == collection_id
    flagged = sa.select(flags.c.probability).join(items).where(own, flags.c.cluster_id.is_not(None))
    possible = sa.select(possibles.c.probability).join(items, items.c.id == possibles.c.item_id).where(own)
    return conn.scalars(sa.union_all(flagged, possible)).all()


def _about(
    conn: sa.Connection, collection_id: int, external_ids: Iterable[str], text_hashes: Iterable[int]
) -> sa.ColumnElement[bool]:
    ids, hashes = list(external_ids), [int(text_hash) for text_hash in text_hashes]
    return (labels.c.collection_id == collection_id) & sa.or_(
        *(among(conn, column, ids) for column in (labels.c.left_item, labels.c.right_item)),
        *(among(conn, column, hashes) for column in (labels.c.left_hash, labels.c.right_hash)),
    )


def _count(conn: sa.Connection, chosen: sa.ColumnElement[bool]) -> int:
    return conn.execute(sa.select(sa.func.count()).select_from(labels).where(chosen)).scalar_one()
