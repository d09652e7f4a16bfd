import csv
import json

from dupwatch.db.queries import labels
from dupwatch.worker.versions import activation
from tests.support.deciding import judge
from tests.support.driving import dupwatch
from tests.support.tickets import in_collection, label, write_labels

ITEMS = {
    "a": "How do I reset my password?",
    "b": "How can I reset my password?",
    "c": "how do i reset my password",
    "d": "Where is the nearest train station?",
}


def stored(driver):
    rows = driver.sql("SELECT left_text, right_text, is_duplicate FROM labels")
    return {frozenset(row[:2]): bool(row[2]) for row in rows}


def together(driver, one, other):
    return any({one, other} <= members for members in driver.clusters().values())


def test_repeats_reversals_and_contradictions_are_resolved_and_counted(driver):
    votes = [("p", "q", True), ("p", "q", True), ("q", " p ", True), ("p", "q", False)]
    tally = label(driver, [*votes, ("r", "s", True), ("s", "r", False), ("t", "u", False)])
    assert (tally.added, tally.repeated, tally.reversed, tally.contradictory) == (2, 1, 1, 3)
    assert stored(driver) == {frozenset("pq"): True, frozenset("tu"): False}


def test_only_news_makes_a_retrain_due(driver):
    label(driver, [("p", "q", True), ("r", "s", True)])
    driver.finish(driver.submit("retrain", automatic=True))
    assert label(driver, [("q", "p", True)]).known == 1
    assert in_collection(driver, activation.new_labels) == 0
    assert label(driver, [("r", "s", False)]).changed == 1
    assert label(driver, [("p", "q", True)], complete=True).changed == 1
    assert in_collection(driver, activation.new_labels) == 2


def test_labels_bind_stored_items_until_a_text_is_edited(driver):
    driver.run(ITEMS)
    assert together(driver, "a", "b") and together(driver, "a", "c")
    assert label(driver, [("b", "c", False)], by_id=True).bound == 1
    assert label(driver, [(ITEMS["a"], ITEMS["d"], True)]).bound == 1
    driver.dedup()
    assert together(driver, "a", "d") and not together(driver, "b", "c")

    driver.run({"b": "How can I reset my password please?"})
    assert together(driver, "b", "c")
    assert stored(driver)[frozenset((ITEMS["b"], ITEMS["c"]))] is False


def test_a_pair_of_texts_parts_their_copies_too(driver):
    driver.ingest({"a": ITEMS["a"], "a2": ITEMS["a"], "b": ITEMS["b"], "b2": ITEMS["b"]})
    label(driver, [(ITEMS["a"], ITEMS["b"], False)])
    driver.dedup()
    assert driver.flags() == {"a2": "a", "b2": "b"}


def test_texts_bind_only_within_a_scope(driver):
    places = [("1", "x", "a"), ("2", "x", "d"), ("3", "y", "a"), ("4", "z", "d")]
    driver.ingest([{"id": item, "scope": scope, "text": ITEMS[text]} for item, scope, text in places])
    label(driver, [(ITEMS["a"], ITEMS["d"], True)])
    assert label(driver, [("3", "4", True)], by_id=True).bound == 0
    driver.dedup()
    assert driver.flags() == {"2": "1"}


def test_a_reviewers_verdict_yields_to_no_file(driver):
    driver.run(ITEMS)
    judge(driver, "b", "a", False)
    assert label(driver, [("a", "b", True)], by_id=True).overruled == 1
    assert label(driver, [(ITEMS["a"], ITEMS["b"], True)]).overruled == 1
    driver.dedup()
    assert not together(driver, "a", "b")


def test_labels_outlive_their_items_unless_purged(driver):
    driver.ingest(ITEMS)
    label(driver, [("a", "b", True)], by_id=True)
    label(driver, [(ITEMS["d"], "Is there a station nearby?", True)])
    assert driver.delete("a")["labels_kept"] == 1
    assert driver.delete("d", purge=True)["labels_removed"] == 1
    assert in_collection(driver, labels.count) == 1
    assert driver.delete("a", purge=True)["labels_removed"] == 1


def test_import_of_a_history_counts_unknown_ids_and_refuses_if_all_are(driver, tmp_path):
    history = write_labels(tmp_path / "closed.csv", [("b", "a"), ("zz", "a")], ("id", "duplicate_of"))
    assert "ingest them first" in dupwatch("labels", "import", history, status=2).stderr
    driver.ingest(ITEMS)
    done = dupwatch("labels", "import", history, "--complete", "--json")
    assert json.loads(done.stdout).items() >= {"added": 1, "unusable": 1, "bound": 1}.items()
    assert "'zz'" in done.stderr


def test_labels_that_came_as_texts_can_be_purged_after_their_item_is_gone(driver):
    driver.ingest(ITEMS)
    label(driver, [(ITEMS["a"], ITEMS["b"], True), (ITEMS["d"], ITEMS["a"], False), (ITEMS["b"], ITEMS["d"], False)])
    assert driver.delete("a")["labels_kept"] == 2
    assert driver.delete("a", purge=True)["labels_removed"] == 2
    assert in_collection(driver, labels.count) == 1


def test_same_joins_whole_clusters_and_removes_no_flag(driver):
    driver.run(ITEMS | {"e": "Where is the nearest train station, please?"})
    assert sorted(driver.clusters().values(), key=len) == [{"d", "e"}, {"a", "b", "c"}]
    label(driver, [("b", "e", True)], by_id=True)
    driver.dedup()
    assert list(driver.clusters().values()) == [set("abcde")]
    assert {row.item_id for row in driver.view("flagged_duplicates") if "e was judged the same as b" in row.reason} == {
        "d",
        "e",
    }


def test_check_and_score_obey_labels_on_their_very_texts(driver, tmp_path):
    driver.run({key: ITEMS[key] for key in "ad"})
    label(driver, [(ITEMS["b"], ITEMS["a"], False), (ITEMS["d"], ITEMS["b"], True)])
    matches = json.loads(dupwatch("check", ITEMS["b"], "--json").stdout)
    assert [(match["item_id"], match["flagged"]) for match in matches] == [("d", True), ("a", False)]
    rows = [f"{ITEMS[one]},{ITEMS[other]}" for one, other in ("ab", "bd", "ac")]
    (tmp_path / "pairs.csv").write_text("\n".join(["question1,question2", *rows]))
    scored = csv.DictReader(dupwatch("score", "pairs.csv").stdout.splitlines())
    assert [(row["flagged"], "labelled" in row["reason"]) for row in scored] == [("0", True), ("1", True), ("1", False)]
