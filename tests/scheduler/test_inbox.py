import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dupwatch.db import schema
from dupwatch.db.ledger import jobs
from dupwatch.scheduler.inbox import InboxWatcher
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.schedules import Inbox
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.submit import retry

ROWS = "id,text\n1,How do I log in?\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def new_watcher(store, settings, folder):
    return lambda: InboxWatcher(store, settings, "default", Inbox(folder=folder, settle_seconds=1e-9))


def jobs_of(store, kind="ingest"):
    with store.read() as conn:
        return jobs.recent(conn, kind=kind)[::-1]


def see_through(watcher):
    watcher.look(), watcher.look()
    while Runner(watcher.store, watcher.settings).run_next(["ingest.read", "ingest.load"]):
        pass
    watcher.look()
    with watcher.store.read() as conn:
        return sorted(row.title for row in conn.execute(schema.items.select()))


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_files_are_ingested_once_through_restarts_and_trigger_one_dedup(store, folder, new_watcher):
    (folder / "a.csv").write_text(ROWS)
    (folder / "b.csv").write_text("id,text\n2,Where is my invoice?\n")
    crashed = new_watcher()
    crashed.look(), crashed.look()

    assert see_through(new_watcher()) == see_through(new_watcher()) == ["How do I log in?", "Where is my invoice?"]
    assert (len(jobs_of(store)), len(jobs_of(store, "dedup"))) == (2, 1)
    assert files_in(folder) == files_in(folder / "done") == ["a.csv", "b.csv"]

    (folder / "a.csv").write_text(ROWS.replace("log in", "sign in"))
    assert see_through(new_watcher()) == ["How do I sign in?", "Where is my invoice?"]


def test_racing_schedulers_ingest_each_file_once(store, folder, new_watcher):
    for number in range(6):
        (folder / f"{number}.csv").write_text(f"id,text\n{number},Question number {number}?\n")
    together = threading.Barrier(3)

    def watch(watcher):
        for _ in range(3):
            together.wait(60)
            watcher.look()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(watch, [new_watcher() for _ in range(3)]))

    assert len(see_through(new_watcher())) == len(jobs_of(store)) == len(files_in(folder / "done")) == 6


def test_a_growing_or_temporary_file_is_left_alone(store, folder, new_watcher, tmp_path):
    for name in (".hidden.csv", "upload.csv.part", "~$book.xlsx", "../outside.csv"):
        (folder / name).write_text(ROWS)
    (folder / "link.csv").symlink_to(tmp_path / "outside.csv")
    (folder / "parts-with-no-success-file").mkdir()
    watcher = new_watcher()
    for length in range(10, len(ROWS) + 1, 5):
        (folder / "a.csv").write_text(ROWS[:length])
        watcher.look()

    assert jobs_of(store) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_a_stalled_writer_is_waited_for(folder, new_watcher):
    watcher = new_watcher()
    with (folder / "a.csv").open("w") as file:
        print(ROWS[:-8], end="", file=file, flush=True)
        assert see_through(watcher) == []
        print(ROWS[-8:], end="", file=file)

    assert see_through(watcher) == ["How do I log in?"]


def test_a_refused_file_is_set_aside_with_its_reason(store, folder, new_watcher):
    (folder / "bad.csv").write_text('id,text\n7,"never closed\n')
    (folder / "good.csv").write_text(ROWS)

    assert see_through(new_watcher()) == ["How do I log in?"]
    [reason] = (folder / "refused").glob("*.reason.txt")
    assert "bad.csv" in files_in(folder / "refused")
    assert "quote" in reason.read_text()
    [failed] = [job for job in jobs_of(store) if job.state == "failed"]
    with store.write() as conn, pytest.raises(Refused, match="send it again"):
        retry(conn, failed.id)
