"""Judged pairs. A label keeps the texts that were judged, the one with the lower hash on the left."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows, stored_time
from dupwatch.db.queries import segments
from dupwatch.db.records import Action, Label, LabelledTexts, fetch, fetch_one, select
from dupwatch.db.schema import former_texts, labels, replaced_labels

VECTORS = "label vectors"  # The kind of segment that holds labelled texts' vectors, by text hash.
COLUMNS = ("left_hash", "right_hash", "left_item", "right_item", "left_text", "right_text", "is_duplicate", "complete")
_LABELS, _TEXTS = select(Label, labels), select(LabelledTexts, labels)


def insert(conn: sa.Connection, action: Action, rows: Iterable[Sequence[Any]], origin: str) -> None:
    """Each row holds COLUMNS."""
    shared = (action.collection_id, origin, action.made_by, stored_time(conn, action.made_at), action.id)
    names = (*COLUMNS, "collection_id", "origin", "labelled_by", "labelled_at", "action_id")
    insert_rows(conn, labels, names, ((*row, *shared) for row in rows))


def remove(conn: sa.Connection, label_ids: Iterable[int]) -> None:
    conn.execute(labels.delete().where(among(conn, labels.c.id, label_ids)))


def set_aside(conn: sa.Connection, label_ids: Collection[int]) -> None:
    """For labels that are about to be replaced."""
    _move(conn, labels, replaced_labels, label_ids)


def undo(conn: sa.Connection, collection_id: int, action_id: int) -> int:
    """Take back an action's labels, and put back those that they replaced. Gives how many went."""
    old = replaced_labels.c
    conn.execute(replaced_labels.delete().where(old.action_id == action_id))
    same_pair = (labels.c.left_hash == old.left_hash) & (labels.c.right_hash == old.right_hash)
    query = sa.select(sa.func.max(old.id)).join(labels, same_pair).group_by(labels.c.id)
    earlier = conn.scalars(query.where(old.collection_id == collection_id, labels.c.action_id == action_id)).all()
    removed = conn.execute(labels.delete().where(labels.c.action_id == action_id)).rowcount
    _move(conn, replaced_labels, labels, earlier)
    return removed


def _move(conn: sa.Connection, source: sa.Table, target: sa.Table, label_ids: Collection[int]) -> None:
    if label_ids:
        chosen = among(conn, source.c.id, label_ids)
        conn.execute(target.insert().from_select(source.c.keys(), source.select().where(chosen)))
        conn.execute(source.delete().where(chosen))


def starting_with(conn: sa.Connection, collection_id: int, left_hashes: Iterable[int]) -> list[Label]:
    chosen = (labels.c.collection_id == collection_id) & among(conn, labels.c.left_hash, left_hashes)
    return fetch(conn, Label, _LABELS.where(chosen))


def by_ids(conn: sa.Connection, collection_id: int, label_ids: Iterable[int]) -> list[LabelledTexts]:
    chosen = (labels.c.collection_id == collection_id) & among(conn, labels.c.id, label_ids)
    return fetch(conn, LabelledTexts, _TEXTS.where(chosen).order_by(labels.c.id))


def for_training(conn: sa.Connection, collection_id: int) -> list[LabelledTexts]:
    """Labels on identical texts bind their items, but teach a model nothing."""
    chosen = (labels.c.collection_id == collection_id) & (labels.c.left_hash != labels.c.right_hash)
    return fetch(conn, LabelledTexts, _TEXTS.where(chosen).order_by(labels.c.id))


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
    return conn.scalar(sa.select(sa.func.max(labels.c.id)).where(labels.c.collection_id == collection_id)) or 0


def touching(conn: sa.Connection, collection_id: int, text_hashes: Iterable[int]) -> list[Label]:
    hashes, own = list(text_hashes), _LABELS.where(labels.c.collection_id == collection_id)
    sides = (labels.c.left_hash, labels.c.right_hash)
    return fetch(conn, Label, sa.union(*(own.where(among(conn, side, hashes)) for side in sides)))


def remember_items(conn: sa.Connection, collection_id: int, leaving: Collection[tuple[int, str]]) -> None:
    """Note which items, as text hash and id, had a labelled text: a purge must find it once they are gone."""
    labelled = {
        text for row in touching(conn, collection_id, dict(leaving)) for text in (row.left_hash, row.right_hash)
    }
    noted = sa.select(former_texts.c.text_hash, former_texts.c.external_id).where(
        _former(conn, collection_id, labelled)
    )
    new = {item for item in leaving if item[0] in labelled} - set(map(tuple, conn.execute(noted)))
    insert_rows(
        conn, former_texts, ("collection_id", "text_hash", "external_id"), ((collection_id, *item) for item in new)
    )


def once_stored(conn: sa.Connection, collection_id: int, text_hashes: Iterable[int]) -> set[int]:
    """Those of these labelled texts that an item has given up."""
    return set(conn.scalars(sa.select(former_texts.c.text_hash).where(_former(conn, collection_id, text_hashes))))


def _former(conn: sa.Connection, collection_id: int, text_hashes: Iterable[int]) -> sa.ColumnElement[bool]:
    return (former_texts.c.collection_id == collection_id) & among(conn, former_texts.c.text_hash, text_hashes)


def texts_of_items(conn: sa.Connection, collection_id: int, external_ids: Iterable[str]) -> dict[int, str]:
    """By hash, the labelled texts that these items have or once had."""
    ids, found = list(external_ids), dict[int, str]()
    had = (former_texts.c.collection_id == collection_id) & among(conn, former_texts.c.external_id, ids)
    for side in ("left", "right"):
        item, text_hash, text = labels.c[f"{side}_item", f"{side}_hash", f"{side}_text"]
        theirs = among(conn, item, ids) | text_hash.in_(sa.select(former_texts.c.text_hash).where(had))
        found.update(
            conn.execute(sa.select(text_hash, text).where(labels.c.collection_id == collection_id, theirs)).all()
        )
    return found


def purge(conn: sa.Connection, collection_id: int, text_hashes: Iterable[int]) -> int:
    """Remove the labels on these texts, and the vectors that were kept of both their sides."""
    hashes = list(text_hashes)
    removed = touching(conn, collection_id, hashes)
    remove(conn, [row.id for row in removed])
    old = replaced_labels.c
    theirs = among(conn, old.left_hash, hashes) | among(conn, old.right_hash, hashes)
    conn.execute(replaced_labels.delete().where(old.collection_id == collection_id, theirs))
    conn.execute(former_texts.delete().where(_former(conn, collection_id, hashes)))
    hashes += [text for row in removed for text in (row.left_hash, row.right_hash)]
    # Whole segments go: the next retrain encodes what it lacks.
    kept = [segment.id for segment in segments.every(conn, collection_id) if segment.kind == VECTORS]
    keys = (np.frombuffer(own, np.int64) for own in segments.text_keys(conn, kept))
    segments.remove(conn, [segment for segment, own in zip(kept, keys, strict=True) if np.isin(own, hashes).any()])
    return len(removed)


def _count(conn: sa.Connection, chosen: sa.ColumnElement[bool]) -> int:
    return conn.execute(sa.select(sa.func.count()).select_from(labels).where(chosen)).scalar_one()


def on_pair(conn: sa.Connection, collection_id: int, one_hash: int, other_hash: int) -> Label | None:
    low, high = sorted((one_hash, other_hash))
    pair = (labels.c.left_hash == low) & (labels.c.right_hash == high)
    return fetch_one(conn, Label, _LABELS.where(labels.c.collection_id == collection_id, pair))


def on_pairs(conn: sa.Connection, collection_id: int, pairs: Sequence[tuple[int, int]]) -> list[bool | None]:
    """For pairs of text hashes, whether they are labelled as duplicates."""
    query = sa.select(labels.c.left_hash, labels.c.right_hash, labels.c.is_duplicate).where(
        labels.c.collection_id == collection_id, among(conn, labels.c.left_hash, set(map(min, pairs)))
    )
    known = {(low, high): is_duplicate for low, high, is_duplicate in conn.execute(query)}
    return [known.get((min(pair), max(pair))) for pair in pairs]


def scan(conn: sa.Connection, collection_id: int) -> sa.Result:
    query = sa.select(labels.c.left_hash, labels.c.right_hash, labels.c.is_duplicate).where(
        labels.c.collection_id == collection_id
    )
    return conn.execute(query.execution_options(yield_per=2_000))


def count_since(conn: sa.Connection, collection_id: int, origins: Sequence[str], moment: datetime | None) -> int:
    chosen = [labels.c.collection_id == collection_id, labels.c.origin.in_(origins)]
    if moment is not None:
        chosen.append(labels.c.labelled_at > moment)
    return _count(conn, sa.and_(*chosen))
