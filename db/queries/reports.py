"""Reads the published result as users do, through the views, and keeps each run's counts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from dupwatch.db.records import RunReport, fetch, select
from dupwatch.db.schema import UtcTime, jobs, run_reports
from dupwatch.db.states import JobState

_TYPES: dict[str, Any] = {
    "cluster_id": sa.BigInteger,
    "probability": sa.Double,
    "model_version": sa.BigInteger,
    "run_id": sa.BigInteger,
    "rank": sa.BigInteger,
    "first_flagged_at": UtcTime,
    "first_listed_at": UtcTime,
    "created_at": UtcTime,
}
_PAIR = "collection scope item_id text duplicate_of duplicate_of_text"


def _view(name: str, columns: str) -> sa.TableClause:
    return sa.table(name, *(sa.column(column, _TYPES.get(column, sa.Text)) for column in columns.split()))


FLAGGED = _view(
    "flagged_duplicates",
    f"{_PAIR} cluster_id probability reason review_status model_version run_id first_flagged_at created_at",
)
POSSIBLE = _view(
    "possible_duplicates",
    f"{_PAIR} probability reason review_status model_version run_id rank created_at first_listed_at",
)


def rows(conn: sa.Connection, view: sa.TableClause, collection: str, batch: int) -> Iterator[Sequence[tuple[Any, ...]]]:
    """A whole view in batches, with the duplicates of one item next to each other."""
    group = view.c.cluster_id if view is FLAGGED else view.c.duplicate_of
    query = view.select().where(view.c.collection == collection).order_by(group, view.c.item_id)
    return conn.execute(query, execution_options={"stream_results": True}).partitions(batch)


class Flag(NamedTuple):
    cluster_id: int
    item_id: str
    text: str
    duplicate_of: str
    duplicate_of_text: str
    probability: float
    reason: str


def sample_flags(conn: sa.Connection, collection: str, size: int) -> list[Flag]:
    """Flags from different clusters, with those on differently worded texts first."""
    some = fetch(conn, Flag, select(Flag, FLAGGED).where(FLAGGED.c.collection == collection).limit(200))
    by_reason = {row.reason: row for row in {row.cluster_id: row for row in some}.values()}
    return sorted(by_reason.values(), key=lambda row: (row.text == row.duplicate_of_text, -row.probability))[:size]


def record_run(conn: sa.Connection, job_id: int, counts: Mapping[str, Any]) -> None:
    conn.execute(run_reports.insert().values(job_id=job_id, **counts))


def latest_runs(conn: sa.Connection, collection_id: int, limit: int) -> list[RunReport]:
    """The reports of runs that were published, the newest first."""
    query = select(RunReport, run_reports, started_at=jobs.c.started_at, finished_at=jobs.c.finished_at).join_from(
        run_reports, jobs
    )
    query = query.where(jobs.c.collection_id == collection_id, jobs.c.state == JobState.DONE)
    return fetch(conn, RunReport, query.order_by(jobs.c.finished_at.desc(), jobs.c.id.desc()).limit(limit))
