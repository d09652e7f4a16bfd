"""The ledger's jobs: submitting, ending, listing and pruning them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from db.bulk import insert_unless_present
from db.schema import cluster_events, collections, job_data, jobs, segments, steps
from db.store import now

UNFINISHED = ("queued", "running")


def submit(
    conn: sa.Connection,
    collection_id: int,
    kind: str,
    params: dict[str, Any],
    requested_by: str,
    slot: str | None = None,
) -> int | None:
    """Record a job with no steps yet. Gives None if a job already has the slot."""
    return insert_unless_present(
        conn,
        jobs,
        collection_id=collection_id,
        kind=kind,
        state="queued",
        params=params,
        requested_by=requested_by,
        slot=slot,
        queued_at=now(conn),
    )


def _with_collection() -> sa.Select[Any]:
    return sa.select(jobs, collections.c.name.label("collection")).join_from(jobs, collections)


def get(conn: sa.Connection, job_id: int) -> sa.Row[Any] | None:
    return conn.execute(_with_collection().where(jobs.c.id == job_id)).first()


def recent(
    conn: sa.Connection,
    collection_id: int | None = None,
    kind: str | None = None,
    states: Sequence[str] | None = None,
    limit: int | None = None,
) -> Sequence[sa.Row[Any]]:
    """Jobs, the last queued first."""
    query = _with_collection().order_by(jobs.c.queued_at.desc(), jobs.c.id.desc()).limit(limit)
    if collection_id is not None:
        query = query.where(jobs.c.collection_id == collection_id)
    if kind is not None:
        query = query.where(jobs.c.kind == kind)
    if states is not None:
        query = query.where(jobs.c.state.in_(states))
    return conn.execute(query).all()


def end(conn: sa.Connection, job_id: int, state: str, **outcome: Any) -> bool:
    """End an unfinished job and drop what it staged. Its input stays for a retry, unless it is done."""
    unfinished = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
    if not conn.execute(unfinished.values(state=state, finished_at=now(conn), **outcome)).rowcount:
        return False
    conn.execute(segments.delete().where(segments.c.job_id == job_id))
    staged = job_data.delete().where(job_data.c.job_id == job_id)
    conn.execute(staged if state == "done" else staged.where(~job_data.c.name.startswith("input/")))
    return True


def requeue(conn: sa.Connection, job_id: int) -> bool:
    """Put a failed or cancelled job at the back of the queue, with no steps."""
    # Steps first: a committing worker locks its step before its job.
    conn.execute(sa.select(steps.c.id).where(steps.c.job_id == job_id).with_for_update())
    ended = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(("failed", "cancelled")))
    fresh = {"state": "queued", "error": None, "refused": False, "started_at": None, "finished_at": None}
    if not conn.execute(ended.values(queued_at=now(conn), **fresh)).rowcount:
        return False
    conn.execute(steps.delete().where(steps.c.job_id == job_id))
    return True


def prune(conn: sa.Connection, collection_id: int, keep: timedelta) -> None:
    """Forget old jobs with their steps and data, but never the last of a kind in each state."""
    cutoff = now(conn) - keep
    own = jobs.c.collection_id == collection_id
    latest = (
        sa.select(sa.func.max(jobs.c.id))
        .where(own)
        .group_by(jobs.c.kind, jobs.c.state, jobs.c.slot.is_(None))
    )
    old = sa.select(jobs.c.id).where(own, jobs.c.finished_at < cutoff)
    conn.execute(job_data.delete().where(job_data.c.job_id.in_(old)))
    conn.execute(jobs.delete().where(own, jobs.c.finished_at < cutoff, jobs.c.id.not_in(latest)))
    events = cluster_events.c
    conn.execute(
        cluster_events.delete().where(events.collection_id == collection_id, events.changed_at < cutoff)
    )
