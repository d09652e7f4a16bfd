"""Files that look like one another: nothing is lost or doubled, and ordinary nights need no option."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dupwatch.scheduler.inbox import InboxWatcher
from dupwatch.scheduler.timetable import schedules_of
from dupwatch.worker.config.schedules import Inbox
from dupwatch.worker.config.settings import Settings
from tests.support.driving import dupwatch
from tests.support.tickets import label

BILLING = ["Why was I charged twice?", "Why was I charged twice", "Where can I download an invoice?"]
EXAMS = ["Which gas do plants take in?", "What is the capital of Peru?", "How many legs has a spider?"]
ASKED = ["How do I reset my password?", "Where can I download an invoice?", "Is there a dark theme?"]
US = {"us1": "The invoice shows no sales tax", "us2": "The map is blank", "us3": "Export stops at ten rows"}
EU = {"eu1": "The cookie notice covers the menu", "eu2": "Prices show no VAT"}


def numbered(texts):
    return {str(number): text for number, text in enumerate(texts, 1)}


def stored(driver):
    return dict(driver.sql("SELECT external_id, title FROM items"))


def verdicts(driver):
    return driver.sql("SELECT * FROM verdicts ORDER BY item_id, other_id")


def test_a_file_whose_ids_clash_is_refused_and_both_ways_out_work(driver):
    driver.load("billing.csv", numbered(BILLING))
    label(driver, [("1", "2", False)], by_id=True)
    before = verdicts(driver)
    exams = driver.save("exams.csv", numbered([*EXAMS, BILLING[2]]))
    refusal = dupwatch("run", exams, status=2).stderr
    assert "--id-prefix" in refusal and "--replace" in refusal
    assert (stored(driver), verdicts(driver)) == (numbered(BILLING), before)

    dupwatch("run", exams, "--id-prefix", "exam-")
    assert driver.flags() == {"exam-4": "3"}
    dupwatch("ingest", exams, "--replace")
    assert (stored(driver)["1"], verdicts(driver)) == (EXAMS[0], [])
    dupwatch("ingest", "billing.csv", "--replace")
    assert verdicts(driver) == before


def test_a_form_that_both_files_share_does_not_make_them_related(driver):
    form = "{} Steps to reproduce: see above. Expected result: none given. Sent from the support portal."
    driver.load("one.csv", numbered(map(form.format, ASKED)))
    assert "--id-prefix" in driver.load("two.csv", numbered(map(form.format, EXAMS)), state="failed")


@pytest.mark.parametrize(
    "edits",
    [
        ["How can I reset a forgotten password?", "Invoice download", "Is there a drak theem?"],
        [f"{text} Update: it happens on the phone too, and a colleague sees the same." for text in ASKED],
        [*EXAMS[:2], ASKED[2]],
    ],
)
def test_a_file_of_edits_needs_no_option(driver, edits):
    driver.load("tickets.csv", numbered(ASKED))
    driver.load("edits-2027-01-04.csv", numbered(edits))
    assert stored(driver) == numbered(edits)


def test_records_that_a_program_sends_replace_their_items(driver):
    driver.ingest(numbered(BILLING), partial=True)
    assert driver.ingest(numbered(EXAMS), partial=True)["updated"] == 3


def test_a_query_is_judged_with_the_rows_that_it_did_not_need_to_read(driver):
    def read(state="done"):
        query = {"url": "sqlite:///desk.db", "query": "SELECT * FROM tickets", "updated_column": "stamp"}
        return driver.finish(driver.submit("ingest", **query), state)

    with closing(sqlite3.connect("desk.db", autocommit=True)) as desk:
        desk.execute("CREATE TABLE tickets (id, text, stamp)")
        desk.executemany("INSERT INTO tickets VALUES (?, ?, ?)", [(n, f"Ticket {n}", n) for n in range(400)])
        read()
        desk.executemany(
            "UPDATE tickets SET text = ?, stamp = 999 WHERE id = ?", zip(EXAMS, (397, 398, 399), strict=True)
        )
        assert read()["updated"] == 3
        desk.execute("UPDATE tickets SET text = 'Exam ' || (id * 7919 + 100000), stamp = stamp + 1000")
        assert "--replace" in read("failed")


@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("returns_as", ["2", "9"])
def test_a_verdict_comes_back_with_its_text(driver, by_id, returns_as):
    driver.run(numbered(BILLING))
    label(driver, [("1", "2", False) if by_id else (*BILLING[:2], False)], by_id=by_id)
    driver.delete("2")
    driver.run({returns_as: BILLING[1]})
    assert driver.flags() == {}


@pytest.mark.parametrize(
    "names",
    [
        ("export-2027-01-03.csv", "export-2027-01-04.csv", "export-2027-01-05.csv"),
        ("20261231_export.csv", "20270101_export.csv", "20270102_export.tsv"),
        ("Export 31 Dec 2026.csv", "Export 1 Jan 2027.csv", "Export 2 Jan 2027.csv"),
        ("q_2027-01-03T02-00-11.csv", "q_2027-01-04T02-00-09.csv", "q_2027-01-05T02-01-00.csv"),
        ("2027-01-03/export.csv", "2027-01-04/export.csv", "2027-01-05/export.csv"),
        ("downloads/export.csv", "archive/export.csv", "archive/export.csv"),
    ],
)
def test_a_growing_file_with_no_ids_adds_only_its_new_rows(driver, names):
    assert [driver.load(name, ASKED + EXAMS[:night])["added"] for night, name in enumerate(names)] == [3, 1, 1]
    assert driver.load(names[1], ASKED + EXAMS[:1])["unchanged"] == 4
    assert driver.load(names[2], ASKED[1:] + EXAMS[:2], snapshot=True)["deleted"] == 1


def test_dated_files_keep_their_items_when_they_are_given_a_source(driver):
    driver.load("faq-2027-01-03.csv", ASKED)
    assert driver.load("faq-2027-01-04.csv", ASKED + EXAMS[:1], source="faq")["added"] == 1
    assert driver.load("faq-2027-01-05.csv", ASKED + EXAMS[:2], source="faq")["added"] == 1


def test_dated_files_of_each_days_new_rows_keep_a_question_that_is_asked_again(driver):
    driver.load("asked-2027-01-03.csv", ASKED)
    assert driver.load("asked-2027-01-04.csv", [ASKED[0], *EXAMS])["added"] == 4


@pytest.mark.parametrize(
    ("first", "second", "rows"),
    [
        ("export.csv", "export (1).csv", ASKED + EXAMS),
        ("exam-2026.csv", "exam-2027.csv", ASKED + EXAMS),
        ("train/data.csv", "test/data.csv", ASKED[:1] + EXAMS),
    ],
)
def test_rows_with_no_ids_that_may_or_may_not_be_new_are_refused(driver, first, second, rows):
    source = driver.load(first, ASKED)["source"]
    assert f"--source {source!r}" in driver.load(second, rows, state="failed")
    assert len(stored(driver)) == 3
    assert driver.load(second, rows, source="apart")["added"] == len(rows)
    assert driver.load(second, rows, source=source)["added"] == 3


@pytest.mark.parametrize("shape", [dict, lambda items: list(items.values())], ids=["ids", "no ids"])
def test_a_snapshot_does_not_empty_a_file_of_the_same_name(driver, shape):
    driver.load("us/tickets.csv", shape(US))
    driver.load("eu/tickets.csv", shape(EU))
    before = stored(driver)
    assert "--source" in dupwatch("ingest", "us/tickets.csv", "--snapshot", status=2).stderr
    for _ in range(2):
        driver.load("us/tickets.csv", shape(US), snapshot=True, source="us")
        driver.load("eu/tickets.csv", shape(EU), snapshot=True)
        assert stored(driver) == before


def test_force_lets_a_snapshot_empty_another_file(driver):
    driver.load("us/tickets.csv", US)
    driver.load("eu/tickets.csv", EU)
    assert driver.load("us/tickets.csv", US, snapshot=True, force=True)["deleted"] == 2


@pytest.mark.parametrize("folder", ["2027-01-0{}", "tmp{}x"])
def test_each_nights_snapshot_may_be_in_a_new_folder(driver, folder):
    for night in range(1, 6):
        window = {str(number): f"Ticket {number}" for number in range(night, night + 3)}
        driver.load(f"{folder.format(night)}/tickets.csv", window, snapshot=night > 2)
    assert stored(driver) == window


def test_the_inbox_takes_ordinary_nights_and_refuses_a_clash(driver):
    inbox = Inbox(folder="inbox", settle_seconds=0.001, then_dedup=False, snapshot=True)
    watcher = InboxWatcher(driver.store, driver.settings, "default", inbox)

    def drop(name, items):
        path = driver.save(f"inbox/{name}", items)
        while path.exists():
            watcher.look()
        while driver.runner.run_next():
            pass
        watcher.look()

    drop("tickets.csv", numbered(ASKED))
    drop("tickets.csv", numbered(ASKED[:2]) | {"4": BILLING[0], "5": BILLING[2]})
    drop("export-2027-01-03.csv", EXAMS)
    drop("export-2027-01-04.csv", [*EXAMS, "Is Pluto a planet?"])
    assert len(stored(driver)) == 8
    drop("exams.csv", dict(zip("124", EXAMS, strict=True)))
    (reason,) = Path("inbox/refused").glob("*.reason.txt")
    assert "--id-prefix" in reason.read_text()


def test_a_scheduled_source_keeps_the_name_that_the_release_gave_it():
    settings = Settings(collections={"default": {"sources": [{"path": "a.csv", "snapshot": True}]}})
    assert schedules_of(settings, "default")[0].requester == "schedule 1ad0e190"
