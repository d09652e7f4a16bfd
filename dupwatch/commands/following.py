"""Sees a submitted job through: here if there is no broker, else on the workers."""

import time
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa

from dupwatch.commands.progress import showing_progress
from dupwatch.db.records import Job
from dupwatch.db.states import UNFINISHED, JobState
from dupwatch.db.store import Store
from dupwatch.scheduler.health import Problem, worker_problems
from dupwatch.terminal import note, print_json, say
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.inline import POLL_SECONDS, run_job
from dupwatch.worker.engine.interruptions import mark_interrupted
from dupwatch.worker.engine.outcome import result_of
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.spare_cores import spare_cores
from dupwatch.worker.engine.submit import existing_job
from dupwatch.worker.service.webhook import announce

OUTAGE_SECONDS = 300
WORKER_START_SECONDS = 1


def carry_out(settings: Settings, store: Store, job_id: int, wait: bool, as_json: bool) -> Any:
    """The job's result, or None once a queued job's id has been printed."""
    if settings.broker_url is not None:
        from dupwatch.worker.service.waking import wake

        if (fault := wake(settings, store)) is not None:
            note(f"The broker cannot be reached: {fault}")
            note(f"Job {job_id} is recorded, and will run when it is back.")
        if not wait:
            if as_json:
                print_json({"job_id": job_id, "state": JobState.QUEUED})
            else:
                note(f"Queued. Follow it with: dupwatch jobs wait {job_id}")
                say(str(job_id))
            return None
    return follow(settings, store, job_id)


def follow(settings: Settings, store: Store, job_id: int, progress: bool = True) -> Any:
    """Wait for the job to end, and give its result or raise its error."""
    runner = Runner(store, settings)
    # What a killed command left is reported before this one goes on with it.
    mark_interrupted(store, settings)
    _call_webhook(settings, store)
    with showing_progress(runner, job_id) if progress else nullcontext():
        if settings.broker_url is None:
            with spare_cores(settings, store, job_id):
                run_job(runner, job_id)
        job = _ended(store, job_id)
    _call_webhook(settings, store)
    return result_of(job)


def _call_webhook(settings: Settings, store: Store) -> None:
    """With a broker, the workers do."""
    if settings.broker_url is None and (fault := announce(settings, store)):
        note(f"The webhook failed ({fault}). A later command will call it again.")


def _ended(store: Store, job_id: int) -> Job:
    reached_at = started_at = time.monotonic()
    said: set[Problem] = set()
    while True:
        try:
            with store.read() as conn:
                job = existing_job(conn, job_id)
                if job.state not in UNFINISHED:
                    return job
                obstacles = set(worker_problems(conn)) if reached_at > started_at + WORKER_START_SECONDS else set()
            for problem in obstacles - said:
                note(f"Job {job_id} is waiting. {problem.message}")
            said, reached_at = obstacles, time.monotonic()
        except sa.exc.OperationalError:
            # The job outlives a restart of the database, so its follower should too.
            if time.monotonic() > reached_at + OUTAGE_SECONDS:
                raise
        time.sleep(POLL_SECONDS)
