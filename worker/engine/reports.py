"""A job and its steps as plain data, for people and programs."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, TypedDict

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, steps
from dupwatch.db.records import Job, Json, StepRow
from dupwatch.db.states import UNFINISHED, JobState, StepState
from dupwatch.worker.engine.catalogue import STEPS

STEP_FIELDS = ("kind", "state", "progress", "attempts", "worker", "started_at", "finished_at", "error")


class JobReport(TypedDict):
    job_id: int
    collection: str
    kind: str
    state: JobState
    requested_by: str
    queued_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    progress: str | None
    attempts: int
    error: str | None
    result: Any


def job_report(conn: sa.Connection, job: Job) -> JobReport:
    rows = steps.of_job(conn, job.id)
    state = jobs.shown_state(job)
    unfinished = state in UNFINISHED
    passing_error = next((row.error for row in rows if row.error and row.state != StepState.DONE), None)
    return JobReport(
        job_id=job.id,
        collection=job.collection,
        kind=job.kind,
        state=state,
        requested_by=job.requested_by,
        queued_at=job.queued_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
        progress=_progress(conn, job, rows) if unfinished else None,
        attempts=max((row.attempts for row in rows), default=0),
        error=passing_error if unfinished else job.error,
        result=job.result,
    )


def step_reports(conn: sa.Connection, job: Job) -> list[Json]:
    return [_step_report(row, job) for row in steps.of_job(conn, job.id)]


def _step_report(row: StepRow, job: Job) -> dict[str, Any]:
    report = {"step_id": row.id, **{name: getattr(row, name) for name in STEP_FIELDS}}
    if job.finished_at and row.state in (StepState.WAITING, StepState.RUNNING):
        report["state"] = StepState.WAITING if jobs.is_interrupted(job) else "dropped"
    return report


def _progress(conn: sa.Connection, job: Job, rows: Sequence[StepRow]) -> str:
    if job.state == JobState.QUEUED:
        first = steps.first_in_line(conn, job.id)
        return "waits for a worker" if first == job.id else f"waits for job {first}"
    phases = (list(shards) for _, shards in groupby(rows, lambda row: row.phase))
    current = next((shards for shards in phases if any(row.state != StepState.DONE for row in shards)), None)
    if current is None:
        return "finishing"
    return f"{STEPS[current[0].kind].title} {sum(row.progress for row in current) / len(current):.0%}"


def latest_jobs(conn: sa.Connection, collection_id: int, kind: str | None, limit: int) -> list[JobReport]:
    """Running jobs come first, however many were queued after them."""
    running = jobs.recent(conn, collection_id, kind, [JobState.RUNNING])
    latest = {job.id: job for job in (*running, *jobs.recent(conn, collection_id, kind, limit=limit))}
    return [job_report(conn, job) for job in latest.values()]
