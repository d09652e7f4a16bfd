"""Runs a job in the calling process, for installs with no broker."""

import time

from dupwatch.db.ledger import jobs, steps
from dupwatch.db.states import UNFINISHED, StepState
from dupwatch.worker.engine.interruptions import has_ended
from dupwatch.worker.engine.runner import Runner

POLL_SECONDS = 0.1


def run_job(runner: Runner, job_id: int) -> None:
    """Run the job to its end, after any interrupted or waiting jobs that it must follow."""
    while True:
        with runner.store.read() as conn:
            job = jobs.get(conn, job_id)
            if job is None or job.state not in UNFINISHED:
                return
            first = steps.first_in_line(conn, job_id)
        if not runner.run_next(job_id=first):
            _release_orphans(runner, first)
            time.sleep(POLL_SECONDS)


def _release_orphans(runner: Runner, job_id: int) -> None:
    """Spare the user the wait for the lease of a killed command. A wrong guess is safe: the token decides."""
    with runner.store.read() as conn:
        running = [row for row in steps.of_job(conn, job_id) if row.state == StepState.RUNNING]
    for row in running:
        if has_ended(row.worker):
            runner.release(row)
