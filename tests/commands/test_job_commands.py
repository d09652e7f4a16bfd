"""`status`, `jobs` and `scheduler` on an install with no broker."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dupwatch.cli import app
from dupwatch.worker.config.errors import Failed, Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.submit import submit
from tests.support.driving import Driver, example_items
from tests.support.fleet import Fleet
from tests.support.published import published
from tests.support.tickets import label

pytestmark = pytest.mark.usefixtures("toy_jobs")


def dupwatch(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def report(*arguments):
    return json.loads(dupwatch(*arguments, "--json").stdout)


def test_a_fresh_install_is_healthy_and_loads_nothing_heavy():
    script = "import sys; from dupwatch.cli import app; app(['status'], standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert "There are no collections yet" in done.stdout
    assert not {"numpy", "celery", "redis", "httpx", "fastapi"} & set(done.stdout.split())
    assert dupwatch("status").exit_code == dupwatch("jobs").exit_code == 0


def test_status_counts_what_the_views_show(store, settings):
    Driver(store, settings).run(example_items())
    before = published(store)
    label(Driver(store, settings), [(*before[view][0][:2], False) for view in ("flagged", "possible")], by_id=True)
    Driver(store, settings).ingest({before["flagged"][-1][0]: "An edit ends a flag, but keeps its row."})
    after = published(store)
    [summary] = report("status")["collections"]
    Driver(store, settings, "other").ingest({"1": "How do I log in?"})
    beside_another, other = report("status")["collections"]

    assert (beside_another, other["items"], other["flagged"], other["possible"]) == (summary, 1, 0, 0)
    assert len(after["flagged"]) < len(before["flagged"])
    assert (summary["flagged"], summary["possible"]) == (len(after["flagged"]), len(after["possible"]))
    assert (summary["items"], summary["last_run"]["status"]) == (before["runs"][0][0], "done")
    assert "1 (builtin)" in dupwatch("status").stdout


def test_jobs_lists_shows_waits_cancels_and_retries(store):
    with store.write() as conn:
        bad = submit(conn, "default", "toy", {"fault": "raise", "message": "\x1b[2J[bold]"}, "test")
        good = submit(conn, "default", "toy", {}, "test")
    assert [job["progress"] for job in report("jobs")] == [f"waits for job {bad}", "waits for a worker"]

    with pytest.raises(Failed, match="RuntimeError"):
        dupwatch("jobs", "wait", bad)
    [failed] = report("jobs", "list", "--state", "failed")
    assert (failed["job_id"], failed["attempts"]) == (bad, 4)
    assert [step["state"] for step in report("jobs", "show", bad)["steps"]] == ["done", "failed", "dropped"]
    for shown in dupwatch("jobs").stdout, dupwatch("jobs", "show", bad).stdout:
        assert "[2J[bold]" in shown
        assert "\x1b" not in shown

    assert report("jobs", "cancel", good)["state"] == "cancelled"
    assert report("jobs", "retry", good)["job_id"] == good
    with pytest.raises(Refused, match="already ended"):
        dupwatch("jobs", "cancel", good)
    with pytest.raises(Refused, match="no job 99"):
        dupwatch("jobs", "show", 99)


def test_a_worker_says_what_it_lacks(monkeypatch):
    with pytest.raises(Refused, match="DUPWATCH_BROKER_URL"):
        dupwatch("worker")
    monkeypatch.setenv("DUPWATCH_BROKER_URL", "redis://unused.invalid")
    with pytest.raises(Refused, match="default, training"):
        dupwatch("worker", "--queue", "trainig")
    monkeypatch.setenv("DUPWATCH_BROKER_URL", "redis://:hunter/2@unused.invalid")
    with pytest.raises(Refused, match="broker_url: not of the form redis://") as refusal:
        dupwatch("dedup")
    assert "hunter" not in str(refusal.value)


def test_with_no_broker_the_scheduler_runs_its_own_jobs(tmp_path):
    (tmp_path / "dupwatch.toml").write_text(
        'lease_seconds = 3\n[[collections.default.sources]]\npath = "a.csv"\nschedule = "* * * * * *"\n'
    )
    (tmp_path / "a.csv").write_text("id,text\n1,How do I log in?\n")
    fleet = Fleet(Settings(), Settings().open_store(), tmp_path)
    try:
        scheduler = fleet.start("scheduler")
        assert fleet.ended(fleet.until(fleet.jobs)[0].id).state == "done"
        scheduler.terminate()
        assert scheduler.wait(120) == 0
    finally:
        fleet.close()


def test_a_scheduler_that_is_stopped_hands_its_step_back_at_no_cost(tmp_path):
    fleet = Fleet(Settings(), Settings().open_store(), tmp_path)
    try:
        fleet.hold("toy.shard")
        job_id = fleet.submit("toy")
        scheduler = fleet.start("scheduler")
        fleet.held("toy.shard")
        scheduler.terminate()

        assert scheduler.wait(120) == 0
        assert [(row.state, row.attempts) for row in fleet.steps(job_id, "toy.shard")] == [("waiting", 0)]
    finally:
        fleet.close()
