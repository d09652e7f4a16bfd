"""`dupwatch worker`: a Celery worker for each queue, so that training never takes a dedup's place."""

import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

from celery import platforms, signals
from celery.exceptions import CPendingDeprecationWarning

from db import steps
from worker.broker import broker_queue, celery_app
from worker.catalogue import QUEUES
from worker.chores import on_duty, surviving
from worker.errors import Failed, Refused
from worker.logs import log, log_as_json
from worker.runner import process_name
from worker.settings import Settings
from worker.tasks import register_tasks

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
TRAINING_NICENESS = 5
# TensorFlow gives no memory back, so a training process that has grown is replaced after its step.
TRAINING_KILOBYTES = 1_000_000


def serve(settings: Settings, queues: Sequence[str], concurrency: int) -> None:
    """Run until told to stop. The first queue gets `concurrency` processes, and any other gets one."""
    if settings.broker_url is None:
        raise Refused("a worker needs DUPWATCH_BROKER_URL. Without a broker, commands run their own jobs.")
    if unknown := set(queues) - set(QUEUES):
        raise Refused(f"there is no queue named {min(unknown)!r}. The queues are: {', '.join(QUEUES)}.")
    log_as_json(settings)
    store = settings.open_store()
    store.close()  # connections must not cross a fork
    chosen = [queue for queue in QUEUES if queue in queues]
    # Safe to fork: no thread has started, and numeric libraries load only inside steps.
    consumers = [
        multiprocessing.get_context("fork").Process(
            target=_consume, args=(settings, queue, concurrency if queue == chosen[0] else 1, process_name())
        )
        for queue in chosen
    ]
    for consumer in consumers:
        consumer.start()
    stops: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: stops.append(number))
    log.info(f"worker started on {' and '.join(chosen)}")
    with on_duty(settings, store, "worker", chosen):
        while not stops and all(consumer.is_alive() for consumer in consumers):
            time.sleep(0.1)
        _stop(consumers, settings.tick_seconds)
        if stops:
            with surviving("handing back steps"), store.write() as conn:
                steps.hand_back(conn, process_name())
    if not stops:
        raise Failed("the worker's Celery process ended unasked")
    log.info("worker stopped")


def _stop(consumers: Sequence[BaseProcess], grace_seconds: float) -> None:
    """Short steps finish. A long one is quicker done elsewhere than waited for."""
    deadline = time.monotonic() + grace_seconds
    for consumer in consumers:
        consumer.terminate()
    for consumer in consumers:
        consumer.join(max(0, deadline - time.monotonic()))
        consumer.kill()
        consumer.join()


def _consume(settings: Settings, queue: str, processes: int, worker: str) -> None:
    platforms.set_pdeathsig("SIGKILL")
    threads = max(1, settings.threads // processes)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # meant for another program
    app = celery_app(settings)
    if queue == "training":
        os.nice(TRAINING_NICENESS)
        app.conf.worker_max_memory_per_child = TRAINING_KILOBYTES
    register_tasks(app, settings.model_copy(update={"threads": threads}), worker)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    # With a receiver here, Celery leaves logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    celery_worker = app.Worker(
        queues=[broker_queue(queue)],
        concurrency=processes,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    celery_worker.start()
