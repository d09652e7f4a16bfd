"""What users stored with a release opens whole. `make_stores.py` says how these stores were made."""

import csv
import io
import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from tests.releases.stores import FILES, FOLDER, PAIRS, read_views
from tests.support.driving import Driver, dupwatch

FORMATS = sorted(path.name for path in FOLDER.glob("[0-9]*"))


@pytest.fixture(params=FORMATS)
def released(request, database_url):
    database = sa.make_url(database_url).get_backend_name()
    stored = json.loads(lzma.decompress((FOLDER / request.param / f"{database}.json.xz").read_bytes()))
    if database == "sqlite":
        with closing(sqlite3.connect(sa.make_url(database_url).database)) as conn:
            conn.executescript(stored["dump"])
    else:
        with psycopg.connect(database_url) as conn:
            conn.execute(stored["dump"])
    for name, content in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    return stored


@pytest.fixture
def upgraded(released, driver):
    """The order matters: the dump is in place before the driver opens the store."""
    return driver


def decisions(driver):
    verdicts = driver.sql("SELECT item_id, other_id, is_duplicate FROM verdicts")
    return set(map(tuple, verdicts)), driver.sql("SELECT item_id FROM choices")


def test_the_views_hold_the_same_rows(released, upgraded, database_url):
    for view, rows in read_views(database_url).items():
        before = released["views"][view]
        assert before, view
        kept = [{column: row[column] for column in before[0]} for row in rows]
        assert sorted(kept, key=str) == sorted(before, key=str), view


def test_every_version_scores_as_it_did(released, upgraded):
    Path("pairs.csv").write_text(PAIRS, encoding="utf-8")
    kinds = {row.kind for row in upgraded.view("model_versions")}
    assert kinds == {"builtin", "xgboost", "forest", "cnn", "malstm"}
    for version, before in enumerate(released["scores"], 1):
        scored = csv.DictReader(io.StringIO(dupwatch("score", "pairs.csv", "--version", version).stdout))
        # Processors round int8 networks a little differently.
        assert [float(row["probability"]) for row in scored] == pytest.approx(before, abs=0.03)


def test_waiting_jobs_finish_and_peoples_decisions_last(upgraded):
    before = decisions(upgraded)
    assert all(before)
    waiting = upgraded.sql("SELECT id, kind FROM jobs WHERE state = 'queued' ORDER BY id")
    assert [job.kind for job in waiting] == ["ingest", "retrain"]
    ingested, retrained = (upgraded.finish(job.id) for job in waiting)
    upgraded.finish(ingested["dedup_job_id"])
    assert Driver(upgraded.store, upgraded.settings, "shops").flags() == {"s2": "s1", "s5": "s4"}
    assert retrained["version"] == 6
    upgraded.dedup(full=True)
    assert decisions(upgraded) == before


@pytest.mark.parametrize("name", ["export-2027-01-03.csv", "export-2027-01-04.csv"])
def test_last_nights_file_doubles_nothing_and_loses_no_verdict(upgraded, name):
    before = decisions(upgraded)
    texts = FILES["export-2027-01-03.csv"].splitlines()[1:]
    result = Driver(upgraded.store, upgraded.settings, "exports").load(name, [*texts, "Can I pay in cash?"])
    assert (result["added"], result["unchanged"]) == (1, len(texts))
    assert decisions(upgraded) == before
