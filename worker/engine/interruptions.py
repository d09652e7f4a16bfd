"""Finds the jobs that nothing will go on with: with no broker, only the process that began a job runs it."""

import os
import socket
from datetime import datetime, timedelta

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, presence, steps
from dupwatch.db.records import Job, StepRow
from dupwatch.db.states import UNFINISHED
from dupwatch.db.store import Store, now
from dupwatch.worker.config.settings import Settings

# A step cannot renew its lease during its own long transaction, so one lapse proves nothing.
SILENT_LEASES = 10


def mark_interrupted(store: Store, settings: Settings) -> None:
    """From here on they show as failed. A wrong guess costs nothing: the mark goes when a step goes on."""
    with store.read() as conn:
        found = _abandoned(conn, settings)
    for job in found:
        with store.write() as conn:
            if job in _abandoned(conn, settings):
                error = f"its process ended before it was done. `dupwatch jobs wait {job.id}` goes on from where it was"
                jobs.mark_interrupted(conn, job.id, error)


def has_ended(process: str) -> bool:
    """Known only of a process on this host."""
    host, _, pid = process.rpartition(":")
    try:
        if host == socket.gethostname():
            os.getpgid(int(pid))
    except ProcessLookupError:
        return True
    return False


def _abandoned(conn: sa.Connection, settings: Settings) -> list[Job]:
    if settings.broker_url or presence.alive(conn, "worker") or presence.alive(conn, "scheduler"):
        return []
    unfinished = jobs.recent(conn, states=UNFINISHED)
    since = now(conn) - timedelta(seconds=SILENT_LEASES * settings.lease_seconds)
    begun = {job.id: [row for row in steps.of_job(conn, job.id) if row.token] for job in unfinished}
    attended = {job.id for job in unfinished if _is_attended(job, begun[job.id], since)}
    # A job that has not begun may be waiting its turn in any process that is at work.
    at_work = any(begun[job_id] for job_id in attended)
    lost = (job for job in unfinished if job.id not in attended and (begun[job.id] or not at_work))
    return [job for job in lost if not jobs.is_interrupted(job)]


def _is_attended(job: Job, begun: list[StepRow], since: datetime) -> bool:
    if begun and all(has_ended(row.worker) for row in begun):
        return False
    signs = (moment for row in begun for moment in (row.started_at, row.held_until, row.finished_at) if moment)
    return max([job.queued_at, *signs]) > since
