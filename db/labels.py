"""Judged pairs. A label keeps the texts that were judged, the one with the lower hash on the left."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from db import segments
from db.bulk import among, insert_rows, stored_time
from db.schema import labels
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


def name_items(conn: sa.Connection, collection_id: int, id_of_hash: dict[int, str]) -> None:
    """Labels that came as texts learn their item's id, so that a purge still finds them once it is gone."""
    for text, item in (labels.c.left_hash, labels.c.left_item), (labels.c.right_hash, labels.c.right_item):
        unnamed = (labels.c.collection_id == collection_id) & item.is_(None) & among(conn, text, id_of_hash)
        found = conn.execute(sa.select(labels.c.id, text).where(unnamed))
        if changes := [{"label": label, item.name: id_of_hash[key]} for label, key in found]:
            conn.execute(labels.update().where(labels.c.id == sa.bindparam("label")), changes)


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


def on_pair(conn: sa.Connection, collection_id: int, one_hash: int, other_hash: int) -> sa.Row | None:
    low, high = sorted((one_hash, other_hash))
    pair = (labels.c.left_hash == low) & (labels.c.right_hash == high)
    return conn.execute(labels.select().where(labels.c.collection_id == collection_id, pair)).first()


def scan(conn: sa.Connection, collection_id: int) -> sa.Result:
    query = sa.select(labels.c.left_hash, labels.c.right_hash, labels.c.is_duplicate).where(
        labels.c.collection_id == collection_id
    )
    return conn.execute(query.execution_options(yield_per=2_000))


def count_since(
    conn: sa.Connection, collection_id: int, origins: Sequence[str], moment: datetime | None
) -> int:
    chosen = [labels.c.collection_id == collection_id, labels.c.origin.in_(origins)]
    if moment is not None:
        chosen.append(labels.c.labelled_at > moment)
    return _count(conn, sa.and_(*chosen))
