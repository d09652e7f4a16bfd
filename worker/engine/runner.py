"""Claims one step and runs it under a lease. Inline runs and Celery workers both come through here."""

import faulthandler
import gc
import os
import pkgutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, steps
from dupwatch.db.records import StepRow
from dupwatch.db.states import JobState, StepState
from dupwatch.db.store import Store, now
from dupwatch.models.base import progress
from dupwatch.worker.config.errors import Failed, Refused
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import STEPS
from dupwatch.worker.engine.refusals import EXPLAINED, is_bug, reason_of
from dupwatch.worker.engine.step import ClaimLost, Step

# Steps make rows by the million and few cycles. At Python's default, looking for cycles takes long.
OBJECTS_BETWEEN_COLLECTIONS = 200_000


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class Runner:
    def __init__(self, store: Store, settings: Settings, name: str | None = None, replaceable: bool = False) -> None:
        """`replaceable`: something restarts this process, so it may end itself to be rid of a hung step."""
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        self.name = name or process_name()
        self.replaceable = replaceable
        self.store = store
        self.settings = settings
        self.lease = timedelta(seconds=settings.lease_seconds)
        self.current: Step | None = None
        self._memos: dict[tuple[Any, ...], dict[str, Any]] = {}

    def run_next(self, kind: steps.Kinds = None, job_id: int | None = None) -> bool:
        """Run the oldest ready step of that kind or job. False if there is none."""
        step = self._claim(kind, job_id)
        if step is None:
            return False
        ids = _ids(step)
        started = time.monotonic()
        log.info("step started", extra=ids)
        self.current = step
        try:
            if step.row.attempts > self.settings.max_attempts:
                raise Failed(
                    f"{step.row.kind} was started {self.settings.max_attempts} times, and each time its"
                    " process died, hung or lost the database. Is it short of memory, or the database of disk?"
                )
            with self._heartbeat(step), progress.reported_to(step.advance):
                pkgutil.resolve_name(STEPS[step.row.kind].function)(step)
            log.info("step done", extra=ids | {"seconds": round(time.monotonic() - started, 3)})
        except ClaimLost:
            log.info("step given up: another worker has it, or its job has ended", extra=ids)
        except Exception as error:
            log.warning("step failed", extra=ids | {"error": reason_of(error, self.settings)}, exc_info=is_bug(error))
            self._record_failure(step, error)
        except BaseException:
            # Being interrupted is not the step's fault.
            self.release(step.row, attempts=step.row.attempts - 1)
            raise
        finally:
            self.current = None
        return True

    def forget(self) -> None:
        """Drop what was kept for the next step."""
        self._memos = {}

    def release(self, row: StepRow, **values: Any) -> None:
        """Let a claimed step be taken at once, without waiting for its lease to lapse."""
        with self.store.write() as conn:
            steps.change(conn, row.id, row.token, state=StepState.WAITING, held_until=None, **values)

    def _claim(self, kind: steps.Kinds, job_id: int | None) -> Step | None:
        try:
            with self.store.write() as conn:
                row = steps.claim(conn, self.name, self.lease, kind, job_id)
                job = row and jobs.get(conn, row.job_id)
        except sa.exc.IntegrityError:
            return None  # another job of this kind and collection started in the same instant
        if row is None or job is None:
            return None
        phase = (row.job_id, job.queued_at, row.phase)  # a retried job counts its phases anew
        memo = self._memos.get(phase, {})
        self._memos = {phase: memo}
        return Step(self.store, self.settings, job, row, memo=memo)

    def _record_failure(self, step: Step, error: Exception) -> None:
        explained = isinstance(error, EXPLAINED)
        message = jobs.storable(("" if explained else f"{step.row.kind}: ") + reason_of(error, self.settings))
        row = step.row
        with self.store.write() as conn:
            if not explained and row.attempts < self.settings.max_attempts:
                pause = timedelta(seconds=self.settings.retry_seconds * 3 ** (row.attempts - 1))
                steps.change(
                    conn, row.id, row.token, state=StepState.WAITING, held_until=now(conn) + pause, error=message
                )
            elif steps.change(conn, row.id, row.token, state=StepState.FAILED, error=message):
                jobs.end(conn, row.job_id, JobState.FAILED, error=message, refused=isinstance(error, Refused))
                log.error("job failed", extra=_ids(step) | {"error": message})

    @contextmanager
    def _heartbeat(self, step: Step) -> Iterator[None]:
        stop = threading.Event()
        # Hung work would beat for ever, so the beats end at the step's deadline.
        seconds = STEPS[step.row.kind].deadline_seconds
        deadline = time.monotonic() + seconds
        if self.replaceable:
            # This watchdog needs no GIL, and prints where the step hung.
            faulthandler.dump_traceback_later(seconds, exit=True)

        def beat() -> None:
            while not step.lost and not stop.wait(self.settings.tick_seconds):
                step.lost = time.monotonic() > deadline or not self._renew(step)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            if self.replaceable:
                faulthandler.cancel_dump_traceback_later()

    def _renew(self, step: Step) -> bool:
        try:
            with self.store.write() as conn:
                # This may wait long for the step's own transaction, so the clock is read after it.
                held = steps.change(conn, step.row.id, step.row.token, progress=step.fraction_done)
                if held:
                    steps.resume(conn, step.job.id)  # The machine may only have slept.
                return held and steps.change(conn, step.row.id, step.row.token, held_until=now(conn) + self.lease)
        except sa.exc.DBAPIError:
            return True  # the database may be back before the lease lapses; the token decides either way


def _ids(step: Step) -> dict[str, Any]:
    return {
        "collection": step.job.collection,
        "job_id": step.job.id,
        "step_id": step.row.id,
        "step": step.row.kind,
        "attempt": step.row.attempts,
    }
