"""Takes items out of all that is published, before their texts are replaced or deleted.

The caller holds the collection's lock. The texts involved are left stale, so the next run has the last word.
"""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from dupwatch.db.queries import clusters, collections, items, labels, model_flags, possibles, verdicts
from dupwatch.db.records import Item, ModelFlag, Verdict
from dupwatch.worker.clusters.grouping import regroup
from dupwatch.worker.clusters.rescoring import Rescorer
from dupwatch.worker.clusters.settling import settle
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.vectors.arrays import key_set
from dupwatch.worker.vectors.keys import hash_of_item
from dupwatch.worker.vectors.segments import VECTORS, Segments


def withdraw(conn: sa.Connection, settings: Settings, collection_id: int, rows: Sequence[Item]) -> None:
    ids = [row.id for row in rows]
    by_model, judged = model_flags.around(conn, ids), verdicts.of_items(conn, ids)
    labels.remember_items(conn, collection_id, {(hash_of_item(row), row.external_id) for row in rows})
    stale = [key for row in by_model for key in (row.text_key, row.canonical_key)]
    stale += [*(row.text_key for row in rows), *possibles.texts_pointing_at(conn, ids)]
    collections.note_change(conn, collection_id, stale)

    inherited = _inherited_verdicts(conn, collection_id, rows, judged)
    verdicts.forget_items(conn, ids)
    verdicts.add(conn, collection_id, inherited)
    model_flags.replace(conn, by_model, _without(conn, settings, collection_id, by_model, set(ids)))
    mates = (item for row in by_model for item in (row.item_id, row.canonical_id))
    settle(conn, settings, collection_id, {*ids, *mates, *(row.other_id for row in judged)})
    clusters.forget_flags(conn, ids)
    possibles.forget_items(conn, ids)


def _inherited_verdicts(
    conn: sa.Connection, collection_id: int, rows: Sequence[Item], judged: Sequence[Verdict]
) -> list[Verdict]:
    """A verdict is about two texts, so it passes to a copy that stays.

    A removal is from a cluster, so it passes to another member. With none left, it holds for the edited item.
    """
    leaving = {row.id: row.text_key for row in rows}
    copies = items.by_keys(conn, collection_id, {leaving[row.item_id] for row in judged})
    copy_of = {key: item for item, key in reversed(copies) if item not in leaving}
    key_of = dict(items.by_ids(conn, collection_id, {row.other_id for row in judged}))
    cluster_of = clusters.of_items(conn, (row.item_id for row in judged))
    members = {
        item: cluster for flag, cluster in clusters.members(conn, cluster_of.values()).items() for item in flag[:2]
    }
    member_of = {
        members[item]: item for item, _ in reversed(items.by_ids(conn, collection_id, members.keys() - leaving))
    }

    theirs = verdicts.of_items(conn, {*key_of, *copy_of.values()})
    standing = {frozenset(row[:2]) for row in theirs if leaving.keys().isdisjoint(row[:2])}
    inherited = {}
    for row in theirs:
        if row.other_id not in leaving:
            continue
        key, other_key = key_of.get(row.item_id), leaving[row.other_id]
        item = copy_of.get(leaving[row.item_id]) if row.item_id in leaving else row.item_id
        other = copy_of.get(other_key) if key != other_key else None
        if row.removed and row.item_id not in leaving:
            other = other or member_of.get(cluster_of.get(row.other_id, 0), row.other_id)
        if item and other and item != other and frozenset((item, other)) not in standing:
            inherited[frozenset((item, other))] = row._replace(item_id=item, other_id=other)
    return list(inherited.values())


def _without(
    conn: sa.Connection, settings: Settings, collection_id: int, flags: list[ModelFlag], leaving: set[int]
) -> list[ModelFlag]:
    """The members of a cluster that loses its canonical item are scored against the next oldest."""
    staying = [row for row in flags if row.item_id not in leaving]
    orphans = {row.item_id: row for row in staying if row.canonical_id in leaving}
    if not orphans:
        return staying
    rescorer = Rescorer(conn, settings, collections.get(conn, collection_id), ())
    heads = {item: row.canonical_id for item, row in orphans.items()}
    links = regroup(items.by_ids(conn, collection_id, orphans), heads, rescorer.matching)
    return [row for row in staying if row.item_id not in orphans] + [
        ModelFlag(*item, *other, *score, orphans[item.id].run_id, rescorer.version)
        for (item, other), score in zip(links, rescorer.scores(links), strict=True)
    ]


def erase_unused_vectors(conn: sa.Connection, settings: Settings, collection_id: int, keys: Collection[int]) -> None:
    if unused := set(keys) - items.live_keys(conn, collection_id, keys):
        Segments(conn, settings, collection_id).erase(VECTORS, key_set(unused))
