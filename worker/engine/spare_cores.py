"""Lends the machine's other cores to an inline job, for shards whose work is mostly Python."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa
from pydantic import SecretStr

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
    processes: list[subprocess.Popen[str]] = []

    def start_when_needed() -> None:
        while not stop.wait(POLL_SECONDS):
            with suppress(sa.exc.DBAPIError):
                if _waiting_kind(store, job_id):
                    for _ in range(min(settings.threads - 1, MOST_PROCESSES)):
                        processes.append(_start(settings, job_id))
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
            process.wait()


def _start(settings: Settings, job_id: int) -> subprocess.Popen[str]:
    """Not by multiprocessing, which would run the script of a Python caller again."""
    # -P keeps a file in the user's folder from hiding a library.
    command = [sys.executable, "-P", "-m", __name__, str(job_id), str(os.getpid())]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, text=True)
    assert process.stdin is not None
    with suppress(BrokenPipeError), process.stdin as pipe:  # Arguments would show the database's password to all.
        json.dump(settings.model_dump(by_alias=True, exclude_unset=True) | {"threads": 1}, pipe, default=_revealed)
    return process


def _revealed(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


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


if __name__ == "__main__":
    _assist(Settings(**json.load(sys.stdin)), *map(int, sys.argv[1:]))
