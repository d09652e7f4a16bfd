"""Whether the install is well. Reads only the ledger, so it is quick and needs no broker."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, presence, steps
from dupwatch.db.queries import collections
from dupwatch.db.records import CollectionRow, Job
from dupwatch.db.states import RAN_TO_END, UNFINISHED, JobKind, JobState
from dupwatch.db.store import now
from dupwatch.scheduler.timetable import schedules_of
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import HOUR, STEPS

# The slots of failed jobs that stand for what an inbox cannot move. Its watcher frees them once it can.
STUCK = "stuck/"


@dataclass(frozen=True)
class Problem:
    code: str  # docs/monitoring.md lists them
    message: str
    collection: str | None = None
    job_id: int | None = None  # the failed job, if there is one


def problems(conn: sa.Connection, settings: Settings, collection: str | None = None) -> list[Problem]:
    """What is wrong with the workers, and with that collection or else with any. Empty when all is well."""
    found = list(worker_problems(conn)) if settings.broker_url else []
    every = {row.name: row for row in collections.every(conn)}
    for name in [collection] if collection else sorted({*every, *settings.collections}) or ["default"]:
        if row := every.get(name):
            found.extend(_failures(conn, settings, row))
            found.extend(_missed_night(conn, settings, row))
        found.extend(_staleness(conn, settings, name, row))
    return found


def worker_problems(conn: sa.Connection) -> Iterator[Problem]:
    workers = presence.alive(conn, "worker")
    needed = {"default"} | {STEPS[row.kind].queue for row in steps.ready(conn) if row.kind in STEPS}
    for queue in sorted(needed - {queue for worker in workers for queue in worker.queues}):
        yield Problem("no_worker", f"No worker is alive on the {queue} queue. Start `dupwatch worker`.")
    if workers and not any(worker.reaches_broker for worker in workers):
        yield Problem("no_broker", "No worker can reach the broker. Jobs wait until it is back.")


def _failures(conn: sa.Connection, settings: Settings, collection: CollectionRow) -> Iterator[Problem]:
    shown = set()
    for code, what, job in _suspects(conn, settings, collection):
        if job is not None and jobs.shown_state(job) == JobState.FAILED and job.id not in shown:
            shown.add(job.id)
            message = f"{what} of {collection.name} failed (job {job.id}): {job.error}"
            yield Problem(code, message, collection.name, job.id)


def _suspects(
    conn: sa.Connection, settings: Settings, collection: CollectionRow
) -> Iterator[tuple[str, str, Job | None]]:
    for job in jobs.recent(conn, collection.id, states=UNFINISHED):
        yield "interrupted", f"The {job.kind}", job
    if settings.of(collection.name).inbox:
        for job in jobs.in_slots(conn, collection.name, STUCK).values():
            yield "inbox_stuck", "The inbox", job
    yield "run_failed", "The last run", jobs.latest(conn, collection.id, JobKind.DEDUP, RAN_TO_END)
    for schedule in schedules_of(settings, collection.name):
        if schedule.kind != JobKind.DEDUP:
            failed = jobs.open_failure(conn, collection.id, schedule.kind, scheduled_by=schedule.requester)
            yield "schedule_failed", f"A scheduled {schedule.kind}", failed
    for kind in JobKind.INGEST, JobKind.RETRAIN:
        yield f"{kind}_failed", f"The last {kind}", jobs.open_failure(conn, collection.id, kind)


def _staleness(
    conn: sa.Connection, settings: Settings, name: str, collection: CollectionRow | None
) -> Iterator[Problem]:
    hours = settings.of(name).max_age_hours or settings.max_age_hours
    if hours is None:
        return
    run = collection and jobs.latest(conn, collection.id, JobKind.DEDUP, [JobState.DONE])
    if run and run.finished_at:
        since, message = run.finished_at, f"The last good run of {name} was at {run.finished_at:%Y-%m-%d %H:%M} UTC"
    else:
        first = collection and jobs.first_queued_at(conn, collection.id)
        since, message = first or datetime.min.replace(tzinfo=UTC), f"There has been no good run of {name}"
    if (now(conn) - since).total_seconds() > hours * HOUR:
        yield Problem("stale", f"{message}, and max_age_hours is {hours:g}.", name)


def _missed_night(conn: sa.Connection, settings: Settings, collection: CollectionRow) -> Iterator[Problem]:
    schedule = next((each for each in schedules_of(settings, collection.name) if each.kind == JobKind.DEDUP), None)
    if schedule is None or settings.broker_url is None:
        return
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
