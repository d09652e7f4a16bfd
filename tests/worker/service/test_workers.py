"""Real workers on small jobs: what holds for any kind of step."""

import json
import os
import signal
import time
import weakref

import pytest
import redis
from celery import Celery

from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.service.pool import TRAINING_BYTES
from dupwatch.worker.service.tasks import PoolProcess
from dupwatch.worker.service.waking import wake
from tests.support.driving import Driver
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("toy_jobs")


def test_shards_spread_over_workers_and_are_logged(fleet):
    fleet.worker(), fleet.worker()
    fleet.hold("toy.shard")
    job_id = fleet.submit("toy", shards=6)
    fleet.held("toy.shard", count=2)
    fleet.let_go("toy.shard")

    assert fleet.ended(job_id).state == "done"
    assert len({row.worker for row in fleet.steps(job_id, "toy.shard")}) == 2
    expected = {(job_id, row.id) for row in fleet.steps(job_id)}
    fleet.until(lambda: {(line["job_id"], line["step_id"]) for line in fleet.logged("step done")} == expected)


def test_each_step_wakes_the_next_with_no_tick(fleet):
    fleet.start("worker", env={"DUPWATCH_LEASE_SECONDS": "60000"})
    fleet.until(fleet.alive)

    assert fleet.ended(fleet.submit("toy", shards=5)).state == "done"


def test_training_starves_nothing_on_a_default_worker(fleet):
    fleet.start("worker")
    fleet.hold("toy.train")
    trainings = [fleet.submit("toy-training", collection) for collection in ("a", "b")]
    fleet.held("toy.train")

    assert fleet.ended(fleet.submit("toy", shards=3)).state == "done"
    assert [fleet.job(job_id).state for job_id in trainings] == ["running", "queued"]
    fleet.let_go("toy.train")
    assert [fleet.ended(job_id).state for job_id in trainings] == ["done", "done"]


def test_a_worker_keeps_to_its_queues_and_divides_its_threads(fleet):
    fleet.start("worker", "--queue", "default", "--concurrency", "2", env={"DUPWATCH_THREADS": "6"})
    training = fleet.submit("toy-training")

    assert fleet.ended(fleet.submit("toy")).result == {"threads": 3}
    assert fleet.job(training).state == "queued"
    status = fleet.run("status")
    assert status.returncode == 1
    assert "No worker is alive on the training queue" in status.stdout


def test_a_step_that_kills_its_worker_fails_its_job_and_nothing_else(fleet):
    worker = fleet.start("worker", env={"DUPWATCH_MAX_ATTEMPTS": "2"})
    poison = fleet.submit("toy", fault="die")
    others = [fleet.submit("toy", "other", shards=3), fleet.submit("toy")]

    assert "its process died" in fleet.ended(poison).error
    assert [fleet.ended(job_id).state for job_id in others] == ["done", "done"]
    assert worker.poll() is None


def test_a_hung_step_does_not_keep_the_only_worker(fleet):
    fleet.worker()
    job_id = fleet.submit("toy-hang")

    assert fleet.ended(job_id).state == "done"
    assert fleet.steps(job_id)[0].attempts == 2


def test_a_long_step_outlives_its_lease_without_running_twice(fleet):
    fleet.worker("--concurrency", "2")
    fleet.hold("toy.shard")
    job_id = fleet.submit("toy")
    fleet.held("toy.shard")
    first_lease = fleet.steps(job_id, "toy.shard")[0].held_until
    fleet.until(lambda: (fleet.steps(job_id, "toy.shard")[0].held_until - first_lease).total_seconds() > 4)
    fleet.let_go("toy.shard")

    assert fleet.ended(job_id).state == "done"
    assert fleet.steps(job_id, "toy.shard")[0].attempts == 1


def test_a_job_given_while_redis_is_down_runs_when_it_is_back(fleet, redis_server):
    fleet.worker()
    failed = fleet.ended(fleet.submit("toy", fault="refuse", times=1))
    redis_server.stop()

    retried = fleet.run("jobs", "retry", failed.id)
    assert (retried.returncode, retried.stdout.strip()) == (0, str(failed.id))
    assert "The broker cannot be reached" in retried.stderr
    job_id = fleet.submit("toy", "other")
    fleet.until(lambda: any(not worker.reaches_broker for worker in fleet.alive()))
    assert "No worker can reach the broker" in fleet.run("status").stdout
    redis_server.start()
    assert fleet.ended(job_id).state == "done"


def test_a_lone_worker_keeps_taking_steps_however_redis_comes_and_goes(fleet, redis_server):
    fleet.worker()
    job_id = fleet.submit("toy", shards=60)
    for steps_done in 5, 20, 35:
        fleet.until(lambda least=steps_done: len(fleet.logged("step done")) >= least)
        redis_server.stop()
        redis_server.start()

    assert fleet.ended(job_id).state == "done"


def test_a_training_process_that_has_grown_is_replaced(fleet):
    fleet.start("worker", "--queue", "training")
    for ballast in 0, TRAINING_BYTES, 0:
        fleet.ended(fleet.submit("toy-training", ballast=ballast))

    small, grown, next_one = (line["pid"] for line in fleet.logged("step started"))
    assert small == grown != next_one


def test_a_call_and_a_follower_outlast_a_database_outage(fleet, postgres, redis_server):
    fleet.hold("toy.end")
    fleet.worker("--concurrency", "2")
    follower = fleet.start("jobs", "wait", str(fleet.submit("toy")))
    fleet.held("toy.end")
    fleet.until(lambda: " Ending" in fleet.output(), "the follower to show progress")
    postgres.stop()
    try:
        with Celery(broker=redis_server.url, set_as_current=False) as client:
            client.send_task("dupwatch.ingest", queue="dupwatch")
        fleet.until(lambda: fleet.logged("dupwatch.ingest waits for the database"))
    finally:
        postgres.start()
    fleet.let_go("toy.end")

    assert follower.wait(120) == 0
    assert len(fleet.until(lambda: fleet.jobs("ingest"))) == 1


def test_an_idle_process_drops_what_it_kept_for_the_next_step(store, settings, monkeypatch):
    monkeypatch.setattr("dupwatch.worker.service.tasks.IDLE_SECONDS", 0)
    monkeypatch.setattr(
        "tests.support.rigged.fan_out", lambda step: kept.append(weakref.ref(step.memo.setdefault("index", set())))
    )
    kept = []
    process = PoolProcess(settings, "here:1")
    process.runner = Runner(store, settings)
    Driver(store, settings).submit("toy")
    process.run_step("default")

    wait_until(lambda: kept[0]() is None)


def test_wake_ups_do_not_pile_up(fleet, redis_server):
    for collection in "abc":
        fleet.submit("toy", collection)
    assert all(wake(fleet.settings, fleet.store) is None for _ in range(5))

    with redis.Redis.from_url(redis_server.url) as client:
        messages = [json.loads(message) for message in client.lrange("dupwatch", 0, -1)]
    assert [message["content-type"] for message in messages] == ["application/json"] * 3


def test_status_follows_the_workers(fleet):
    assert (fleet.run("status").returncode, fleet.run("worker", "--check").returncode) == (1, 1)
    worker = fleet.start("worker", env={"DUPWATCH_LEASE_SECONDS": "600"})
    fleet.until(fleet.alive)
    assert (fleet.run("status").returncode, fleet.run("worker", "--check").returncode) == (0, 0)

    worker.terminate()
    assert worker.wait(120) == 0
    assert not fleet.alive()


def test_cancelling_frees_the_worker_and_keeps_nothing(fleet):
    fleet.worker()
    fleet.hold("toy.end")
    job_id = fleet.submit("toy")
    fleet.held("toy.end")
    assert fleet.run("jobs", "cancel", job_id).returncode == 0
    fleet.let_go("toy.end")

    assert fleet.ended(fleet.submit("toy")).state == "done"
    assert (fleet.job(job_id).state, fleet.job(job_id).result) == ("cancelled", None)


def test_at_default_settings_a_killed_workers_step_runs_again_within_a_minute(fleet, monkeypatch):
    monkeypatch.delenv("DUPWATCH_LEASE_SECONDS")
    monkeypatch.delenv("DUPWATCH_RETRY_SECONDS")
    victim = fleet.start("worker")
    fleet.hold("toy.shard")
    job_id = fleet.submit("toy")
    fleet.held("toy.shard")
    fleet.start("worker")
    killed_at = time.monotonic()
    os.killpg(victim.pid, signal.SIGKILL)

    wait_until(lambda: fleet.steps(job_id, "toy.shard")[0].attempts == 2, 60, "the step to run again")
    print(f"running again after {time.monotonic() - killed_at:.1f} s")
    fleet.let_go("toy.shard")
    assert fleet.ended(job_id).state == "done"


def test_services_that_start_while_the_database_restarts_wait_for_it(fleet, postgres):
    postgres.stop()
    try:
        fleet.worker(), fleet.start("scheduler")
        fleet.until(
            lambda: len({entry["pid"] for entry in fleet.logged("starting: the database cannot be reached")}) == 2
        )
    finally:
        postgres.start()
    fleet.until(lambda: fleet.alive("worker") and fleet.alive("scheduler"))
