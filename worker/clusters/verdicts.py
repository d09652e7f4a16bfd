"""What people decide about stored items. The views show it at once, and the next run obeys it."""

from collections.abc import Iterable

import sqlalchemy as sa

from dupwatch.db.queries import clusters, collections, items, verdicts
from dupwatch.worker.clusters.repair import repair
from dupwatch.worker.config.settings import Settings


def bind(conn: sa.Connection, collection_id: int, judged: Iterable[tuple[int, int, bool]]) -> None:
    """Record for pairs of items whether they are duplicates. The last word on a pair counts."""
    collections.lock(conn, collection_id)
    wanted = {(min(item, other), max(item, other)): same for item, other, same in judged if item != other}
    stored = {
        (row.item_id, row.other_id): row.is_duplicate for row in verdicts.of_items(conn, {item for item, _ in wanted})
    }
    changed = {pair: same for pair, same in wanted.items() if stored.get(pair) != same}
    present = _leave_for_next_run(conn, collection_id, changed)
    verdicts.add(conn, collection_id, {pair: same for pair, same in changed.items() if present.issuperset(pair)})


def unbind(conn: sa.Connection, collection_id: int, pairs: Iterable[tuple[int, int]]) -> None:
    pairs = list(pairs)
    _leave_for_next_run(conn, collection_id, pairs)
    verdicts.remove(conn, pairs)


def choose_canonical(conn: sa.Connection, settings: Settings, collection_id: int, item_id: int) -> None:
    """Make an item the one that the rest of its cluster duplicates. Members that do not match it leave."""
    collections.lock(conn, collection_id)
    cluster_ids = set(clusters.of_items(conn, [item_id]).values())
    members = clusters.members(conn, cluster_ids)
    items.update_all(conn, {item for row in members for item in (row.item_id, row.canonical_id)}, chosen=False)
    items.update_all(conn, [item_id], chosen=True)
    repair(conn, settings, collection_id, cluster_ids)


def _leave_for_next_run(conn: sa.Connection, collection_id: int, pairs: Iterable[tuple[int, int]]) -> set[int]:
    """Mark the items' texts stale, and give the ids of those that still exist."""
    rows = items.by_ids(conn, collection_id, {item for pair in pairs for item in pair})
    if rows:
        collections.note_change(conn, collection_id, (row.text_key for row in rows))
    return {row.id for row in rows}
