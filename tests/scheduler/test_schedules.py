"""Schedules, with the clock passed in."""

import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from dupwatch.db import schema
from dupwatch.db.ledger import jobs, presence
from dupwatch.db.store import now
from dupwatch.scheduler.due import submit_due
from dupwatch.scheduler.health import problems
from dupwatch.scheduler.timetable import Schedule
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import load_settings
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.submit import ensure_collection, submit

MONDAY_NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
DAY = timedelta(days=1)
SQL_SOURCE = '[[collections.default.sources]]\nurl = "sqlite:///shop.db"\nquery = "SELECT 1"\n'


def configured(text):
    Path("dupwatch.toml").write_text(text)
    return load_settings()


def queued_at(store, settings, moment):
    """What a tick at that moment queues. The jobs are then cancelled, out of the next tick's way."""
    submit_due(store, settings, moment)
    with store.write() as conn:
        found = jobs.recent(conn, states=["queued"])[::-1]
        for job in found:
            jobs.end(conn, job.id, "cancelled")
    return [job.kind for job in found]


@pytest.fixture
def collection(store):
    with store.write() as conn:
        return ensure_collection(conn, "default")


def test_by_default_dedup_is_nightly_and_retrain_weekly(store, settings, collection):
    week = [queued_at(store, settings, MONDAY_NOON + day * DAY) for day in range(8)]

    assert week == [[], *[["dedup"]] * 5, ["dedup", "retrain"], ["dedup"]]


def test_after_downtime_each_schedule_runs_once_and_ingest_first(store, collection):
    settings = configured(SQL_SOURCE)
    ticks = [MONDAY_NOON, MONDAY_NOON + 30 * DAY, MONDAY_NOON + 30.1 * DAY]

    assert [queued_at(store, settings, tick) for tick in ticks] == [[], ["ingest", "dedup", "retrain"], []]


def test_schedulers_that_race_queue_a_night_once(store, collection):
    settings = configured(SQL_SOURCE)
    together = threading.Barrier(4)

    def scheduler(lag):
        together.wait()
        submit_due(store, settings, night + timedelta(seconds=lag))

    with ThreadPoolExecutor(4) as pool:
        for day in range(5):
            night = MONDAY_NOON + day * DAY
            list(pool.map(scheduler, range(4)))
            assert queued_at(store, settings, night) == (["ingest", "dedup"] if day else [])


def test_nights_do_not_pile_up_while_workers_are_away(store, settings, collection):
    for day in range(4):
        submit_due(store, settings, MONDAY_NOON + day * DAY)

    assert queued_at(store, settings, MONDAY_NOON) == ["dedup"]


def test_a_collection_has_its_own_zone(store, collection):
    settings = configured('timezone = "America/New_York"\n[collections.default]\ntimezone = "Asia/Seoul"\n')
    ticks = [MONDAY_NOON, MONDAY_NOON.replace(hour=16, minute=59), MONDAY_NOON.replace(hour=17)]

    assert [queued_at(store, settings, tick) for tick in ticks] == [[], [], ["dedup"]]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("time", ["0 0", "30 1", "0 2", "15 2", "0 3", "30 23"])
def test_a_year_has_one_run_for_each_day_however_late_the_scheduler_is(zone, time):
    chance = random.Random(0)
    schedule = Schedule("default", "dedup", f"{time} * * *", ZoneInfo(zone))
    served, days = datetime(2025, 12, 31, 23, 59, tzinfo=schedule.zone).astimezone(UTC), []
    while (due := schedule.due_after(served)).astimezone(schedule.zone).year == 2026:
        days.append(due.astimezone(schedule.zone).timetuple().tm_yday)
        served = due + timedelta(minutes=chance.choice([0, 0.1, 45, 59]))

    assert days == list(range(1, 366))


def test_a_scheduled_query_brings_what_is_new_each_night(store):
    settings = configured(SQL_SOURCE.replace("SELECT 1", "SELECT * FROM tickets") + 'updated_column = "at"')
    submit_due(store, settings, MONDAY_NOON)
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE tickets (id, text, at)")
        for day in 1, 2:
            shop.execute("INSERT INTO tickets VALUES (?, ?, ?)", (day, f"Question {day}?", f"2026-06-0{day}"))
            submit_due(store, settings, MONDAY_NOON + day * DAY)
            while Runner(store, settings).run_next(["ingest.read", "ingest.load"]):
                pass
            assert queued_at(store, settings, MONDAY_NOON) == ["dedup"]

    with store.read() as conn:
        assert [job.result["added"] for job in jobs.recent(conn, kind="ingest")] == [1, 1]


def test_a_scheduled_file_is_read_where_the_scheduler_is(store):
    settings = configured('[[collections.default.sources]]\npath = "night.csv"\nschedule = "0 1 * * *"\n')
    Path("night.csv").write_text("id,text\n1,How do I log in?\n2,Where is my invoice?\n")
    submit_due(store, settings, MONDAY_NOON)
    submit_due(store, settings, MONDAY_NOON + DAY)
    Path("night.csv").unlink()
    while Runner(store, settings).run_next(["ingest.read", "ingest.load"]):
        pass
    with store.read() as conn:
        assert conn.execute(schema.items.select()).all()[1].title == "Where is my invoice?"
        assert problems(conn, settings) == []

    submit_due(store, settings, MONDAY_NOON + 2 * DAY)
    with store.read() as conn:
        [problem] = problems(conn, settings)
    assert problem.code == "schedule_failed"
    assert "night.csv" in problem.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[collections.a]\ndedup_schedule = "nightly"', "dedup_schedule: write a cron expression"),
        ('[collections.a]\ndedup_schedule = "0 0 31 2 *"', "dedup_schedule: write a cron expression"),
        ('timezone = "Mars/Olympus"', "timezone"),
        ("[[collections.a.sources]]\nsnapshot = true", "exactly one of path, url"),
        ('[[collections.a.sources]]\nurl = "sqlite://"', "url and query go together"),
        ('[[collections.a.sources]]\nurl = "postgresql://u:hunter2@h/d"\nquery = "q"', "holds a password"),
        ('[collections.a.inbox]\nfolder = "in"\nid_colum = "id"', "id_colum"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(text, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        configured(text)
    assert "hunter2" not in str(refusal.value)


def test_a_missed_night_shows_until_a_dedup_runs_and_only_with_a_broker(store, settings):
    queued = configured('broker_url = "redis://unused.invalid"')

    def codes(settings):
        with store.read() as conn:
            return [problem.code for problem in problems(conn, settings)]

    def run(state, ago):
        with store.write() as conn:
            job_id = submit(conn, "default", "dedup", {}, "test")
            jobs.end(conn, job_id, state)
            conn.execute(schema.jobs.update().where(schema.jobs.c.id == job_id).values(started_at=now(conn) - ago))

    run("done", 2 * DAY)
    assert (codes(settings), codes(queued)) == ([], ["no_worker", "night_missed"])
    with store.write() as conn:
        presence.renew(conn, "host:1", "worker", ["default"], True, 600)
    run("failed", timedelta())
    assert codes(settings) == codes(queued) == ["run_failed"]
    run("done", timedelta())
    assert codes(queued) == []
    with store.write() as conn:
        presence.renew(conn, "host:1", "worker", ["default"], True, -1)
    assert codes(queued) == ["no_worker"]


def test_one_query_may_be_read_often_and_as_a_nightly_snapshot(store, collection):
    often = SQL_SOURCE + 'updated_column = "at"\nschedule = "0 * * * *"\n'
    settings = configured(often + SQL_SOURCE + "snapshot = true\n")
    night = MONDAY_NOON + timedelta(hours=14)
    submit_due(store, settings, night - timedelta(minutes=1))
    assert queued_at(store, settings, night) == ["ingest", "ingest", "dedup"]
