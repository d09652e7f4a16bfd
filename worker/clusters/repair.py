"""Mends clusters at once when items leave them or a reviewer picks another canonical item.

The caller holds the collection's lock. The texts involved are left stale, so the next run has the last word.
"""

from collections.abc import Collection, Sequence

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import clusters, collections, items, labels, possibles, registry, verdicts
from dupwatch.db.records import CollectionRow, Item, ItemKey
from dupwatch.worker.clusters.flagging import BY_LABEL, DECIMALS, IDENTICAL, Pair, replace_clusters
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.vectors.arrays import key_set, locate
from dupwatch.worker.vectors.keys import hash_of_item
from dupwatch.worker.vectors.segments import GRAPH, VECTORS, Segments

MOST_ROUNDS = 4


def withdraw(conn: sa.Connection, settings: Settings, collection_id: int, rows: Sequence[Item]) -> None:
    """Take items out of everything published, before their texts are replaced or deleted."""
    ids = [row.id for row in rows]
    labels.remember_items(conn, collection_id, {(hash_of_item(row), row.external_id) for row in rows})
    collections.note_change(
        conn, collection_id, [*(row.text_key for row in rows), *possibles.texts_pointing_at(conn, ids)]
    )
    _hand_down_verdicts(conn, collection_id, rows)
    repair(conn, settings, collection_id, set(clusters.of_items(conn, ids).values()), leaving=set(ids))
    clusters.forget_flags(conn, ids)
    possibles.forget_items(conn, ids)
    verdicts.forget_items(conn, ids)


def _hand_down_verdicts(conn: sa.Connection, collection_id: int, rows: Sequence[Item]) -> None:
    """A verdict is about two texts, so it passes to a copy that stays."""
    leaving = {row.id: row.text_key for row in rows}
    judged = verdicts.of_items(conn, leaving)
    copies = items.by_keys(conn, collection_id, {leaving[row.item_id] for row in judged})
    heirs = {key: item for item, key in reversed(copies) if item not in leaving}
    key_of = dict(items.by_ids(conn, collection_id, {row.other_id for row in judged}))
    own = {(row.item_id, row.other_id) for row in verdicts.of_items(conn, heirs.values())}
    inherited = {}
    for row in judged:
        key, other_key = leaving[row.item_id], key_of[row.other_id]
        item, other = heirs.get(key), heirs.get(other_key) if row.other_id in leaving else row.other_id
        if item and other and key != other_key and (item, other) not in own:
            inherited[min(item, other), max(item, other)] = row.is_duplicate
    verdicts.add(conn, collection_id, inherited)


def erase_unused_vectors(conn: sa.Connection, settings: Settings, collection_id: int, keys: Collection[int]) -> None:
    if unused := set(keys) - items.live_keys(conn, collection_id, keys):
        Segments(conn, settings, collection_id).erase(VECTORS, key_set(unused))


def repair(
    conn: sa.Connection, settings: Settings, collection_id: int, cluster_ids: set[int], leaving: Collection[int] = ()
) -> None:
    old = clusters.members(conn, cluster_ids)
    if not old:
        return
    collections.note_change(conn, collection_id, (key for row in old for key in (row.text_key, row.canonical_key)))
    cluster_of = {item: row.cluster_id for row in old for item in (row.item_id, row.canonical_id)}
    judged = {(row.item_id, row.other_id): row.is_duplicate for row in verdicts.of_items(conn, cluster_of)}
    rejected = {row.item_id for row in old if judged.get((row.item_id, row.canonical_id)) is False}
    kept = {(row.item_id, row.canonical_id): Pair(*row[:6]) for row in old}

    collection = collections.get(conn, collection_id)
    assert collection.published_version and collection.published_threshold  # since it has clusters
    waiting = items.by_ids(conn, collection_id, cluster_of.keys() - rejected - set(leaving))
    key_of = dict(waiting)
    confirmed = {(key_of.get(item), other) for (item, other), same in judged.items() if same}
    new: list[Pair] = []
    # Those that do not match the new canonical item may still match one another.
    for _ in range(MOST_ROUNDS):
        canonicals: dict[int, ItemKey] = {}
        unscored = []
        for item in waiting:
            canonical = canonicals.setdefault(cluster_of[item.id], item)
            if item is canonical or judged.get((item.id, canonical.id)) is False:
                continue
            pair = Pair(item.id, item.text_key, canonical.id, canonical.text_key, 1.0, IDENTICAL)
            if (item.id, canonical.id) in kept or item.text_key == canonical.text_key:
                new.append(kept.get((item.id, canonical.id), pair))
            else:
                unscored.append(pair)
        for pair in _scored(conn, settings, collection, unscored) if unscored else ():
            if pair.probability >= collection.published_threshold:
                new.append(pair)
            elif (pair.text_key, pair.canonical_id) in confirmed:
                new.append(pair._replace(reason=BY_LABEL + pair.reason))
        placed = {pair.item_id for pair in new} | {canonical.id for canonical in canonicals.values()}
        waiting = [item for item in waiting if item.id not in placed]
    replace_clusters(conn, collection_id, old, new, collection.published_version, run_id=None)


def _scored(conn: sa.Connection, settings: Settings, collection: CollectionRow, pairs: list[Pair]) -> list[Pair]:
    # Most edits and deletes need no model, and loading one takes a moment.
    from dupwatch.worker.vectors.graph import read_corpus
    from dupwatch.worker.versions import artifacts

    version = registry.find(conn, collection.id, collection.published_version)
    assert version is not None
    model = artifacts.load(conn, version)
    segments = Segments(conn, settings, collection.id)
    ends = np.array([(pair.text_key, pair.canonical_key) for pair in pairs])
    keys, _, corpus = read_corpus(segments, model, segments.of(GRAPH), key_set(ends))
    rows = locate(keys, ends)
    known = np.flatnonzero((rows >= 0).all(axis=1))
    left, right = rows[known].T
    probabilities = model.score(corpus, left, right, settings.runtime())
    reasons = model.explain(corpus, left, right, probabilities >= collection.published_threshold)
    scored = zip(known, probabilities.tolist(), reasons, strict=True)
    return [pairs[at]._replace(probability=round(chance, DECIMALS), reason=reason) for at, chance, reason in scored]
