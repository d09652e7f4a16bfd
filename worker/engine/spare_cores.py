"""Lends the machine's other cores to an inline job, for shards whose work is mostly Python."""

import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess

import sqlalchemy as sa

from dupwatch.db.ledger import steps
from dupwatch.db.states import StepState
from dupwatch.db.store import Store
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.inline import POLL_SECONDS
from dupwatch.worker.engine.runner import Runner

# Each holds a model and a shard in memory.
MOST_PROCESSES = 3


@contextmanager
def spare_cores(settings: Settings, store: Store, job_id: int) -> Iterator[None]:
    """The processes claim steps as workers do, and start only once the job has such shards."""
    stop = threading.Event()
    processes: list[BaseProcess] = []

    def start_when_needed() -> None:
        while not stop.wait(POLL_SECONDS):
            with suppress(sa.exc.DBAPIError):
                if _waiting_kind(store, job_id):
                    for _ in range(min(settings.threads - 1, MOST_PROCESSES)):
                        arguments = (settings.model_copy(update={"threads": 1}), job_id, os.getpid())
                        processes.append(multiprocessing.get_context("spawn").Process(target=_assist, args=arguments))
                        processes[-1].start()
                    return

    starter = threading.Thread(target=start_when_needed, daemon=True)
    starter.start()
    try:
        yield
    finally:
        stop.set()
        starter.join()
        for process in processes:
            process.kill()
            process.join()


def _assist(settings: Settings, job_id: int, parent: int) -> None:
    with suppress(KeyboardInterrupt, sa.exc.DBAPIError):
        runner = Runner(settings.open_store(), settings)
        while os.getppid() == parent:
            kind = _waiting_kind(runner.store, job_id)
            if not (kind and runner.run_next(kind, job_id)):
                time.sleep(POLL_SECONDS)


def _waiting_kind(store: Store, job_id: int) -> str | None:
    with store.read() as conn:
        waiting = (row for row in steps.of_job(conn, job_id) if row.state == StepState.WAITING)
        return next((row.kind for row in waiting if row.params.get("one_core")), None)
