"""Claims one step and runs it under a lease. Inline runs and Celery workers both come through here."""

import logging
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

from db import jobs, steps
from db.store import Store, StoreError, now
from models.runtime import EncoderUnavailable
from worker.catalogue import STEPS
from worker.errors import Failed, Refused
from worker.settings import Settings
from worker.step import ClaimLost, Step

log = logging.getLogger("dupwatch")

EXPLAINED = (Refused, Failed, EncoderUnavailable, StoreError)


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class Runner:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.lease = timedelta(seconds=settings.lease_seconds)
        self.current: Step | None = None
        self._memos: dict[tuple[int, int], dict[str, Any]] = {}

    def run_next(self, kind: str | None = None, job_id: int | None = None) -> bool:
        """Run the oldest ready step of that kind or job. False if there is none."""
        step = self._claim(kind, job_id)
        if step is None:
            return False
        ids = {"job_id": step.job.id, "step_id": step.row.id, "step": step.row.kind}
        log.info("step started", extra=ids)
        self.current = step
        try:
            if step.row.attempts > self.settings.max_attempts:
                raise Failed(
                    f"{step.row.kind} was started {self.settings.max_attempts} times, and each time its"
                    " process died or hung. Is it short of memory?"
                )
            with self._heartbeat(step):
                pkgutil.resolve_name(STEPS[step.row.kind].function)(step)
            log.info("step done", extra=ids)
        except ClaimLost:
            log.info("step given up: another worker has it, or its job has ended", extra=ids)
        except Exception as error:
            log.info("step failed", extra=ids, exc_info=not isinstance(error, EXPLAINED))
            self._record_failure(step, error)
        except BaseException:
            # Being interrupted is not the step's fault.
            self.release(step.row, attempts=step.row.attempts - 1)
            raise
        finally:
            self.current = None
        return True

    def release(self, row: sa.Row[Any], **values: Any) -> None:
        """Let a claimed step be taken at once, without waiting for its lease to lapse."""
        with self.store.write() as conn:
            steps.change(conn, row.id, row.token, state="waiting", held_until=None, **values)

    def _claim(self, kind: str | None, job_id: int | None) -> Step | None:
        try:
            with self.store.write() as conn:
                row = steps.claim(conn, process_name(), self.lease, kind, job_id)
                job = row and jobs.get(conn, row.job_id)
        except sa.exc.IntegrityError:
            return None  # another job of this kind and collection started in the same instant
        if row is None or job is None:
            return None
        phase = (row.job_id, row.phase)
        self._memos = {phase: self._memos.get(phase, {})}
        return Step(self.store, self.settings, job, row, memo=self._memos[phase])

    def _record_failure(self, step: Step, error: Exception) -> None:
        explained = isinstance(error, EXPLAINED)
        message = str(error) if explained else f"{step.row.kind}: {type(error).__name__}: {error}"
        message = message.replace("\0", "")
        row = step.row
        with self.store.write() as conn:
            if not explained and row.attempts < self.settings.max_attempts:
                pause = timedelta(seconds=self.settings.retry_seconds * 3 ** (row.attempts - 1))
                steps.change(
                    conn, row.id, row.token, state="waiting", held_until=now(conn) + pause, error=message
                )
            elif steps.change(conn, row.id, row.token, state="failed", error=message):
                jobs.end(conn, row.job_id, "failed", error=message, refused=isinstance(error, Refused))

    @contextmanager
    def _heartbeat(self, step: Step) -> Iterator[None]:
        stop = threading.Event()
        # Hung work would beat for ever, so the beats end at the step's deadline.
        deadline = time.monotonic() + STEPS[step.row.kind].deadline_seconds

        def beat() -> None:
            while not step.lost and not stop.wait(self.settings.lease_seconds / 6):
                step.lost = time.monotonic() > deadline or not self._renew(step)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _renew(self, step: Step) -> bool:
        try:
            with self.store.write() as conn:
                renewed = {"held_until": now(conn) + self.lease, "progress": step.fraction_done}
                return steps.change(conn, step.row.id, step.row.token, **renewed)
        except sa.exc.DBAPIError:
            return True  # the database may be back before the lease lapses; the token decides either way
