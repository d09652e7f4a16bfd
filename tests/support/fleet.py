"""Starts real workers and schedulers, and watches them through the database and their logs."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from dupwatch.db.ledger import jobs, presence, steps
from dupwatch.db.states import UNFINISHED
from dupwatch.worker.engine.submit import submit
from dupwatch.worker.service.waking import wake
from tests.support.servers import wait_until

RIGGED = [sys.executable, str(Path(__file__).with_name("rigged.py"))]
PATIENCE = 240


class Fleet:
    """Its processes take their settings from this process's environment."""

    def __init__(self, settings, store, folder, program=RIGGED):
        self.settings = settings
        self.store = store
        self.folder = Path(folder)
        self.program = program
        self.processes = []
        (self.folder / "hold").mkdir(exist_ok=True)

    def start(self, *arguments, cwd=None, env=None):
        with (self.folder / f"process-{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [*self.program, *arguments],
                cwd=cwd or self.folder,
                env=os.environ | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def worker(self, *arguments):
        return self.start("worker", "--queue", "default", *arguments)

    def run(self, *arguments):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE)

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def output(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("process-*.log")))

    def logged(self, message=None):
        lines = self.output().splitlines()
        entries = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
        return [entry for entry in entries if message in (None, entry["message"])]

    def submit(self, kind, collection="default", **params):
        with self.store.write() as conn:
            job_id = submit(conn, collection, kind, params, "test")
        wake(self.settings, self.store)
        return job_id

    def jobs(self, kind=None, states=None):
        with self.store.read() as conn:
            return jobs.recent(conn, kind=kind, states=states)[::-1]

    def job(self, job_id):
        with self.store.read() as conn:
            return jobs.get(conn, job_id)

    def steps(self, job_id, kind=None):
        with self.store.read() as conn:
            return [row for row in steps.of_job(conn, job_id) if kind in (None, row.kind)]

    def alive(self, role="worker"):
        with self.store.read() as conn:
            return presence.alive(conn, role)

    def until(self, condition, what="the condition"):
        return wait_until(condition, PATIENCE, what)

    def ended(self, job_id):
        self.until(lambda: self.job(job_id).state not in UNFINISHED, f"job {job_id} to end")
        return self.job(job_id)

    def hold(self, name):
        (self.folder / "hold" / name).touch()

    def holders(self, name):
        """The live processes that have come to a hold."""
        marks = (self.folder / "hold").glob(f"{name}@*")
        return [pid for mark in marks if is_running(pid := int(mark.name.rpartition("@")[2]))]

    def held(self, name, count=1):
        self.until(lambda: len(self.holders(name)) >= count, f"a step to reach {name}")
        return self.holders(name)

    def let_pass(self, name, pid):
        """The hold stays, for the next step."""
        (self.folder / "hold" / f"{name}@{pid}").unlink(missing_ok=True)

    def let_go(self, name):
        for path in [self.folder / "hold" / name, *(self.folder / "hold").glob(f"{name}@*")]:
            path.unlink(missing_ok=True)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
