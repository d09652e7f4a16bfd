import json

import pytest

from tests.support.deciding import make_canonical
from tests.support.driving import dupwatch
from tests.support.tickets import label, write_labels
from tests.support.visiting import ITEMS, on_sqlite

ODD = ["=SUM(A1) fails", "'=SUM(A1) fails", "-5 + 3", "'quoted'", "two\nlines", "007", "비밀번호"]


def labels(*arguments):
    return json.loads(dupwatch("labels", *arguments, "--json").stdout)


@on_sqlite
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_export_imports_again_unchanged(driver, kind):
    label(driver, [(text, "Why?", True) for text in ODD], complete=True)
    label(driver, [(ODD[0], ODD[1], False)])
    dupwatch("labels", "export", f"all.{kind}")
    assert labels("import", f"all.{kind}").items() >= {"known": len(ODD) + 1, "import_id": None}.items()
    labels("import", f"all.{kind}", "--collection", "copy")
    query = "SELECT left_text, right_text, is_duplicate, complete FROM labels WHERE collection_id = :id ORDER BY id"
    assert driver.sql(query, id=1) == driver.sql(query, id=2)


def test_a_bad_import_is_taken_back_with_all_that_it_replaced(driver, tmp_path):
    driver.run(ITEMS)
    label(driver, [("reset2", "reset1", True)], by_id=True)
    before = driver.flags(), labels("list")
    header = ("id", "duplicate_of", "is_duplicate")
    bad = write_labels(tmp_path / "bad.csv", [("reset2", "reset1", 0), ("delete1", "alone", 1)], header)
    import_id = labels("import", bad)["import_id"]
    assert driver.flags()["delete2"] == "alone" and "bad.csv" in dupwatch("labels", "list").stdout
    assert labels("remove", "--import", import_id) == {"removed": 2}
    assert (driver.flags(), labels("list")) == before
    assert "no import" in dupwatch("labels", "remove", "--import", import_id, status=2).stderr


@on_sqlite
def test_removing_a_label_lifts_its_verdict(driver):
    driver.run(ITEMS)
    before = driver.flags()
    label(driver, [("reset2", "reset1", False)], by_id=True)
    dupwatch("labels", "remove", status=2)
    assert labels("remove", "--item", "reset2") == {"removed": 1}
    assert driver.flags() == before


@on_sqlite
def test_a_history_says_which_item_was_kept_unless_it_links_both_ways(driver, tmp_path):
    driver.run(ITEMS)
    links = [("reset1", "reset2"), ("reset2", "reset3"), ("delete1", "delete2"), ("delete2", "delete1")]
    history = write_labels(tmp_path / "closed.csv", links, ("id", "duplicate_of"))
    labels("import", history)
    assert (driver.flags()["reset1"], driver.flags()["delete2"]) == ("reset3", "delete1")
    make_canonical(driver, "reset4")
    labels("import", history)
    assert driver.flags()["reset1"] == "reset4"
