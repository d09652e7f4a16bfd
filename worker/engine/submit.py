"""Puts jobs in the ledger. Nothing here runs a job or wakes a worker."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, steps
from dupwatch.db.queries import collections
from dupwatch.db.records import Job, Json
from dupwatch.db.states import GIVEN_UP, UNFINISHED, JobKind, JobState
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.catalogue import FIRST_STEP
from dupwatch.worker.engine.messages import DedupParams, RetrainParams

MAX_NAME_LENGTH = 100
SERVER = "server"  # Who asks for the jobs of the pages and the API. With no broker, it runs no others.
NEVER_ACCEPTED = {"never_accepted": True}

type Params = DedupParams | RetrainParams | Json


def is_collection_name(name: str) -> bool:
    return bool(name.strip()) and len(name) <= MAX_NAME_LENGTH and name.isprintable()


def ensure_collection(conn: sa.Connection, name: str) -> int:
    if not is_collection_name(name):
        raise Refused(f"a collection's name must be 1 to {MAX_NAME_LENGTH} printable characters")
    return collections.ensure(conn, name)


def submit_in_slot(
    conn: sa.Connection, collection: str, kind: str, params: Params, by: str, slot: str | None
) -> int | None:
    """Record a job and its first step. Gives None if a job has had that slot."""
    job_id = jobs.submit(conn, ensure_collection(conn, collection), kind, _as_json(params), by, slot)
    if job_id is not None:
        steps.add_phase(conn, job_id, FIRST_STEP[kind], [{}])
    return job_id


def submit(conn: sa.Connection, collection: str, kind: str, params: Params, by: str) -> int:
    job_id = submit_in_slot(conn, collection, kind, params, by, slot=None)
    assert job_id is not None
    return job_id


def trigger(conn: sa.Connection, collection: str, kind: str, params: Params, by: str) -> int:
    """Like `submit`, but the same job, if it has not started yet, serves instead."""
    collection_id = ensure_collection(conn, collection)
    collections.lock(conn, collection_id)
    # Held, so that it cannot start on data that lacks what this transaction adds.
    for job in jobs.hold_queued(conn, collection_id, kind):
        will_run = by != SERVER or job.requested_by == SERVER
        if will_run and _beyond_defaults(job.params) == _beyond_defaults(params):
            return job.id
    return submit(conn, collection, kind, params, by)


def _as_json(params: Params) -> Json:
    return params if isinstance(params, dict) else asdict(params)


def _beyond_defaults(params: Params) -> Json:
    return {name: value for name, value in _as_json(params).items() if value}


def record_refusal(
    conn: sa.Connection, collection: str, kind: str, reason: str, by: str, slot: str | None, **described: Any
) -> int | None:
    """A failed job that stands for a request which was refused before it became one."""
    home = ensure_collection(conn, collection if is_collection_name(collection) else "default")
    job_id = jobs.submit(conn, home, kind, NEVER_ACCEPTED, by, slot)
    if job_id is not None:
        jobs.end(conn, job_id, JobState.FAILED, error=reason, refused=True, **described)
    return job_id


def retry(conn: sa.Connection, job_id: int) -> None:
    """Run a failed or cancelled job again from its start, on today's data. An interrupted one is still queued."""
    job = existing_job(conn, job_id)
    if jobs.is_interrupted(job):
        return
    if job.params == NEVER_ACCEPTED:
        raise Refused(f"job {job_id} holds no input, which was refused: mend it, and send it again")
    if job.kind == JobKind.DEDUP and job.state in GIVEN_UP:
        # Readers of cluster_changes rely on runs being published in the order of their ids.
        later = jobs.recent(conn, job.collection_id, JobKind.DEDUP, [*UNFINISHED, JobState.DONE], limit=1)
        if later and later[0].id > job_id:
            raise Refused(f"run {later[0].id} has taken the place of job {job_id}. For another, use `dupwatch dedup`")
    steps.lock(conn, job_id)
    if not jobs.requeue(conn, job_id):
        raise Refused(f"job {job_id} is {job.state}: only a failed or cancelled job can be retried")
    steps.add_phase(conn, job_id, FIRST_STEP[job.kind], [{}])


def cancel(conn: sa.Connection, job_id: int) -> None:
    job = existing_job(conn, job_id)
    if not jobs.end(conn, job_id, JobState.CANCELLED):
        raise Refused(f"job {job_id} has already ended ({job.state})")


def existing_job(conn: sa.Connection, job_id: int) -> Job:
    job = jobs.get(conn, job_id)
    if job is None:
        raise Refused(f"there is no job {job_id}")
    return job
