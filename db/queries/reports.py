"""Reads the published result as users do, through the views, and keeps each run's counts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import among
from dupwatch.db.schema import UtcTime, clusters, flags, items, jobs, run_reports

_TYPES: dict[str, Any] = {
    "cluster_id": sa.BigInteger,
    "probability": sa.Double,
    "model_version": sa.BigInteger,
    "run_id": sa.BigInteger,
    "first_flagged_at": UtcTime,
}
_PAIR = "collection scope item_id text duplicate_of duplicate_of_text"


def _view(name: str, columns: str) -> sa.TableClause:
    return sa.table(name, *(sa.column(column, _TYPES.get(column, sa.Text)) for column in columns.split()))


FLAGGED = _view(
    "flagged_duplicates",
    f"{_PAIR} cluster_id probability reason review_status model_version run_id first_flagged_at",
)
POSSIBLE = _view("possible_duplicates", f"{_PAIR} probability reason review_status model_version run_id")


def rows(
    conn: sa.Connection, view: sa.TableClause, collection: str, batch: int
) -> Iterator[Sequence[sa.Row]]:
    """A whole view in batches, with the duplicates of one item next to each other."""
    group = view.c.cluster_id if view is FLAGGED else view.c.duplicate_of
    query = view.select().where(view.c.collection == collection).order_by(group, view.c.item_id)
    return conn.execute(query, execution_options={"stream_results": True}).partitions(batch)


def sample_flags(conn: sa.Connection, collection: str, size: int) -> list[sa.Row]:
    """Flags from different clusters, with those on differently worded texts first."""
    some = conn.execute(FLAGGED.select().where(FLAGGED.c.collection == collection).limit(200)).all()
    by_reason = {row.reason: row for row in {row.cluster_id: row for row in some}.values()}
    return sorted(by_reason.values(), key=lambda row: (row.text == row.duplicate_of_text, -row.probability))[
        :size
    ]


def describe_items(conn: sa.Connection, ids: Iterable[int]) -> dict[int, sa.Row]:
    """The user's id, text and cluster of each item."""
    cluster_id = sa.func.coalesce(flags.c.cluster_id, clusters.c.id).label("cluster_id")
    query = (
        sa.select(items.c.id, items.c.external_id, items.c.title, items.c.body, cluster_id)
        .outerjoin_from(items, flags)
        .outerjoin(clusters, clusters.c.canonical_id == items.c.id)
    )
    return {row.id: row for row in conn.execute(query.where(among(conn, items.c.id, ids)))}


def record_run(conn: sa.Connection, job_id: int, counts: dict[str, Any]) -> None:
    conn.execute(run_reports.insert().values(job_id=job_id, **counts))


def latest_runs(conn: sa.Connection, collection_id: int, limit: int) -> Sequence[sa.Row]:
    """The reports of runs that were published, the newest first."""
    query = sa.select(run_reports, jobs.c.started_at, jobs.c.finished_at).join_from(run_reports, jobs)
    query = query.where(jobs.c.collection_id == collection_id, jobs.c.state == "done")
    return conn.execute(query.order_by(jobs.c.finished_at.desc(), jobs.c.id.desc()).limit(limit)).all()
