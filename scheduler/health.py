"""Whether the install is well. Reads only the ledger, so it is quick and needs no broker."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, presence, steps
from dupwatch.db.queries import collections
from dupwatch.db.records import CollectionRow
from dupwatch.db.states import RAN_TO_END, JobKind, JobState
from dupwatch.db.store import now
from dupwatch.scheduler.timetable import Schedule, schedules_of
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import STEPS


@dataclass(frozen=True)
class Problem:
    code: str  # no_worker, no_broker, run_failed, night_missed or schedule_failed
    message: str
    collection: str | None = None


def problems(conn: sa.Connection, settings: Settings, collection: str | None = None) -> list[Problem]:
    """What is wrong with the workers, and with that collection or else with any. Empty when all is well."""
    found = list(_worker_problems(conn)) if settings.broker_url else []
    for row in collections.every(conn):
        if collection in (None, row.name):
            found.extend(_collection_problems(conn, settings, row))
    return found


def _worker_problems(conn: sa.Connection) -> Iterator[Problem]:
    workers = presence.alive(conn, "worker")
    needed = {"default"} | {STEPS[row.kind].queue for row in steps.ready(conn) if row.kind in STEPS}
    for queue in sorted(needed - {queue for worker in workers for queue in worker.queues}):
        yield Problem("no_worker", f"No worker is alive on the {queue} queue. Start `dupwatch worker`.")
    if workers and not any(worker.reaches_broker for worker in workers):
        yield Problem("no_broker", "No worker can reach the broker. Jobs wait until it is back.")


def _collection_problems(conn: sa.Connection, settings: Settings, collection: CollectionRow) -> Iterator[Problem]:
    run = jobs.latest(conn, collection.id, JobKind.DEDUP, RAN_TO_END)
    if run is not None and run.state == JobState.FAILED:
        message = f"The last run of {collection.name} failed (job {run.id}): {run.error}"
        yield Problem("run_failed", message, collection.name)
    for schedule in schedules_of(settings, collection.name):
        if schedule.kind != JobKind.DEDUP:
            yield from _failure(conn, schedule, collection)
        elif settings.broker_url:
            yield from _missed_night(conn, settings, schedule, collection)


def _failure(conn: sa.Connection, schedule: Schedule, collection: CollectionRow) -> Iterator[Problem]:
    job = jobs.latest(conn, collection.id, schedule.kind, RAN_TO_END, schedule.requester)
    # A retrain that refuses to train, for want of labels, leaves nothing to mend.
    if job is not None and job.state == JobState.FAILED and not (job.kind == JobKind.RETRAIN and job.refused):
        message = f"A scheduled {job.kind} of {collection.name} failed (job {job.id}): {job.error}"
        yield Problem("schedule_failed", message, collection.name)


def _missed_night(
    conn: sa.Connection, settings: Settings, schedule: Schedule, collection: CollectionRow
) -> Iterator[Problem]:
    run = jobs.latest(conn, collection.id, JobKind.DEDUP, RAN_TO_END)
    since = (run.started_at or run.queued_at) if run else jobs.first_queued_at(conn, collection.id)
    if since is None:
        return
    due = schedule.due_after(since)
    overdue = now(conn) > due + timedelta(minutes=settings.missed_after_minutes)
    if overdue and not jobs.latest(conn, collection.id, JobKind.DEDUP, [JobState.RUNNING]):
        message = f"The dedup of {collection.name} that was due at {due:%Y-%m-%d %H:%M} UTC has not run."
        if not presence.alive(conn, "scheduler"):
            message += " No scheduler is alive. Start `dupwatch scheduler`."
        yield Problem("night_missed", message, collection.name)
