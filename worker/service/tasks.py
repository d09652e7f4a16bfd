"""The Celery tasks: one that runs a step, and three with which other programs queue jobs."""

import threading
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from celery import Celery, Task

from dupwatch.worker.config.logs import log
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import kinds_on
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.service.broker import STEP_TASK
from dupwatch.worker.service.calls import CALLS, submit_call
from dupwatch.worker.service.waking import wake

IDLE_SECONDS = 5


class PoolProcess:
    """What a pool process keeps between tasks. It connects on first use, which is after the fork."""

    def __init__(self, settings: Settings, worker: str) -> None:
        self.settings = settings
        self.worker = worker
        self._idling: threading.Timer | None = None

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.settings.open_store(), self.settings, self.worker, replaceable=True)

    def run_step(self, queue: str) -> None:
        if self._idling is not None:
            self._idling.cancel()
        try:
            self._idling = threading.Timer(IDLE_SECONDS, self.runner.forget)
            self._idling.daemon = True
            if self.runner.run_next(kinds_on(queue)):
                wake(self.settings, self.runner.store)
        except sa.exc.OperationalError as error:
            log.warning("the database cannot be reached", extra={"error": error.orig})
        finally:
            if self._idling is not None:
                self._idling.start()

    def submit(self, kind: str, task_id: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        submit_call(self.runner.store, self.settings, kind, task_id, args, kwargs)
        wake(self.settings, self.runner.store)


def register_tasks(app: Celery, settings: Settings, worker: str) -> None:
    process = PoolProcess(settings, worker)

    @app.task(name=STEP_TASK, shared=False)
    def step(queue: str) -> None:
        process.run_step(queue)

    def register_call(kind: str) -> None:
        # Until its job is recorded, such a message is the only copy of the request.
        @app.task(
            name=f"dupwatch.{kind}",
            shared=False,
            bind=True,
            acks_late=True,
            max_retries=None,
            default_retry_delay=settings.tick_seconds,
        )
        def call(task: Task, *args: Any, **kwargs: Any) -> None:
            try:
                process.submit(kind, task.request.id, args, kwargs)
            except sa.exc.OperationalError as error:
                log.warning(f"{task.name} waits for the database", extra={"error": error.orig})
                raise task.retry() from None

    for kind in CALLS:
        register_call(kind)
