"""The ledger's jobs: submitting, ending, listing and pruning them."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import insert_unless_present
from dupwatch.db.records import Job, fetch, fetch_one, select
from dupwatch.db.schema import cluster_events, collections, job_data, jobs, segments, steps
from dupwatch.db.states import GIVEN_UP, UNFINISHED, JobState
from dupwatch.db.store import now

MAX_ERROR_LENGTH = 4000


def submit(
    conn: sa.Connection,
    collection_id: int,
    kind: str,
    params: Mapping[str, Any],
    requested_by: str,
    slot: str | None = None,
) -> int | None:
    """Record a job with no steps yet. Gives None if a job already has the slot."""
    return insert_unless_present(
        conn,
        jobs,
        collection_id=collection_id,
        kind=kind,
        state=JobState.QUEUED,
        params=params,
        requested_by=requested_by,
        slot=slot,
        queued_at=now(conn),
    )


def _with_collection() -> sa.Select:
    return select(Job, jobs, collection=collections.c.name).join_from(jobs, collections)


def get(conn: sa.Connection, job_id: int) -> Job | None:
    return fetch_one(conn, Job, _with_collection().where(jobs.c.id == job_id))


def in_slot(conn: sa.Connection, slot: str) -> Job | None:
    return fetch_one(conn, Job, _with_collection().where(jobs.c.slot == slot))


def latest(
    conn: sa.Connection, collection_id: int, kind: str, states: Sequence[JobState], by: str | None = None
) -> Job | None:
    query = _newest_first(collection_id, kind, states).limit(1)
    return fetch_one(conn, Job, query if by is None else query.where(jobs.c.requested_by == by))


def first_queued_at(conn: sa.Connection, collection_id: int) -> datetime | None:
    return conn.scalar(sa.select(sa.func.min(jobs.c.queued_at)).where(jobs.c.collection_id == collection_id))


def hold_queued(conn: sa.Connection, collection_id: int, kind: str) -> list[Job]:
    """The jobs that have not started, and now cannot before the transaction ends."""
    query = _newest_first(collection_id, kind, [JobState.QUEUED])
    return fetch(conn, Job, query.with_for_update(key_share=True, of=jobs))


def recent(
    conn: sa.Connection,
    collection_id: int | None = None,
    kind: str | None = None,
    states: Sequence[JobState] | None = None,
    limit: int | None = None,
) -> list[Job]:
    """Jobs, the last queued first."""
    return fetch(conn, Job, _newest_first(collection_id, kind, states).limit(limit))


def _newest_first(collection_id: int | None, kind: str | None, states: Sequence[JobState] | None) -> sa.Select:
    query = _with_collection().order_by(jobs.c.queued_at.desc(), jobs.c.id.desc())
    if collection_id is not None:
        query = query.where(jobs.c.collection_id == collection_id)
    if kind is not None:
        query = query.where(jobs.c.kind == kind)
    if states is not None:
        query = query.where(jobs.c.state.in_(states))
    return query


def storable(message: str) -> str:
    """An error may quote anything, and the databases take neither NUL nor half a surrogate pair."""
    return message[:MAX_ERROR_LENGTH].replace("\0", "").encode(errors="replace").decode()


def end(conn: sa.Connection, job_id: int, state: JobState, **outcome: Any) -> bool:
    """End an unfinished job and drop what it staged. Its input stays for a retry, unless it is done."""
    unfinished = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
    if error := outcome.get("error"):
        outcome["error"] = storable(error)
    moment = now(conn)
    ended = unfinished.values(state=state, finished_at=moment, announce_at=moment, **outcome)
    if not conn.execute(ended).rowcount:
        return False
    conn.execute(segments.delete().where(segments.c.job_id == job_id))
    staged = job_data.delete().where(job_data.c.job_id == job_id)
    conn.execute(staged if state == JobState.DONE else staged.where(~job_data.c.name.startswith("input/")))
    return True


def requeue(conn: sa.Connection, job_id: int) -> bool:
    """Put a failed or cancelled job at the back of the queue, with no steps. Lock those first."""
    ended = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(GIVEN_UP))
    fresh = {"state": JobState.QUEUED, "error": None, "refused": False}
    fresh |= dict.fromkeys(("started_at", "finished_at", "announce_at"))
    if not conn.execute(ended.values(queued_at=now(conn), **fresh)).rowcount:
        return False
    conn.execute(steps.delete().where(steps.c.job_id == job_id))
    return True


def claim_announcement(conn: sa.Connection, pause: timedelta, oldest: timedelta) -> Job | None:
    """An ended job that the webhook has yet to hear of. Its next try is put off, for longer each time."""
    moment = now(conn)
    due = _with_collection().where(jobs.c.announce_at.between(moment - oldest, moment))
    due = due.where(jobs.c.finished_at > moment - oldest).order_by(jobs.c.announce_at).limit(1)
    job = fetch_one(conn, Job, due.with_for_update(skip_locked=True, key_share=True, of=jobs))
    if job is not None and job.finished_at is not None:
        later = moment + max(pause, moment - job.finished_at)
        conn.execute(jobs.update().where(jobs.c.id == job.id).values(announce_at=later))
    return job


def mark_announced(conn: sa.Connection, job: Job) -> None:
    same_end = (jobs.c.id == job.id) & (jobs.c.finished_at == job.finished_at)
    conn.execute(jobs.update().where(same_end).values(announce_at=None))


def prune(conn: sa.Connection, collection_id: int, keep: timedelta) -> None:
    """Forget old jobs with their steps and data, but never a requester's last of a kind in each state."""
    cutoff = now(conn) - keep
    own = jobs.c.collection_id == collection_id
    latest = sa.select(sa.func.max(jobs.c.id)).where(own).group_by(jobs.c.kind, jobs.c.state, jobs.c.requested_by)
    old = sa.select(jobs.c.id).where(own, jobs.c.finished_at < cutoff)
    conn.execute(job_data.delete().where(job_data.c.job_id.in_(old)))
    conn.execute(jobs.delete().where(own, jobs.c.finished_at < cutoff, jobs.c.id.not_in(latest)))
    events = cluster_events.c
    run_is_gone = events.run_id.is_not(None) & events.run_id.not_in(sa.select(jobs.c.id).where(own))
    conn.execute(cluster_events.delete().where(events.collection_id == collection_id, run_is_gone))


def hand_over(conn: sa.Connection, job_id: int, requested_by: str) -> None:
    conn.execute(jobs.update().where(jobs.c.id == job_id).values(requested_by=requested_by))
