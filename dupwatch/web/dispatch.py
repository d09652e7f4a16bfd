"""Gets queued jobs run: by the workers if there is a broker, else by child processes."""

import subprocess
import sys
import threading

import sqlalchemy as sa

from dupwatch.db.ledger import jobs
from dupwatch.db.states import UNFINISHED, JobKind
from dupwatch.db.store import Store
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import FIRST_STEP, STEPS
from dupwatch.worker.engine.messages import DedupParams, RetrainParams
from dupwatch.worker.engine.submit import SERVER, trigger
from dupwatch.worker.jobs.retrain.request import check_request


def queue_dedup(conn: sa.Connection, collection: str, full: bool = False) -> int:
    return trigger(conn, collection, JobKind.DEDUP, DedupParams(full), SERVER)


def queue_retrain(
    conn: sa.Connection, collection: str, model: str | None = None, encoder: str | None = None, automatic: bool = False
) -> int:
    params = RetrainParams(model, encoder, automatic=automatic, then_dedup=True)
    check_request(params)
    return trigger(conn, collection, JobKind.RETRAIN, params, SERVER)


class Dispatcher:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._news = threading.Event()

    def notify(self) -> None:
        """Call this once a job is committed. It never waits, not even for a broker that is down."""
        self._news.set()

    def attend(self, wait_seconds: float) -> None:
        if news := self._news.wait(wait_seconds):
            self._news.clear()
        if self._settings.broker_url is None:
            self._start_children()
        elif news:
            from dupwatch.worker.service.waking import wake

            wake(self._settings, self._store)

    def stop(self) -> None:
        """An interrupted job stays in the ledger, and goes on when the server is back."""
        for child in self._children.values():
            child.terminate()
        for child in self._children.values():
            child.wait()

    def _start_children(self) -> None:
        """One for each queue, so that training holds up nothing else."""
        self._children = {queue: child for queue, child in self._children.items() if child.poll() is None}
        for queue in next_jobs(self._store).keys() - self._children.keys():
            # -P keeps a file in the user's folder from hiding a library.
            command = [sys.executable, "-P", "-m", "dupwatch.web.child", queue]
            self._children[queue] = subprocess.Popen(command, stdin=subprocess.DEVNULL)


def next_jobs(store: Store) -> dict[str, int]:
    """For each queue, the oldest unfinished job that a server asked for."""
    with store.read() as conn:
        unfinished = jobs.recent(conn, states=UNFINISHED)
    return {STEPS[FIRST_STEP[job.kind]].queue: job.id for job in unfinished if job.requested_by == SERVER}
