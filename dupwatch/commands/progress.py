"""Shows a job's progress from the ledger: bars on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

import sqlalchemy as sa
from rich.console import Console
from rich.progress import Progress, TaskID, TextColumn, TimeRemainingColumn

from dupwatch.db.ledger import steps
from dupwatch.db.records import StepRow
from dupwatch.terminal import note
from dupwatch.worker.engine.catalogue import STEPS
from dupwatch.worker.engine.runner import Runner

POLL_SECONDS = 0.25
LINE_SECONDS = 15

type Phase = tuple[int, int]


class Bars:
    def __init__(self) -> None:
        columns = Progress.get_default_columns()[1:3]
        time_left = TimeRemainingColumn(elapsed_when_finished=True)
        self.progress = Progress(
            TextColumn("{task.description:<12}"),
            *columns,
            time_left,
            console=Console(stderr=True),
            auto_refresh=False,
            redirect_stdout=False,
            speed_estimate_period=300,
        )
        self.tasks: dict[Phase, TaskID] = {}
        self.progress.start()

    def show(self, phase: Phase, title: str, fraction: float) -> None:
        if phase not in self.tasks:
            self.tasks[phase] = self.progress.add_task(title, total=1)
        self.progress.update(self.tasks[phase], completed=fraction, refresh=True)

    def close(self) -> None:
        self.progress.stop()


class Lines:
    def __init__(self) -> None:
        self.printed_at: dict[Phase, float] = {}

    def show(self, phase: Phase, title: str, fraction: float) -> None:
        first = phase not in self.printed_at
        if first or (fraction < 1 and time.monotonic() > self.printed_at[phase] + LINE_SECONDS):
            self.printed_at[phase] = time.monotonic()
            note(f"{time.strftime('%H:%M:%S')} {title}" + ("" if first else f" {fraction:.0%}"))

    def close(self) -> None:
        pass


@contextmanager
def showing_progress(runner: Runner, job_id: int) -> Iterator[None]:
    display = Bars() if sys.stderr.isatty() else Lines()
    stop = threading.Event()
    watched: list[int] = []
    notices: set[str] = set()

    def refresh() -> None:
        with suppress(sa.exc.DBAPIError), runner.store.read() as conn:
            if (first := steps.first_in_line(conn, job_id)) not in watched:
                watched.append(first)
                if first != job_id:
                    note(f"Job {first} is unfinished, and goes first.")
            rows = [row for job in watched for row in steps.of_job(conn, job)]
            for phase, group in groupby(rows, lambda row: (row.job_id, row.phase)):
                shards = list(group)
                if any(row.token for row in shards):
                    done = sum(_fraction_done(runner, row) for row in shards)
                    display.show(phase, STEPS[shards[0].kind].title, done / len(shards))
                if (notice := shards[0].params.get("notice")) and notice not in notices:
                    notices.add(notice)
                    note(notice)

    def watch() -> None:
        while not stop.wait(POLL_SECONDS):
            refresh()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        refresh()
        display.close()


def _fraction_done(runner: Runner, row: StepRow) -> float:
    """A step that runs in this process knows better than its last heartbeat."""
    here = runner.current
    return max(row.progress, here.fraction_done) if here and here.row.id == row.id else row.progress
