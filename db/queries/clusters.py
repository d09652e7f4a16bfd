"""Published clusters, their flags and their history."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among, insert_rows, stored_time
from dupwatch.db.records import Flag, select
from dupwatch.db.schema import cluster_events, clusters, flags
from dupwatch.db.store import now

FLAG_COLUMNS = "item_id cluster_id probability reason run_id model_version confirmed basis first_flagged_at".split()


def of_items(conn: sa.Connection, item_ids: Iterable[int]) -> dict[int, int]:
    """The cluster of each of these items that has one."""
    ids = list(item_ids)
    as_member = sa.select(flags.c.item_id, flags.c.cluster_id).where(among(conn, flags.c.item_id, ids))
    as_canonical = sa.select(clusters.c.canonical_id, clusters.c.id).where(among(conn, clusters.c.canonical_id, ids))
    return dict(conn.execute(sa.union_all(as_member.where(flags.c.cluster_id.is_not(None)), as_canonical)).all())


def members(conn: sa.Connection, cluster_ids: Iterable[int]) -> dict[Flag, int]:
    """The clusters' flags, each with its cluster."""
    query = select(Flag, flags, canonical_id=clusters.c.canonical_id).add_columns(clusters.c.id)
    query = query.join_from(clusters, flags).where(among(conn, clusters.c.id, cluster_ids))
    return {Flag(*row[:-1]): row[-1] for row in conn.execute(query).all()}


def creation_times(conn: sa.Connection, cluster_ids: Iterable[int]) -> dict[int, datetime]:
    query = sa.select(clusters.c.id, clusters.c.created_at).where(among(conn, clusters.c.id, cluster_ids))
    return dict(conn.execute(query).all())


def revive(conn: sa.Connection, collection_id: int, cluster_id: int, canonical_id: int, created_at: datetime) -> None:
    values = {"collection_id": collection_id, "canonical_id": canonical_id, "created_at": created_at}
    conn.execute(clusters.insert().values(id=cluster_id, **values))


def create(conn: sa.Connection, collection_id: int, canonical_ids: Sequence[int]) -> dict[int, int]:
    """New clusters' ids, by canonical item."""
    last = conn.scalar(sa.select(sa.func.max(clusters.c.id))) or 0
    moment = stored_time(conn, now(conn))
    rows = ((collection_id, item, moment) for item in canonical_ids)
    insert_rows(conn, clusters, ("collection_id", "canonical_id", "created_at"), rows)
    made = sa.select(clusters.c.canonical_id, clusters.c.id).where(
        clusters.c.id > last, clusters.c.collection_id == collection_id
    )
    return dict(conn.execute(made).all())


def set_canonicals(conn: sa.Connection, canonical_ids: dict[int, int]) -> None:
    if canonical_ids:
        changes = [{"cluster": cluster, "canonical_id": item} for cluster, item in canonical_ids.items()]
        conn.execute(clusters.update().where(clusters.c.id == sa.bindparam("cluster")), changes)


def remove(conn: sa.Connection, cluster_ids: Iterable[int]) -> None:
    conn.execute(clusters.delete().where(among(conn, clusters.c.id, cluster_ids)))


def write_flags(conn: sa.Connection, rows: Sequence[Sequence[Any]]) -> None:
    """Add or replace flags, given as FLAG_COLUMNS less the last: an item keeps its first_flagged_at."""
    replaced = flags.delete().where(among(conn, flags.c.item_id, (row[0] for row in rows)))
    earlier = conn.execute(replaced.returning(flags.c.item_id, flags.c.first_flagged_at))
    first = {item: stored_time(conn, moment) for item, moment in earlier}
    moment = stored_time(conn, now(conn))
    insert_rows(conn, flags, FLAG_COLUMNS, ((*row, first.get(row[0], moment)) for row in rows))


def unflag(conn: sa.Connection, item_ids: Iterable[int]) -> None:
    # A reason may quote the canonical item, which may be on its way out.
    blank = flags.update().values(cluster_id=None, reason="", basis=None)
    conn.execute(blank.where(among(conn, flags.c.item_id, item_ids)))


def forget_flags(conn: sa.Connection, item_ids: Iterable[int]) -> None:
    conn.execute(flags.delete().where(among(conn, flags.c.item_id, item_ids)))


def record_changes(
    conn: sa.Connection, collection_id: int, run_id: int | None, changes: Iterable[Sequence[Any]]
) -> None:
    """Each change is a cluster's id, a word for what happened, and the other cluster's id or None."""
    shared = (collection_id, run_id, stored_time(conn, now(conn)))
    columns = ("collection_id", "run_id", "changed_at", "cluster_id", "change", "other_cluster_id")
    insert_rows(conn, cluster_events, columns, ((*shared, *change) for change in changes))


def adopt_changes(conn: sa.Connection, collection_id: int, run_id: int) -> None:
    """Count the changes that edits and deletes made since the last run as this run's."""
    events = cluster_events.c
    conn.execute(
        cluster_events.update()
        .where(events.run_id.is_(None), events.collection_id == collection_id)
        .values(run_id=run_id)
    )
