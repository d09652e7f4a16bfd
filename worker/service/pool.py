"""`dupwatch worker`: a pool of processes, each a Celery worker on one queue, so training starves nothing.

Each uses Celery's solo pool, which fetches a message only when it is idle, and so needs no prefetch limit.
"""

import multiprocessing
import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from celery import platforms, signals
from celery.exceptions import CPendingDeprecationWarning

from dupwatch.db.ledger import steps
from dupwatch.db.store import Store
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.logs import log, log_as_json
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import QUEUES
from dupwatch.worker.engine.runner import process_name
from dupwatch.worker.service.broker import broker_queue, celery_app
from dupwatch.worker.service.periodic import await_store, on_duty, surviving
from dupwatch.worker.service.tasks import register_tasks

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
POLL_SECONDS = 0.5
TRAINING_NICENESS = 5
TRAINING_BYTES = 1_000_000_000

type Watch = Callable[[Settings, Store], None]


def serve(settings: Settings, queues: Sequence[str], concurrency: int, start_watch: Watch) -> None:
    """Run until told to stop. The first queue gets `concurrency` processes, and any other gets one."""
    if settings.broker_url is None:
        raise Refused("a worker needs DUPWATCH_BROKER_URL. Without a broker, commands run their own jobs.")
    if unknown := set(queues) - set(QUEUES):
        raise Refused(f"there is no queue named {min(unknown)!r}. The queues are: {', '.join(QUEUES)}.")
    log_as_json(settings)
    store = await_store(settings)
    store.close()  # connections must not cross a fork
    name, chosen = process_name(), [queue for queue in QUEUES if queue in queues]
    roles = [partial(_attend, settings, chosen, name, start_watch)]
    for queue in chosen:
        processes = concurrency if queue == chosen[0] else 1
        roles += [partial(_consume, settings, queue, max(1, settings.threads // processes), name)] * processes
    log.info(f"worker started on {' and '.join(chosen)}")
    _stop(_keep_running(roles), settings.tick_seconds)
    with surviving("handing back steps"), store.write() as conn:
        steps.hand_back(conn, name)
    log.info("worker stopped")


def _keep_running(roles: Sequence[Callable[[], None]]) -> list[BaseProcess]:
    """Replace each process that ends, until a signal says to stop."""
    stops: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: stops.append(number))
    pool = [_fork(role) for role in roles]
    while not stops:
        for place, process in enumerate(pool):
            if not process.is_alive():
                if process.exitcode:
                    log.error(f"pool process {process.pid} ended with status {process.exitcode}")
                pool[place] = _fork(roles[place])
        time.sleep(POLL_SECONDS)
    return pool


def _fork(role: Callable[[], None]) -> BaseProcess:
    """Safe, as this process starts no thread and loads no numeric library."""

    def run() -> None:
        platforms.set_pdeathsig("SIGKILL")
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        role()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def _stop(pool: Sequence[BaseProcess], grace_seconds: float) -> None:
    """Short steps finish. A long one is quicker done elsewhere than waited for."""
    deadline = time.monotonic() + grace_seconds
    for process in pool:
        process.terminate()
    for process in pool:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()


def _attend(settings: Settings, queues: list[str], worker: str, start_watch: Watch) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with surviving("starting"), on_duty(settings, store := settings.open_store(), worker, "worker", queues):
        start_watch(settings, store)
        signal.sigwait(STOP_SIGNALS)


def _consume(settings: Settings, queue: str, threads: int, worker: str) -> None:
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # meant for another program
    if queue == "training":
        os.nice(TRAINING_NICENESS)
        signals.task_postrun.connect(_retire_if_grown)
    app = celery_app(settings)
    register_tasks(app, settings.model_copy(update={"threads": threads}), worker)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    # With a receiver here, Celery leaves logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.Worker(
        queues=[broker_queue(queue)],
        pool_cls="solo",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _retire_if_grown(**_: Any) -> None:
    """TensorFlow gives no memory back, so a new process takes the next step."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if peak > TRAINING_BYTES:
        signal.raise_signal(signal.SIGTERM)
