"""Ingests each file that is dropped in a collection's inbox, once it is complete, and once only.

A complete file is renamed into a folder of its own under `taken/`. The rename picks one scheduler's
name for it, and that name is its job's slot. When the job ends, the folder moves to `done/` or `refused/`.
"""

import fcntl
import hashlib
import os
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from dupwatch.db.ledger import jobs
from dupwatch.db.states import UNFINISHED, JobKind, JobState
from dupwatch.db.store import Store
from dupwatch.scheduler.files import beside_config, submit_file
from dupwatch.scheduler.health import STUCK
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.schedules import Inbox
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.submit import record_refusal

BY = "inbox"
TAKEN, DONE, REFUSED = "taken", "done", "refused"
UNFINISHED_STARTS = (".", "_", "~$", "lost+found")
UNFINISHED_ENDS = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")

type Shape = list[tuple[Path, int, int]]


class InboxWatcher:
    def __init__(self, store: Store, settings: Settings, collection: str, inbox: Inbox) -> None:
        self.store = store
        self.settings = settings
        self.collection = collection
        self.inbox = inbox
        self.folder = beside_config(inbox.folder)
        self._unchanged_since: dict[Path, tuple[Shape, float]] = {}
        self._stuck: dict[str, str] = {}

    def look(self) -> None:
        """What cannot be moved is reported once, and holds up nothing else."""
        self._stuck = {}
        with self._trying(self.folder):
            for name in (TAKEN, DONE, REFUSED):
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            for path in self._complete():
                with self._trying(path):
                    self._take(path)
            for holder in sorted((self.folder / TAKEN).glob("*/")):
                with self._trying(holder):
                    self._follow(holder)
        self._report_stuck()

    @contextmanager
    def _trying(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # If it is gone, another scheduler was quicker.
            if not isinstance(error, FileNotFoundError) or path == self.folder:
                reason = f"cannot read or move {path}: {error.strerror}. Mend its permissions, or remove it."
                self._stuck[self._slot(path)] = reason

    def _slot(self, path: Path) -> str:
        return STUCK + hashlib.sha256(os.fsencode(f"{self.collection}/{path}")).hexdigest()

    def _report_stuck(self) -> None:
        with self.store.read() as conn:
            reported = jobs.in_slots(conn, self.collection, STUCK).keys()
        # What is still in the inbox may only be waiting to settle again, as after a restart.
        mended = reported - self._stuck.keys() - set(map(self._slot, self._unchanged_since))
        if mended or self._stuck.keys() - reported:
            with self.store.write() as conn:
                for slot in mended:
                    jobs.free_slot(conn, slot)
                for slot in self._stuck.keys() - reported:
                    job_id = record_refusal(conn, self.collection, JobKind.INGEST, self._stuck[slot], BY, slot)
                    ids = {"collection": self.collection, "job_id": job_id, "error": self._stuck[slot]}
                    log.error("the inbox is stuck", extra=ids)

    def _complete(self) -> list[Path]:
        """Oldest first. Stillness is timed here, since a copy may keep an old modification time."""
        before, self._unchanged_since = self._unchanged_since, {}
        complete = []
        for path in self.folder.iterdir():
            with self._trying(path):
                if not _is_offered(path):
                    continue
                shape = _shape(path)
                known, since = before.get(path, (None, 0))
                since = since if shape == known else time.monotonic()
                self._unchanged_since[path] = shape, since
                still = shape == known and time.monotonic() - since >= self.inbox.settle_seconds
                if still and not any(_is_being_written(file) for file, _, _ in shape):
                    complete.append((path.stat().st_mtime_ns, path))
        return [path for _, path in sorted(complete)]

    def _take(self, path: Path) -> None:
        holder = self.folder / TAKEN / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:8]}"
        holder.mkdir()
        path.rename(holder / path.name)  # If this fails, `_follow` removes the empty holder.

    def _follow(self, holder: Path) -> None:
        path = next(holder.iterdir(), None)
        if path is None:
            with suppress(OSError):  # another scheduler has just filled it
                holder.rmdir()
            return
        slot = f"inbox/{holder.name}"
        submit_file(self.store, self.settings, self.collection, path, self.inbox, BY, slot, self.folder)
        with self.store.read() as conn:
            job = jobs.in_slot(conn, slot)
        if job is None or job.state in UNFINISHED:
            return
        outcome = DONE if job.state == JobState.DONE else REFUSED
        if outcome == REFUSED:
            reason = f"Job {job.id}: {job.error or job.state}\n"
            (self.folder / REFUSED / f"{holder.name}.reason.txt").write_text(reason, encoding="utf-8")
        holder.rename(self.folder / outcome / holder.name)
        log.info(f"{path.name} moved to {outcome}", extra={"collection": self.collection, "job_id": job.id})


def _is_offered(path: Path) -> bool:
    if path.name.startswith(UNFINISHED_STARTS) or path.name.lower().endswith(UNFINISHED_ENDS):
        return False
    # A link could lead to any file that the scheduler can read.
    return not path.is_symlink() and (path.is_file() or (path.is_dir() and path / "_SUCCESS" in path.iterdir()))


def _shape(path: Path) -> Shape:
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _is_being_written(path: Path) -> bool:
    if not _lease_is_refused(path):
        return False
    # A network file system may refuse every lease, which then tells nothing.
    probe = path.with_name(f".probe-{uuid.uuid4().hex}")
    probe.touch()
    try:
        return not _lease_is_refused(probe)
    finally:
        probe.unlink()


def _lease_is_refused(path: Path) -> bool:
    """Linux refuses a read lease while any process has the file open for writing."""
    try:
        with path.open("rb") as file:
            # A writer's arrival would be signalled to us, and the default signal is fatal.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError, AttributeError:  # another user's file, or not Linux
        pass
    return False
