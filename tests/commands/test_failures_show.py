"""Each failure shows in `status`, `jobs`, the metrics, the overview and the webhook, until a success clears it."""

import json
import os
import re
import signal
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from dupwatch.cli import app
from dupwatch.db import schema
from dupwatch.db.ledger import jobs
from dupwatch.db.store import now
from dupwatch.scheduler.due import submit_due
from dupwatch.web.app import create_app
from dupwatch.web.site import Site
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.runner import Runner
from tests.support.driving import COMMAND, Driver
from tests.support.fleet import Fleet
from tests.support.servers import bound_by_permissions
from tests.support.visiting import on_sqlite

TEXTS = {"1": "How do I reset my password?", "2": "How can I reset my password?", "3": "Where is my invoice?"}
BROKEN = 'id,text\n7,"never closed\n'
DAY = timedelta(days=1)


def dupwatch(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


class Watch:
    """Looks wherever an operator does."""

    def __init__(self, driver, webhook):
        self.driver, self.webhook = driver, webhook

    def problems(self):
        status = dupwatch("status", "--json")
        found = json.loads(status.stdout)["problems"]
        pages = TestClient(create_app(Site(Settings(), self.driver.store, "default")), base_url="http://localhost")
        assert status.exit_code == bool(found)
        assert f'dupwatch_problems{{collection="default"}} {len(found)}\n' in pages.get("/metrics").text
        assert pages.get("/").text.count('class="notice bad"') == len(found)
        listed = dupwatch("jobs", "--state", "failed", "--json")
        failed = {job["job_id"] for job in json.loads(listed.stdout)}
        for problem in found:
            assert problem["job_id"] in failed or problem["message"] in listed.stderr
            assert any(event["error"] in problem["message"] for event in self.failures())
        return [problem["code"] for problem in found]

    def failures(self):
        return [event for event in self.webhook.events if event["state"] == "failed"]

    def runs(self):
        return [row.status for row in sorted(self.driver.view("runs"), key=lambda row: row.run_id)]

    def sources(self):
        rows = self.driver.view("source_freshness")
        return {row.source: (row.items, row.loaded_at is not None, row.last_status) for row in rows}


@pytest.fixture
def watch(store, webhook, monkeypatch):
    """After one good night."""
    monkeypatch.setenv("DUPWATCH_WEBHOOK_URL", webhook.url)
    monkeypatch.setenv("DUPWATCH_JUDGE", "false")
    driver = Driver(store, Settings())
    dupwatch("run", driver.save("export.csv", TEXTS))
    return Watch(driver, webhook)


def test_a_refused_file_shows_until_any_ingest_succeeds(watch):
    Path("export.csv").write_text(BROKEN)
    with pytest.raises(Refused, match="quote"):
        dupwatch("run", "export.csv")
    assert len(watch.failures()) == 1
    assert watch.runs() == ["done", "failed"]
    assert watch.sources() == {"export": (3, True, "failed")}
    dupwatch("dedup")
    assert watch.problems() == ["ingest_failed"]

    dupwatch("ingest", watch.driver.save("other.csv", {"4": "Is there a dark theme?"}))
    assert watch.problems() == []
    assert watch.sources() == {"export": (3, True, "failed"), "other": (1, True, "done")}


@on_sqlite
def test_each_kind_of_refusal_is_one_failed_job_of_its_source(watch):
    for arguments in (
        ["run", watch.driver.save("export.csv", {"1": TEXTS["1"]}), "--snapshot"],
        ["ingest", "missing.csv"],
        ["ingest", "sqlite:///missing.db", "--query", "SELECT 1", "--source", "shop"],
        ["ingest", "postgresql://me:hunter2@127.0.0.1:1/shop", "--query", "SELECT 1", "--source", "secret"],
        ["ingest", "missing.csv", "--dry-run"],
        ["run", "missing.csv", "--collection", "misspelt"],
    ):
        with pytest.raises(Refused):
            dupwatch(*arguments)

    assert (watch.problems(), len(watch.failures()), watch.runs()) == (["ingest_failed"], 4, ["done", "failed"])
    never = dict.fromkeys(("missing", "shop", "secret"), (0, False, "failed"))
    assert watch.sources() == {"export": (3, True, "failed"), **never}
    assert "hunter2" not in str(watch.driver.sql("SELECT * FROM jobs"))
    assert "misspelt" not in dupwatch("collections").stdout


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_an_ingest_that_the_database_cannot_record_is_still_posted(watch, database_url, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_read_only=on")
    with pytest.raises(sa.exc.DBAPIError):
        dupwatch("ingest", "export.csv")
    [event] = watch.failures()
    assert (event["kind"], "read-only" in event["error"]) == ("ingest_failed", True)


def test_a_scheduled_source_shows_until_that_source_succeeds(watch, store):
    Path("dupwatch.toml").write_text('[[collections.default.sources]]\npath = "export.csv"\n')
    Path("export.csv").unlink()
    with store.read() as conn:
        today = now(conn)
    for night in today, today + DAY:
        submit_due(store, Settings(), night)
    while Runner(store, Settings()).run_next():
        pass
    dupwatch("ingest", watch.driver.save("other.csv", {"4": "Is there a dark theme?"}))
    assert watch.runs() == ["done", "done"]
    assert watch.problems() == ["schedule_failed"]
    assert watch.sources()["export"] == (3, True, "failed")

    dupwatch("ingest", watch.driver.save("export.csv", TEXTS))
    assert watch.problems() == []
    assert watch.sources()["export"] == (3, True, "done")


def test_results_that_grow_old_show_and_are_posted_once_each_time(watch, store, webhook):
    def age(hours):
        with store.write() as conn:
            conn.execute(schema.jobs.update().values(finished_at=now(conn) - timedelta(hours=hours)))

    Path("dupwatch.toml").write_text("max_age_hours = 26\n")
    age(25)
    assert watch.problems() == []
    for times in 1, 2:
        age(27)
        assert watch.problems() == watch.problems() == ["stale"]
        assert [event["kind"] for event in watch.failures()] == ["stale"] * times
        dupwatch("dedup")
        assert watch.problems() == []
    age(27)
    Path("dupwatch.toml").write_text("max_age_hours = 26\n[collections.default]\nmax_age_hours = 170\n")
    assert watch.problems() == []


def test_an_install_that_never_ran_is_stale(monkeypatch):
    monkeypatch.setenv("DUPWATCH_MAX_AGE_HOURS", "26")
    status = dupwatch("status")
    assert (status.exit_code, "no good run" in status.stdout) == (1, True)


def test_a_killed_run_shows_as_failed_and_the_next_goes_on_with_it(watch, store, tmp_path):
    fleet = Fleet(Settings(), store, tmp_path)
    fleet.hold("dedup.plan")
    try:
        fleet.start("run", watch.driver.save("export.csv", TEXTS))
        [pid] = fleet.held("dedup.plan")
        assert (watch.problems(), watch.runs()) == ([], ["done", "running"])
        os.kill(pid, signal.SIGKILL)
    finally:
        fleet.close()
    assert (watch.problems(), watch.runs()) == (["interrupted"], ["done", "failed"])

    dupwatch("run", "export.csv")
    assert (watch.problems(), watch.runs(), len(watch.failures())) == ([], ["done"] * 3, 1)
    assert [row.error for row in watch.driver.view("runs")] == [None] * 3


@on_sqlite
def test_a_job_that_nothing_begins_shows_in_time_and_keeps_its_input(watch, store):
    job_id = watch.driver.stage({"4": "Is there a dark theme?"})
    assert watch.problems() == []
    with store.write() as conn:
        conn.execute(schema.jobs.update().values(queued_at=now(conn) - DAY))
    assert watch.problems() == ["interrupted"]
    with store.write() as conn:
        jobs.prune(conn, 1, timedelta())

    assert json.loads(dupwatch("jobs", "retry", job_id, "--json").stdout)["added"] == 1
    assert watch.problems() == []


@on_sqlite
def test_a_failed_retrain_shows_until_one_succeeds(watch, store):
    for state, codes in ("failed", ["retrain_failed"]), ("done", []):
        job_id = watch.driver.submit("retrain")
        with store.write() as conn:
            jobs.end(conn, job_id, state, error="out of memory" if codes else None)
        assert watch.problems() == codes


@on_sqlite
def test_what_the_inbox_cannot_move_shows_for_as_long_as_it_is_there(watch, store, tmp_path):
    Path("dupwatch.toml").write_text(
        'lease_seconds = 1.2\n[collections.default.inbox]\nfolder = "inbox"\nsettle_seconds = 0.1\nthen_dedup = false\n'
    )
    stuck = Path("inbox/parts")
    stuck.mkdir(parents=True)
    (stuck / "_SUCCESS").touch()
    stuck.chmod(0o555)
    watch.driver.save("inbox/later.csv", {"4": "Is there a dark theme?"})
    fleet = Fleet(Settings(), store, tmp_path, [*bound_by_permissions(), COMMAND])
    try:
        fleet.start("scheduler")
        fleet.until(lambda: list(Path("inbox/done").glob("*/later.csv")) and watch.failures())
        assert watch.problems() == ["inbox_stuck"]
        assert len(list(Path("inbox/taken").iterdir())) <= 1
        assert [job.state for job in fleet.jobs("ingest")].count("failed") == 1
        stuck.chmod(0o755)
        (stuck / "_SUCCESS").unlink()
        watch.driver.save("inbox/last.csv", {"5": "Can I pay in cash?"})
        fleet.until(lambda: list(Path("inbox/done").glob("*/last.csv")))
        assert watch.problems() == []
    finally:
        fleet.close()


def test_waiting_with_no_worker_says_so(fleet):
    fleet.start("dedup", "--wait")
    fleet.until(lambda: "Job 1 is waiting. No worker is alive on the default queue" in fleet.output())


def test_a_store_in_a_read_only_folder_is_named_as_the_cause(tmp_path):
    Settings().open_store().close()
    tmp_path.chmod(0o555)
    done = subprocess.run([*bound_by_permissions(), COMMAND, "export", "out.csv"], capture_output=True, text=True)
    tmp_path.chmod(0o755)
    assert (done.returncode, f"the folder {tmp_path} is read-only" in done.stderr) == (1, True), done.stderr


def test_the_version_is_shown():
    assert re.fullmatch(r"dupwatch \d+\.\d+\S*\n", dupwatch("--version").stdout)
