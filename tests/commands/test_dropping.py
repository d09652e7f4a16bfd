"""Listing collections and sources, and taking one back."""

import json

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from dupwatch.cli import app
from dupwatch.db import schema
from dupwatch.db.ledger import schedule_marks
from dupwatch.db.store import now
from dupwatch.worker.config.errors import Refused
from tests.support.driving import Driver
from tests.support.tickets import label

GOOD = {"1": "How do I reset my password?", "2": "How can I reset my password?", "3": "Where is my invoice?"}
WRONG = {"7": "Where is my invoice?", "8": "How do I reset my password please?", "9": ""}


def dupwatch(*arguments, answer=None):
    return CliRunner().invoke(app, arguments, input=answer, catch_exceptions=False).stdout


def listed(*arguments):
    return json.loads(dupwatch(*arguments, "--json"))


def every_row(store):
    with store.read() as conn:
        return {
            name: sorted(map(repr, conn.execute(sa.select(table)))) for name, table in schema.metadata.tables.items()
        }


@pytest.fixture
def driver(store, settings):
    driver = Driver(store, settings.model_copy(update={"judge": False}))
    driver.load("good.csv", GOOD)
    driver.dedup()
    return driver


def test_a_dropped_collection_leaves_no_row_and_takes_none_of_another(driver, store):
    before = every_row(store)
    wrong = Driver(store, driver.settings, "a/wrong one")
    wrong.load("wrong.csv", GOOD | WRONG)
    wrong.dedup()
    label(wrong, [("1", "2", True), ("3", "7", False)], by_id=True)
    wrong.stage({"10": "Can I pay in cash?"})
    wrong.submit("dedup")
    with store.write() as conn:
        schedule_marks.advance(conn, "schedule/dedup/a/wrong one", now(conn))
    assert [(row["collection"], row["items"]) for row in listed("collections")] == [("a/wrong one", 5), ("default", 3)]

    for answer in "", "n\n":
        with pytest.raises(Refused, match="--yes"):
            dupwatch("collections", "drop", "a/wrong one", answer=answer)
    assert len(listed("collections", "list")) == 2
    assert "5 items" in dupwatch("collections", "drop", "a/wrong one", answer="y\n")
    assert every_row(store) == before


def test_a_dropped_source_leaves_the_result_as_it_was(driver):
    before = driver.flags()
    driver.load("wrong.csv", WRONG)
    driver.dedup()
    driver.load("wrong.csv", {"11": "Can I pay in cash?"}, state="failed", snapshot=True)
    driver.stage({"10": "Is there a dark theme?"}, source="wrong")
    assert driver.flags() != before
    shown = [(row["source"], row["items"], row["last_status"]) for row in listed("sources")]
    assert shown == [("good", 3, "done"), ("wrong", 2, "failed")]
    with pytest.raises(Refused, match="no source named"):
        dupwatch("sources", "drop", "wrogn", "--yes")
    with pytest.raises(Refused, match="after `drop`"):
        dupwatch("sources", "--collection", "other", "drop", "wrong", "--yes")

    assert listed("sources", "drop", "wrong", "--yes")["deleted"] == 2
    assert (driver.flags(), driver.view("rejected_rows")) == (before, [])
    assert (driver.dedup()["items"], driver.flags()) == (3, before)
    assert "wrong" not in dupwatch("sources")
    assert listed("status")["healthy"]
