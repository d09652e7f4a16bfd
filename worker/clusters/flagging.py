"""Replaces published clusters with new ones, writing only what differs."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import clusters
from dupwatch.db.records import Flag
from dupwatch.db.states import ClusterChange
from dupwatch.worker.clusters.cluster_ids import Change, ClusterMatching

IDENTICAL = "identical text"
DECIMALS = 4


class Pair(NamedTuple):
    """An item and the one that it duplicates, or may duplicate."""

    item_id: int
    text_key: int
    canonical_id: int
    canonical_key: int
    probability: float
    reason: str


class FormerCluster(NamedTuple):
    """A cluster as it was before an action. If that is undone, it gets its id back."""

    id: int
    canonical_id: int
    created_at: str


def replace_clusters(
    conn: sa.Connection,
    collection_id: int,
    old: dict[Flag, int],
    new: Sequence[Flag],
    run_id: int | None,
    former: Sequence[FormerCluster] = (),
) -> None:
    """`old` holds whole clusters from `clusters.members`."""
    old_canonicals = {cluster: flag.canonical_id for flag, cluster in old.items()}
    before = {item: cluster for flag, cluster in old.items() for item in flag[:2]}
    after = {item: flag.canonical_id for flag in new for item in flag[:2]}
    existing = clusters.creation_times(conn, (row.id for row in former))
    former = [row for row in former if after.get(row.canonical_id) == row.canonical_id]
    former = [row for row in former if row.id in old_canonicals or row.id not in existing]
    matching = ClusterMatching(before, after, {row.canonical_id: row.id for row in former})

    created = clusters.create(conn, collection_id, matching.newcomers)
    for row in former:
        if row.id not in existing:
            clusters.revive(conn, collection_id, row.id, row.canonical_id, datetime.fromisoformat(row.created_at))
            created[row.canonical_id] = row.id
    moved = {cluster: item for item, cluster in matching.inherited.items() if old_canonicals[cluster] != item}
    clusters.set_canonicals(conn, moved)
    cluster_of = matching.inherited | created

    unchanged = {(*flag[:4], *flag[5:], cluster) for flag, cluster in old.items()}  # whichever run wrote them
    rows = [
        (flag.item_id, cluster_of[flag.canonical_id], *flag[2:])
        for flag in sorted(new)
        if (*flag[:4], *flag[5:], cluster_of[flag.canonical_id]) not in unchanged
    ]
    clusters.write_flags(conn, rows)
    clusters.unflag(conn, {flag.item_id for flag in old} - {flag.item_id for flag in new})
    clusters.remove(conn, matching.ended)

    changes = [*matching.changes(created), *(Change(cluster, ClusterChange.CANONICAL_CHANGED) for cluster in moved)]
    clusters.record_changes(conn, collection_id, run_id, changes)
