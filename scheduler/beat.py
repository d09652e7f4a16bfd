"""`dupwatch scheduler`: Celery beat, with its schedule and its memory in the database."""

import signal
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from celery import beat

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections
from dupwatch.db.store import Store, now
from dupwatch.scheduler.alerting import keep_alerting
from dupwatch.scheduler.due import submit_due
from dupwatch.scheduler.inbox import InboxWatcher
from dupwatch.worker.config.logs import log, log_as_json
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import HOUR
from dupwatch.worker.engine.runner import Runner, process_name
from dupwatch.worker.service.broker import celery_app
from dupwatch.worker.service.periodic import await_store, keep_doing, on_duty, repeat, surviving
from dupwatch.worker.service.waking import wake


class LedgerScheduler(beat.Scheduler):
    def __init__(self, store: Store, settings: Settings, **options: Any) -> None:
        super().__init__(**options)
        self.store = store
        self.settings = settings

    def tick(self, *_: Any, **__: Any) -> float:
        with surviving("scheduling"):
            _queue_due(self.store, self.settings)
        return self.settings.tick_seconds


def serve(settings: Settings) -> None:
    """Run until told to stop."""
    log_as_json(settings)
    store = await_store(settings)
    # Whatever a KeyboardInterrupt cuts short is a transaction, or is taken up again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log.info("scheduler started")
    with suppress(KeyboardInterrupt), on_duty(settings, store, process_name(), "scheduler", []):
        for name, own in settings.collections.items():
            if own.inbox is not None:
                watcher = InboxWatcher(store, settings, name, own.inbox)
                repeat(f"watching the inbox of {name}", watcher.look, settings.tick_seconds)
        keep_alerting(settings, store)
        repeat("pruning", partial(prune, store, settings), HOUR)
        if settings.broker_url is None:
            repeat("scheduling", partial(_queue_due, store, settings), settings.tick_seconds)
            # In the main thread, where a signal ends a step cleanly and hands it back.
            keep_doing("running jobs", partial(_run_jobs, store, settings), settings.tick_seconds)
        else:
            app = celery_app(settings)
            beat.Service(app, scheduler_cls=partial(LedgerScheduler, store, settings)).start()
    log.info("scheduler stopped")


def prune(store: Store, settings: Settings) -> None:
    """A job that ends well prunes too. This is for collections whose jobs only fail, or have ceased."""
    with store.read() as conn:
        every = collections.every(conn)
    for collection in every:
        with store.write() as conn:
            jobs.prune(conn, collection.id, timedelta(days=settings.keep_days))


def _queue_due(store: Store, settings: Settings) -> None:
    with store.read() as conn:
        moment = now(conn)
    submit_due(store, settings, moment)
    wake(settings, store)


def _run_jobs(store: Store, settings: Settings) -> None:
    runner = Runner(store, settings)
    while runner.run_next():
        pass
