"""The ledger's jobs: submitting, ending, listing and pruning them."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import insert_unless_present
from dupwatch.db.records import Job, fetch, fetch_one, select
from dupwatch.db.schema import cluster_events, collections, job_data, jobs, segments, steps
from dupwatch.db.states import GIVEN_UP, UNFINISHED, JobKind, JobState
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
        source=params.get("source"),
        opens_run=kind == JobKind.INGEST and bool(params.get("then_dedup")),
    )


def describe(conn: sa.Connection, job_id: int, **values: Any) -> None:
    """Set what its parameters do not tell of an ingest: `source` or `opens_run`."""
    conn.execute(jobs.update().where(jobs.c.id == job_id).values(**values))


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


def in_slots(conn: sa.Connection, collection: str, prefix: str) -> dict[str, Job]:
    own = (collections.c.name == collection) & jobs.c.slot.startswith(prefix)
    rows = conn.execute(_with_collection().add_columns(jobs.c.slot).where(own))
    return {slot: Job(*fields) for *fields, slot in rows}


def unfinished_of_source(conn: sa.Connection, collection_id: int, source: str) -> list[Job]:
    return fetch(conn, Job, _newest_first(collection_id, JobKind.INGEST, UNFINISHED).where(jobs.c.source == source))


def free_slot(conn: sa.Connection, slot: str) -> None:
    conn.execute(jobs.update().where(jobs.c.slot == slot).values(slot=None))


def open_failure(conn: sa.Connection, collection_id: int, kind: str, *, scheduled_by: str | None = None) -> Job | None:
    """The last failed job of that schedule, or else of none, unless a later success has made up for it.

    A scheduled ingest needs a success of the same source. A retrain that refuses leaves nothing to mend.
    """
    later = jobs.alias()
    makes_up = [
        later.c.collection_id == collection_id,
        later.c.kind == kind,
        later.c.state == JobState.DONE,
        sa.tuple_(later.c.queued_at, later.c.id) > sa.tuple_(jobs.c.queued_at, jobs.c.id),
    ]
    query = _newest_first(collection_id, kind, [JobState.FAILED])
    if scheduled_by is None:
        query = query.where(~jobs.c.requested_by.regexp_match("^schedule( [0-9a-f]+)?$"))
    else:
        query = query.where(jobs.c.requested_by == scheduled_by)
        if kind == JobKind.INGEST:
            makes_up.append((later.c.requested_by == scheduled_by) | (later.c.source == jobs.c.source))
    if kind == JobKind.RETRAIN:
        query = query.where(~jobs.c.refused)
    job = fetch_one(conn, Job, query.limit(1))
    return None if job is None or conn.scalar(sa.select(jobs.c.id).where(jobs.c.id == job.id, *makes_up)) else job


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


def shown_as(conn: sa.Connection, collection_id: int | None, state: JobState | None, limit: int) -> list[Job]:
    """Like `recent`, by the state that users see."""
    query = _newest_first(collection_id, None, None).limit(limit)
    interrupted = jobs.c.state.in_(UNFINISHED) & jobs.c.finished_at.is_not(None)
    shown = sa.case((interrupted, JobState.FAILED.value), else_=jobs.c.state)
    return fetch(conn, Job, query if state is None else query.where(shown == state))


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
    outcome["error"] = (error := outcome.get("error")) and storable(error)
    if source := outcome.get("result", {}).get("source"):
        outcome["source"] = source
    moment = now(conn)
    ended = unfinished.values(state=state, finished_at=moment, announce_at=moment, **outcome)
    if not conn.execute(ended).rowcount:
        return False
    conn.execute(segments.delete().where(segments.c.job_id == job_id))
    staged = job_data.delete().where(job_data.c.job_id == job_id)
    conn.execute(staged if state == JobState.DONE else staged.where(~job_data.c.name.startswith("input/")))
    return True


def is_interrupted(job: Job) -> bool:
    """It has lost its process. Users see it as failed, but it keeps its work and can go on."""
    return job.state in UNFINISHED and job.finished_at is not None


def shown_state(job: Job) -> JobState:
    return JobState.FAILED if is_interrupted(job) else job.state


def mark_interrupted(conn: sa.Connection, job_id: int, error: str) -> None:
    moment = now(conn)
    unmarked = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED), jobs.c.finished_at.is_(None))
    conn.execute(unmarked.values(finished_at=moment, announce_at=moment, error=error))


def requeue(conn: sa.Connection, job_id: int) -> bool:
    """Put a failed or cancelled job at the back of the queue, with no steps. Lock those first."""
    ended = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(GIVEN_UP))
    fresh = {"state": JobState.QUEUED, "error": None, "refused": False}
    fresh |= dict.fromkeys(("started_at", "finished_at", "announce_at"))
    if not conn.execute(ended.values(queued_at=now(conn), **fresh)).rowcount:
        return False
    conn.execute(steps.delete().where(steps.c.job_id == job_id))
    return True


def _unannounced(moment: datetime, oldest: timedelta) -> sa.Select:
    due = _with_collection().where(jobs.c.announce_at.between(moment - oldest, moment))
    return due.where(jobs.c.finished_at > moment - oldest).order_by(jobs.c.announce_at).limit(1)


def is_announcement_due(conn: sa.Connection, oldest: timedelta) -> bool:
    return conn.execute(_unannounced(now(conn), oldest)).first() is not None


def claim_announcement(conn: sa.Connection, pause: timedelta, oldest: timedelta) -> Job | None:
    """An ended job that the webhook has yet to hear of. Its next try is put off, for longer each time."""
    moment = now(conn)
    due = _unannounced(moment, oldest)
    job = fetch_one(conn, Job, due.with_for_update(skip_locked=True, key_share=True, of=jobs))
    if job is not None and job.finished_at is not None:
        later = moment + max(pause, moment - job.finished_at)
        conn.execute(jobs.update().where(jobs.c.id == job.id).values(announce_at=later))
    return job


def mark_announced(conn: sa.Connection, job: Job) -> None:
    same_end = (jobs.c.id == job.id) & (jobs.c.finished_at == job.finished_at)
    conn.execute(jobs.update().where(same_end).values(announce_at=None))


def prune(conn: sa.Connection, collection_id: int, keep: timedelta) -> None:
    """Forget old jobs with their steps and data, but never the last of its kind, state, requester and source."""
    own = jobs.c.collection_id == collection_id
    alike = jobs.c["kind", "state", "requested_by", "source"]
    latest = sa.select(sa.func.max(jobs.c.id)).where(own).group_by(*alike)
    old = own & (jobs.c.finished_at < now(conn) - keep) & jobs.c.state.not_in(UNFINISHED)
    conn.execute(job_data.delete().where(job_data.c.job_id.in_(sa.select(jobs.c.id).where(old))))
    conn.execute(jobs.delete().where(old, jobs.c.id.not_in(latest)))
    events = cluster_events.c
    run_is_gone = events.run_id.is_not(None) & events.run_id.not_in(sa.select(jobs.c.id).where(own))
    conn.execute(cluster_events.delete().where(events.collection_id == collection_id, run_is_gone))


def hand_over(conn: sa.Connection, job_id: int, requested_by: str) -> None:
    conn.execute(jobs.update().where(jobs.c.id == job_id).values(requested_by=requested_by))
