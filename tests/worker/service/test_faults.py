"""A night's real dedup under each fault: the result is an undisturbed run's, and appears all at once."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from dupwatch.db.schema import schedule_marks
from dupwatch.db.store import now
from dupwatch.worker.config.settings import Settings
from tests.support.driving import Driver
from tests.support.faults import Faults
from tests.support.published import polling_reader, published, two_nights

SHARD_SIZE = 40


def copy_of(postgres, url):
    copy = postgres.new_database()
    server, name = copy.rsplit("/", 1)
    with psycopg.connect(f"{server}/postgres", autocommit=True) as conn:
        conn.execute(f"DROP DATABASE {name}")
        conn.execute(f"CREATE DATABASE {name} TEMPLATE {url.rsplit('/', 1)[1]}")
        # A copied sequence takes its next values for logged already, so a crash would wind it back.
        conn.execute("CHECKPOINT")
    return copy


@pytest.fixture(scope="module")
def evening(postgres, tmp_path_factory):
    """A database with one run published and more items waiting, and its views before and after the next."""
    folder = tmp_path_factory.mktemp("evening")
    url = postgres.new_database()
    settings = Settings(database_url=url, shard_size=SHARD_SIZE, threads=1, cache_folder=folder)
    store = settings.open_store()
    first, second = two_nights()
    driver = Driver(store, settings)
    driver.run(first)
    before = published(store)
    driver.ingest(second)
    store.close()
    spare = copy_of(postgres, url)
    driver.dedup()
    after = published(store)
    store.close()
    assert 0 < len(before["flagged"]) < len(after["flagged"])
    return spare, [before, after]


@pytest.fixture
def postgres_url(postgres, evening, monkeypatch):
    monkeypatch.setenv("DUPWATCH_SHARD_SIZE", str(SHARD_SIZE))
    return copy_of(postgres, evening[0])


@pytest.fixture
def undisturbed(evening):
    return evening[1]


@pytest.mark.parametrize(
    ("fault", "hold", "attempts"),
    [
        ("kill_pool_process", "dedup.encode", 2),
        ("kill_worker", "dedup.publish.inside", 2),
        ("terminate_worker", "dedup.score", 1),
        ("wipe_redis", "dedup.search", 1),
        ("restart_redis", "dedup.encode", 1),
        ("restart_postgres", "dedup.publish.inside", 2),
        ("freeze_worker", "dedup.publish", 2),
    ],
)
def test_a_fault_changes_nothing(fleet, postgres, redis_server, undisturbed, fault, hold, attempts):
    with polling_reader(fleet.store) as seen:
        fleet.hold(hold)
        fleet.worker()
        job_id = fleet.submit("dedup", full=False)
        [pid] = fleet.held(hold)
        if fault == "freeze_worker":
            fleet.worker()
        getattr(Faults(fleet, postgres, redis_server), fault)(pid, lambda: fleet.let_go(hold))
        job = fleet.ended(job_id)
        if fault == "freeze_worker":
            fleet.until(lambda: "step given up" in fleet.output(), "the thawed worker to try its commit")

    assert job.state == "done", job.error
    assert seen == undisturbed
    assert max(row.attempts for row in fleet.steps(job_id, hold.removesuffix(".inside"))) == attempts


def test_two_schedulers_and_every_message_twice(fleet, undisturbed):
    far_hour = (datetime.now(UTC).hour + 12) % 24
    (fleet.folder / "dupwatch.toml").write_text(
        f'[collections.default]\ndedup_schedule = "0 {far_hour} * * *"\nretrain_schedule = "off"\n'
    )
    fleet.hold("send-twice")
    with polling_reader(fleet.store) as seen:
        fleet.start("scheduler"), fleet.start("scheduler"), fleet.worker("--concurrency", "2")
        fleet.until(lambda: len(fleet.alive("scheduler")) == 2)
        # Again and again, since a scheduler's first tick may undo it. The slot that falls due is the same.
        fleet.until(lambda: rewind_schedules(fleet.store, timedelta(days=3)) and len(fleet.jobs("dedup")) > 1)
        fleet.ended(fleet.jobs("dedup")[1].id)

    assert seen == undisturbed
    assert [job.requested_by for job in fleet.jobs("dedup")] == ["test", "schedule"]
    assert fleet.held("send-twice")


def rewind_schedules(store, time):
    with store.write() as conn:
        return conn.execute(schedule_marks.update().values(served_until=now(conn) - time)).rowcount
