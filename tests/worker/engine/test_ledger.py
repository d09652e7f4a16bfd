"""The ledger and the runner, in this process, on both databases."""

import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from dupwatch.db import schema
from dupwatch.db.ledger import job_data, jobs, steps
from dupwatch.db.store import now
from dupwatch.scheduler.beat import prune
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine import submit
from dupwatch.worker.engine.inline import run_job
from dupwatch.worker.engine.runner import Runner, process_name
from dupwatch.worker.engine.step import ClaimLost, Step
from tests.support.servers import wait_until

LEASE = timedelta(minutes=10)
LAPSED = timedelta(seconds=-1)

pytestmark = pytest.mark.usefixtures("toy_jobs")


def add(store, kind="toy", collection="default", **params):
    with store.write() as conn:
        return submit.submit(conn, collection, kind, params, "test")


def job_of(store, job_id):
    with store.read() as conn:
        return jobs.get(conn, job_id)


def steps_of(store, job_id):
    with store.read() as conn:
        return steps.of_job(conn, job_id)


def claimed(store, settings, lease=LEASE, worker="elsewhere:1"):
    with store.write() as conn:
        row = steps.claim(conn, worker, lease)
        return row and Step(store, settings, jobs.get(conn, row.job_id), row)


def test_racing_runners_do_each_step_once_and_never_interleave_a_collections_jobs(store, settings):
    chance = random.Random(0)
    job_ids = [add(store, collection=chance.choice("ab"), shards=chance.randint(1, 6)) for _ in range(8)]

    def work(_):
        runner = Runner(store, settings)
        for job_id in job_ids:
            while job_of(store, job_id).state != "done":
                runner.run_next()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))

    ended = {}
    for job in (job_of(store, job_id) for job_id in job_ids):
        rows = steps_of(store, job.id)
        assert [(row.state, row.token) for row in rows] == [("done", 1)] * (job.params["shards"] + 2)
        assert job.started_at >= ended.get(job.collection, job.started_at)
        ended[job.collection] = job.finished_at


def test_a_lapsed_claim_cannot_commit(store, settings):
    job_id = add(store)
    stale, fresh = claimed(store, settings, LAPSED), claimed(store, settings)
    assert claimed(store, settings) is None

    with pytest.raises(ClaimLost), stale.finish() as conn:
        job_data.put(conn, job_id, "stale", b"")
    with fresh.finish() as conn:
        job_data.put(conn, job_id, "fresh", b"")
    with store.read() as conn:
        assert job_data.names(conn, job_id, "") == ["fresh"]


def test_a_dedup_waits_for_the_ingest_and_the_dedup_before_it(store):
    ingest, _, _ = add(store, "ingest"), add(store, "dedup"), add(store, "dedup")
    elsewhere = add(store, "dedup", "other")

    with store.read() as conn:
        assert [row.job_id for row in steps.ready(conn)] == [ingest, elsewhere]


def test_retries_back_off_and_end(store, settings):
    runner = Runner(store, settings.model_copy(update={"retry_seconds": 100}))
    job_id = add(store, fault="raise")
    runner.run_next()
    pauses = []
    while runner.run_next() and job_of(store, job_id).state == "running":
        assert not runner.run_next()
        row = steps_of(store, job_id)[1]
        pauses.append((row.held_until - row.started_at) // timedelta(seconds=100))
        with store.write() as conn:
            conn.execute(schema.steps.update().values(held_until=None))

    assert pauses == [1, 3, 9]
    assert job_of(store, job_id).error == "toy.shard: RuntimeError: out of luck"


@pytest.mark.parametrize(("fault", "state", "attempts"), [("raise", "done", 2), ("refuse", "failed", 1)])
def test_only_an_unexplained_error_is_tried_again(store, settings, fault, state, attempts):
    job_id = add(store, fault=fault, times=1)
    run_job(Runner(store, settings), job_id)

    assert (job_of(store, job_id).state, steps_of(store, job_id)[1].attempts) == (state, attempts)


def test_a_stored_error_holds_no_password_and_nothing_unstorable(store, settings, monkeypatch):
    monkeypatch.setenv("DUPWATCH_SOURCE_PASSWORD", "hunter-two")
    job_id = add(store)
    message = "at mysql://ann:s3c@ret@db/x with hunter-two or password=third \0 \udcff"
    Runner(store, settings.model_copy(update={"max_attempts": 1}))._record_failure(
        claimed(store, settings), RuntimeError(message)
    )

    assert job_of(store, job_id).error.endswith("at mysql://ann:***@db/x with *** or password=***  ?")


def test_triggers_during_a_run_coalesce_into_one_more(store, settings):
    def trigger(params):
        with store.write() as conn:
            return submit.trigger(conn, "default", "dedup", params, "test")

    running = trigger({})
    claimed(store, settings)
    with ThreadPoolExecutor(4) as pool:
        [one_more] = set(pool.map(trigger, [{}, {"full": False}] * 4))

    assert len({running, one_more, trigger({"full": True})}) == 3


def test_a_job_cannot_start_ahead_of_the_transaction_that_triggers_it(store, settings):
    if store.is_local:
        pytest.skip("SQLite has one writer at a time")
    job_id = add(store, "dedup")
    starter = threading.Thread(target=claimed, args=(store, settings))

    def is_blocked():
        with store.read() as conn:
            return conn.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    with store.write() as conn:
        assert submit.trigger(conn, "default", "dedup", {}, "test") == job_id
        starter.start()
        wait_until(lambda: is_blocked() or not starter.is_alive())
        assert job_of(store, job_id).state == "queued"
    starter.join()
    assert job_of(store, job_id).state == "running"


def test_a_retry_keeps_the_input_and_nothing_else(store, settings):
    job_id, runner = add(store), Runner(store, settings)
    first = runner._claim(None, job_id)
    first.memo["index"] = "old"
    with first.checkpoint() as conn:
        job_data.put(conn, job_id, "input/0", b"")
        job_data.put(conn, job_id, "half-way", b"")
    with store.write() as conn:
        with pytest.raises(Refused, match="only a failed or cancelled"):
            submit.retry(conn, job_id)
        submit.cancel(conn, job_id)
        submit.retry(conn, job_id)
        assert job_data.names(conn, job_id, "") == ["input/0"]

    assert runner._claim(None, job_id).memo == {}
    with pytest.raises(ClaimLost), first.finish():
        pass


def test_a_command_takes_over_from_a_killed_one_at_once(store, settings):
    ended = subprocess.Popen([sys.executable, "-S", "-c", ""])
    ended.wait()
    interrupted = add(store)
    claimed(store, settings, worker=f"{process_name().rpartition(':')[0]}:{ended.pid}")
    job_id = add(store)
    run_job(Runner(store, settings), job_id)

    assert [job_of(store, each).state for each in (interrupted, job_id)] == ["done", "done"]


def test_pruning_keeps_the_recent_the_unfinished_and_the_last_of_a_kind(store, settings):
    old, last_failed, recent, waiting = (add(store) for _ in range(4))
    with store.write() as conn:
        for job_id, state in (old, "failed"), (last_failed, "failed"), (recent, "cancelled"):
            job_data.put(conn, job_id, "input/0", b"")
            jobs.end(conn, job_id, state)
        long_ago = now(conn) - timedelta(days=settings.keep_days + 1)
        conn.execute(schema.jobs.update().where(schema.jobs.c.state == "failed").values(finished_at=long_ago))
    prune(store, settings)

    with store.read() as conn:
        assert [job.id for job in jobs.recent(conn)] == [waiting, recent, last_failed]
        assert list(conn.scalars(sa.select(schema.job_data.c.job_id))) == [recent]
    assert steps_of(store, old) == []
