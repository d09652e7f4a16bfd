"""The ledger's steps: which are ready, and the lease and fencing token of a claimed one."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from dupwatch.db.records import StepRow, fetch, fetch_one, select
from dupwatch.db.schema import jobs, steps
from dupwatch.db.states import UNFINISHED, JobKind, JobState, StepState
from dupwatch.db.store import now

# A job starts after the earlier jobs of its own kind, and of these kinds, in its collection.
WAITS_FOR = {JobKind.DEDUP: (JobKind.INGEST,), JobKind.RETRAIN: (JobKind.INGEST,)}

type Kinds = str | Sequence[str] | None


def add_phase(conn: sa.Connection, job_id: int, kind: str, shards: Sequence[dict[str, Any]]) -> None:
    """Add steps that may run side by side once all of the job's present steps are done."""
    last = conn.scalar(sa.select(sa.func.max(steps.c.phase)).where(steps.c.job_id == job_id)) or 0
    if shards:
        rows = [{"job_id": job_id, "phase": last + 1, "kind": kind, "params": shard} for shard in shards]
        conn.execute(steps.insert(), rows)


def _holds_up(other: sa.FromClause) -> sa.ColumnElement[bool]:
    same_kind = other.c.kind == jobs.c.kind
    needed = [(jobs.c.kind == kind) & other.c.kind.in_(kinds) for kind, kinds in WAITS_FOR.items()]
    earlier = sa.tuple_(other.c.queued_at, other.c.id) < sa.tuple_(jobs.c.queued_at, jobs.c.id)
    return sa.and_(
        jobs.c.state == JobState.QUEUED,
        other.c.collection_id == jobs.c.collection_id,
        other.c.state.in_(UNFINISHED),
        (earlier & sa.or_(same_kind, *needed)) | (same_kind & (other.c.state == JobState.RUNNING)),
    )


def first_in_line(conn: sa.Connection, job_id: int) -> int:
    """The job that must run before this one can, or this one itself."""
    other = jobs.alias()
    ahead = conn.scalar(sa.select(other.c.id).join(jobs, _holds_up(other)).where(jobs.c.id == job_id).limit(1))
    return job_id if ahead is None else first_in_line(conn, ahead)


def _ready(moment: datetime) -> sa.Select:
    before = steps.alias()
    return (
        select(StepRow, steps)
        .join_from(steps, jobs)
        .where(
            jobs.c.state.in_(UNFINISHED),
            steps.c.state.in_((StepState.WAITING, StepState.RUNNING)),
            steps.c.held_until.is_(None) | (steps.c.held_until < moment),
            ~sa.exists().where(
                before.c.job_id == steps.c.job_id,
                before.c.state.in_((StepState.WAITING, StepState.RUNNING, StepState.FAILED)),
                before.c.phase < steps.c.phase,
            ),
            ~sa.exists().where(_holds_up(jobs.alias())),
        )
        .order_by(steps.c.id)
    )


def ready(conn: sa.Connection) -> list[StepRow]:
    """The steps that a worker could claim now, those with a lapsed lease included."""
    return fetch(conn, StepRow, _ready(now(conn)))


def claim(
    conn: sa.Connection, worker: str, lease: timedelta, kind: Kinds = None, job_id: int | None = None
) -> StepRow | None:
    """Take the oldest ready step, with a new token that voids any earlier claim."""
    moment = now(conn)
    query = _ready(moment).limit(1).with_for_update(skip_locked=True, of=steps)
    if kind is not None:
        query = query.where(steps.c.kind.in_([kind] if isinstance(kind, str) else kind))
    if job_id is not None:
        query = query.where(steps.c.job_id == job_id)
    found = conn.execute(query).first()
    if found is None:
        return None
    queued = jobs.update().where(jobs.c.id == found.job_id, jobs.c.state == JobState.QUEUED)
    conn.execute(queued.values(state=JobState.RUNNING, started_at=now(conn)))
    resume(conn, found.job_id)
    taken = steps.update().where(steps.c.id == found.id)
    taken = taken.values(
        state=StepState.RUNNING,
        token=steps.c.token + 1,
        attempts=steps.c.attempts + 1,
        held_until=moment + lease,
        worker=worker,
        started_at=moment,
    )
    return fetch_one(conn, StepRow, taken.returning(*steps.c[StepRow._fields]))


def resume(conn: sa.Connection, job_id: int) -> None:
    """A job that was taken for interrupted is going on."""
    marked = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED), jobs.c.finished_at.is_not(None))
    conn.execute(marked.values(finished_at=None, announce_at=None, error=None))


def change(conn: sa.Connection, step_id: int, token: int, **values: Any) -> bool:
    """Update a step, and lock it, if the token still holds it and its job still runs."""
    job_runs = sa.exists().where(jobs.c.id == steps.c.job_id, jobs.c.state == JobState.RUNNING)
    held = steps.update().where(
        steps.c.id == step_id, steps.c.token == token, steps.c.state == StepState.RUNNING, job_runs
    )
    return conn.execute(held.values(**values)).rowcount == 1


def fence(conn: sa.Connection, job_id: int, step_id: int, token: int, **values: Any) -> bool:
    """Like `change`, and the job cannot be cancelled until the transaction ends."""
    if not change(conn, step_id, token, **values):
        return False
    state = sa.select(jobs.c.state).where(jobs.c.id == job_id).with_for_update(key_share=True)
    return conn.scalar(state) == JobState.RUNNING


def lock(conn: sa.Connection, job_id: int) -> None:
    """Comes before a change to both a job and its steps: a committing worker locks its step first."""
    conn.execute(sa.select(steps.c.id).where(steps.c.job_id == job_id).with_for_update())


def hand_back(conn: sa.Connection, worker: str) -> None:
    """Free the steps of a worker that was told to stop. That costs them no attempt."""
    held = steps.update().where(steps.c.worker == worker, steps.c.state == StepState.RUNNING)
    conn.execute(held.values(state=StepState.WAITING, held_until=None, attempts=steps.c.attempts - 1))


def of_job(conn: sa.Connection, job_id: int) -> list[StepRow]:
    return fetch(conn, StepRow, select(StepRow, steps).where(steps.c.job_id == job_id).order_by(steps.c.id))


def mark_done(conn: sa.Connection, step_id: int) -> None:
    """Only for a step that `fence` has locked in this transaction."""
    conn.execute(
        steps.update().where(steps.c.id == step_id).values(state=StepState.DONE, progress=1, finished_at=now(conn))
    )
