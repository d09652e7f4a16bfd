"""Replaces published clusters with new ones, writing only what differs."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import clusters
from dupwatch.db.records import Member
from dupwatch.db.states import ClusterChange
from dupwatch.worker.clusters.cluster_ids import Change, ClusterMatching

IDENTICAL = "identical text"
BY_LABEL = "joined by a label; "  # Opens the reason of a flag that is under the threshold.
DECIMALS = 4


class Pair(NamedTuple):
    """An item and the one that it duplicates, or may duplicate."""

    item_id: int
    text_key: int
    canonical_id: int
    canonical_key: int
    probability: float
    reason: str


def replace_clusters(
    conn: sa.Connection,
    collection_id: int,
    old: Sequence[Member],
    new: Sequence[Pair],
    version: int,
    run_id: int | None,
) -> int:
    """`old` holds whole clusters from `clusters.members`. Gives the number of newly flagged items."""
    old_canonicals = {row.cluster_id: row.canonical_id for row in old}
    before = {row.item_id: row.cluster_id for row in old}
    newly_flagged = sum(pair.item_id not in before for pair in new)
    before |= {item: cluster for cluster, item in old_canonicals.items()}
    after = {item: pair.canonical_id for pair in new for item in (pair.item_id, pair.canonical_id)}
    matching = ClusterMatching(before, after)

    created = clusters.create(conn, collection_id, matching.newcomers)
    moved = {cluster: item for item, cluster in matching.inherited.items() if old_canonicals[cluster] != item}
    clusters.set_canonicals(conn, moved)
    cluster_of = matching.inherited | created

    unchanged = {(*row[:6], row.cluster_id) for row in old if row.model_version == version}
    written_by = run_id or max((row.run_id for row in old), default=0)
    rows = [
        (pair.item_id, cluster_of[pair.canonical_id], pair.probability, pair.reason, version, written_by)
        for pair in sorted(new)
        if (*pair, cluster_of[pair.canonical_id]) not in unchanged
    ]
    clusters.write_flags(conn, rows)
    clusters.unflag(conn, {row.item_id for row in old} - {pair.item_id for pair in new})
    clusters.remove(conn, matching.ended)

    changes = [*matching.changes(created), *(Change(cluster, ClusterChange.CANONICAL_CHANGED) for cluster in moved)]
    clusters.record_changes(conn, collection_id, run_id, changes)
    return newly_flagged
