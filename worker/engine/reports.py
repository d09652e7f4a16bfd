"""A job and its steps as plain data, for people and programs."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, steps
from dupwatch.worker.engine.catalogue import STEPS

JOB_FIELDS = ("collection", "kind", "state", "requested_by", "queued_at", "started_at", "finished_at")
STEP_FIELDS = ("kind", "state", "progress", "attempts", "worker", "started_at", "finished_at", "error")


def job_report(conn: sa.Connection, job: sa.Row, with_steps: bool = False) -> dict[str, Any]:
    rows = steps.of_job(conn, job.id)
    unfinished = job.state in jobs.UNFINISHED
    passing_error = next((row.error for row in rows if row.error and row.state != "done"), None)
    report = {
        "job_id": job.id,
        **{name: getattr(job, name) for name in JOB_FIELDS},
        "progress": _progress(conn, job, rows) if unfinished else None,
        "attempts": max((row.attempts for row in rows), default=0),
        "error": passing_error if unfinished else job.error,
        "result": job.result,
    }
    if with_steps:
        report["steps"] = [_step_report(row, unfinished) for row in rows]
    return report


def _step_report(row: sa.Row, job_goes_on: bool) -> dict[str, Any]:
    report = {"step_id": row.id, **{name: getattr(row, name) for name in STEP_FIELDS}}
    if not job_goes_on and row.state in ("waiting", "running"):
        report["state"] = "dropped"
    return report


def _progress(conn: sa.Connection, job: sa.Row, rows: Sequence[sa.Row]) -> str:
    if job.state == "queued":
        first = steps.first_in_line(conn, job.id)
        return "waits for a worker" if first == job.id else f"waits for job {first}"
    phases = (list(shards) for _, shards in groupby(rows, lambda row: row.phase))
    current = next((shards for shards in phases if any(row.state != "done" for row in shards)), None)
    if current is None:
        return "finishing"
    return f"{STEPS[current[0].kind].title} {sum(row.progress for row in current) / len(current):.0%}"


def latest_jobs(
    conn: sa.Connection, collection_id: int, kind: str | None, limit: int
) -> list[dict[str, Any]]:
    """Running jobs come first, however many were queued after them."""
    running = jobs.recent(conn, collection_id, kind, ["running"])
    latest = {job.id: job for job in (*running, *jobs.recent(conn, collection_id, kind, limit=limit))}
    return [job_report(conn, job) for job in latest.values()]
