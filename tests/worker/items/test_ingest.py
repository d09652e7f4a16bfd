import pytest

from dupwatch.worker.engine.inline import run_job
from dupwatch.worker.items import staging

ITEMS = {str(number): f"Question about topic {number}" for number in range(1, 7)}


def stored(driver):
    return dict(driver.sql("SELECT external_id, title FROM items"))


def without(*ids):
    return {item: text for item, text in ITEMS.items() if item not in ids}


def test_the_same_input_again_changes_nothing(driver):
    rows = {**ITEMS, "blank": " "}
    assert driver.ingest(rows)["added"] == 6
    before = driver.sql("SELECT * FROM items"), driver.sql("SELECT revision FROM collections")
    result = driver.ingest(rows)
    assert (result["added"], result["updated"], result["unchanged"], result["rejected"]) == (0, 0, 6, 1)
    assert (driver.sql("SELECT * FROM items"), driver.sql("SELECT revision FROM collections")) == before
    assert [(row.line, row.item_id, row.cause) for row in driver.view("rejected_rows")] == [(7, "blank", "blank text")]


def test_a_mended_row_is_no_longer_listed_as_rejected(driver):
    driver.ingest({**ITEMS, "7": ""})
    driver.ingest({**ITEMS, "7": "Now it has a text"})
    assert driver.view("rejected_rows") == []


def test_a_snapshot_deletes_only_from_its_own_source(driver):
    driver.ingest(ITEMS, source="forum")
    driver.ingest({"t1": "A ticket"}, source="tickets")
    assert driver.ingest(without("1"), source="forum", snapshot=True)["deleted"] == 1
    assert stored(driver) == {**without("1"), "t1": "A ticket"}


def test_a_snapshot_keeps_an_item_whose_row_was_rejected(driver):
    driver.ingest(ITEMS)
    driver.ingest({**without("1"), "2": " "}, snapshot=True)
    assert stored(driver) == without("1")


def test_a_snapshot_with_an_unreadable_id_deletes_nothing(driver):
    driver.ingest(ITEMS)
    result = driver.ingest({**without("1"), "": "Whose is this?"}, snapshot=True)
    assert "no readable id" in result["warning"]
    assert stored(driver) == ITEMS


def test_a_snapshot_that_deletes_over_half_needs_force(driver):
    driver.ingest(ITEMS)
    remnant = {"1": "An edited text", "2": ITEMS["2"]}
    assert "4 of the 6" in driver.finish(driver.stage(remnant, snapshot=True), "failed")
    assert stored(driver) == ITEMS
    driver.ingest(remnant, snapshot=True, force=True)
    assert stored(driver) == remnant


def test_delete_reaches_rejected_rows_and_input_that_waits(driver):
    driver.ingest({**ITEMS, "bad": ""})
    waiting = driver.stage({"1": "A private text", "new": "Another text"}, source="other")
    assert driver.delete("1", "bad")["unloaded_rows_removed"] == 2
    with driver.store.read() as conn:
        ((_, table),) = staging.tables(conn, waiting, staging.ITEMS)
    assert table["id"].to_pylist() == ["new"]
    run_job(driver.runner, waiting)
    assert stored(driver) == {**without("1"), "new": "Another text"}
    assert driver.view("rejected_rows") == []


@pytest.mark.parametrize("text", ["NUL \0 inside", "back\\slash\ttab\nline", "'); DROP TABLE items; -- %s :x"])
def test_awkward_texts_and_ids_are_stored_alike_on_both_databases(driver, text):
    driver.run({"007": text, "7": text, "9007199254740993": text})
    assert driver.flags() == {"7": "007", "9007199254740993": "007"}
    assert "\0" in text or set(stored(driver).values()) == {text}


def test_a_snapshot_removes_what_it_deletes_from_refused_input_too(driver):
    driver.ingest(ITEMS)
    refused = driver.stage({"1": ITEMS["1"]}, snapshot=True)
    driver.finish(refused, "failed")
    driver.ingest(without("1"), snapshot=True)
    with driver.store.read() as conn:
        assert [len(table) for _, table in staging.tables(conn, refused, staging.ITEMS)] == [0]


def test_a_row_with_no_id_is_listed_once_however_often_it_is_read(driver):
    for _ in range(2):
        driver.ingest(
            [{"id": "1", "text": "Fine"}, {"id": "2", "text": "Good"}, {"id": "", "text": "Whose?"}], partial=True
        )
    assert [row.cause for row in driver.view("rejected_rows")] == ["blank id"]
