"""What other programs can send, and what they are told."""

import json
import logging

import pytest
from celery import Celery
from pydantic import SecretStr

from dupwatch.db import schema
from dupwatch.db.ledger import jobs
from dupwatch.worker.config.logs import JsonFormatter
from dupwatch.worker.engine.inline import run_job
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.submit import submit
from dupwatch.worker.service.calls import submit_call
from dupwatch.worker.service.webhook import announce
from tests.support.driving import EXAMPLE
from tests.support.published import published

pytestmark = pytest.mark.usefixtures("toy_jobs")


def test_a_plain_celery_client_queues_jobs_and_hears_of_their_end(fleet, redis_server, webhook, tmp_path):
    # The workers' folder holds a user's own modules, and not the caller's file.
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    for name in ("models", "db", "worker", "scheduler", "celeryconfig"):
        (elsewhere / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "mine.csv").write_bytes(EXAMPLE.read_bytes())
    first = int(fleet.run("ingest", "mine.csv").stdout)
    (tmp_path / "mine.csv").unlink()
    client = Celery(broker=redis_server.url, set_as_current=False)
    records = [{"id": name, "text": "Which ferry goes to the northern island?"} for name in ("x", "y")]
    for _ in range(2):
        client.send_task("dupwatch.ingest", kwargs={"records": records}, queue="dupwatch", task_id="once")
    client.send_task("dupwatch.dedup", kwargs={"full": True}, queue="dupwatch")
    client.send_task("dupwatch.retrain", kwargs={"collection": "default"}, queue="dupwatch")
    client.close()
    fleet.start("worker", cwd=elsewhere, env={"DUPWATCH_WEBHOOK_URL": webhook.url, "DUPWATCH_LEASE_SECONDS": "6"})
    fleet.until(lambda: len(webhook.events) >= 4, "four jobs to end")

    assert [job.kind for job in fleet.jobs()] == ["ingest", "ingest", "dedup", "retrain"]
    assert [job.state for job in fleet.jobs()[:3]] == ["done"] * 3
    assert sorted(event["job_id"] for event in webhook.events) == [job.id for job in fleet.jobs()]
    assert fleet.jobs()[0].id == first
    flagged = [row[:2] for row in published(fleet.store)["flagged"]]
    assert ("y", "x") in flagged
    assert len(flagged) > 10


@pytest.mark.parametrize(
    ("kind", "args", "kwargs", "cause"),
    [
        ("dedup", ("default",), {}, "keyword arguments only"),
        ("dedup", (), {"ful": True}, "ful"),
        ("ingest", (), {}, "exactly one of path, url, records"),
        ("ingest", (), {"url": "postgresql://u:hunter2@h/d", "query": "q"}, "holds a password"),
        ("ingest", (), {"url": "sqlite://", "query": "q", "password_variable": "PGPASSWORD"}, "password_variable"),
    ],
)
def test_a_bad_call_becomes_a_failed_job(store, settings, kind, args, kwargs, cause):
    submit_call(store, settings, kind, "id", args, kwargs)

    with store.read() as conn:
        [job] = jobs.recent(conn)
    assert (job.state, job.refused) == ("failed", True)
    assert cause in job.error
    assert "hunter2" not in str(job)


def test_the_webhook_is_called_until_it_answers_and_then_no_more(store, settings, webhook):
    settings = settings.model_copy(update={"webhook_url": SecretStr(webhook.url)})
    for params in {}, {"fault": "refuse"}:
        with store.write() as conn:
            job_id = submit(conn, "default", "toy", params, "test")
        run_job(Runner(store, settings), job_id)
    webhook.status = 503
    assert [announce(settings, store) for _ in range(3)] == ["HTTP 503", "HTTP 503", None]

    webhook.status = 200
    for _ in range(2):
        with store.write() as conn:
            put_off = schema.jobs.update().where(schema.jobs.c.announce_at.is_not(None))
            conn.execute(put_off.values(announce_at=schema.jobs.c.finished_at))
        assert announce(settings, store) is None
    assert [(event["state"], event["error"]) for event in webhook.events] == [
        ("done", None),
        ("failed", "not like that"),
    ]


def test_logs_are_one_line_and_hold_no_secret(settings):
    urls = {"broker_url": "redis://:p%40ssw0rd@host/0", "webhook_url": "https://hooks.invalid/T0/key"}
    formatter = JsonFormatter(settings.model_copy(update={name: SecretStr(url) for name, url in urls.items()}))
    error = OSError(f"{urls}\nAUTH p@ssw0rd")
    record = logging.makeLogRecord(
        {"msg": "failed: %s", "args": (error,), "error": error, "exc_info": (OSError, error, None), "job_id": 7}
    )
    record.levelname = "ERROR"
    [line] = formatter.format(record).splitlines()

    assert json.loads(line)["job_id"] == 7
    assert "ssw0rd" not in line
    assert "T0/key" not in line
