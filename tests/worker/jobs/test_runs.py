import pytest

from dupwatch.db.ledger import steps
from dupwatch.lookup.checking import Checker
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.submit import cancel, retry
from tests.support.driving import Driver, example_items
from tests.support.tickets import label

RESET = "How do I reset my password?"
CANCEL = "How do I cancel my subscription?"


def judge(driver, one, other, is_duplicate):
    label(driver, [(one, other, is_duplicate)], by_id=True)


@pytest.mark.parametrize("rows", [{}, {"1": RESET}, {"1": RESET, "2": "Where is the nearest office?"}])
def test_a_collection_with_no_duplicates_succeeds(driver, rows):
    assert driver.run(rows)["items"] == len(rows)
    assert driver.flags() == {}
    assert [(row.version, row.kind, bool(row.active)) for row in driver.view("model_versions")] == [
        (1, "builtin", True)
    ]
    assert [row.status for row in driver.view("runs")] == ["done"]


def test_flags_point_at_the_oldest_item_and_say_why(driver):
    driver.run(
        [
            {"id": "typo", "text": "how do i cancel my subscripton", "created_at": "2026-03-01"},
            {"id": "oldest", "text": CANCEL, "created_at": "2026-01-01"},
            {"id": "copy", "text": f" {CANCEL}", "created_at": "2026-02-01"},
            {"id": "120", "text": "A train covers 120 km in 2 hours. How fast is it?", "created_at": "2026-01-01"},
            {"id": "150", "text": "A train covers 150 km in 2 hours. How fast is it?", "created_at": "2026-01-02"},
        ]
    )
    assert {row.item_id: (row.duplicate_of, row.reason) for row in driver.view("flagged_duplicates")} == {
        "copy": ("oldest", "identical text"),
        "typo": ("oldest", "same words, one typo"),
    }
    (possible,) = driver.view("possible_duplicates")
    assert (possible.item_id, possible.duplicate_of) == ("150", "120")
    assert possible.reason.startswith("numbers differ")
    assert [(row.canonical_id, row.size) for row in driver.view("duplicate_clusters")] == [("oldest", 3)]


def test_copies_cost_one_text(driver):
    result = driver.run({str(number): RESET for number in range(3000)})
    assert (result["texts_encoded"], result["flagged"]) == (1, 2999)
    assert set(driver.flags().values()) == {"0"}


def test_a_group_larger_than_a_neighbour_list_stays_whole(driver, settings):
    settings.shard_size = 25
    words = ["How", "do", "I", "export", "all", "my", "contacts", "quickly"]
    variants = {
        " ".join(word.upper() if number >> place & 1 else word for place, word in enumerate(words))
        for number in range(200)
    }
    driver.run(dict(enumerate(sorted(variants))))
    assert [len(members) for members in driver.clusters().values()] == [len(variants)]


def test_items_match_only_within_their_scope_and_collection(driver):
    Driver(driver.store, driver.settings, "other").run({"a1": RESET, "z": RESET})
    driver.run([{"id": item, "scope": item[0], "text": RESET} for item in ("a1", "b1", "a2", "c1", "b2")])
    assert driver.flags() == {"a2": "a1", "b2": "b1"}


def test_shards_do_not_change_the_result(driver, settings):
    driver.run(example_items())
    whole = {(row.item_id, row.duplicate_of, row.probability) for row in driver.view("flagged_duplicates")}
    settings.shard_size = 40
    sharded = Driver(driver.store, settings, "sharded")
    sharded.run(example_items())
    assert len(whole) > 40
    assert {(row.item_id, row.duplicate_of, row.probability) for row in sharded.view("flagged_duplicates")} == whole


def test_a_changed_threshold_rescores_without_encoding_and_keeps_first_flagged_at(driver, settings):
    driver.run({"1": CANCEL, "2": "how do i cancel my subscripton"})
    (first,) = driver.view("flagged_duplicates")
    settings.threshold = 1
    result = driver.dedup()
    assert (result["full_run"], result["texts_encoded"], result["flagged"]) == (True, 0, 0)
    assert len(driver.view("possible_duplicates")) == 1
    settings.threshold = None
    driver.dedup()
    assert driver.view("flagged_duplicates")[0].first_flagged_at == first.first_flagged_at


def test_the_first_model_is_refitted_when_the_collection_has_doubled(driver):
    rows = example_items()
    assert driver.run(rows[:40])["model_version"] == 1
    assert driver.run(rows[:79])["model_version"] == 1
    result = driver.run(rows[:80])
    assert (result["model_version"], result["full_run"]) == (2, True)
    assert result["texts_encoded"] < 20


def test_not_a_duplicate_parts_even_identical_texts_until_one_is_edited(driver):
    driver.run({"1": RESET, "2": RESET, "3": RESET, "4": "how do i reset my pasword"})
    judge(driver, "1", "2", False)
    assert "2" not in driver.flags()
    driver.dedup()
    assert not any({"1", "2"} <= members for members in driver.clusters().values())
    assert len(driver.flags()) == 2
    driver.run({"2": "How do I reset my password"})
    assert driver.flags() == {"2": "1", "3": "1", "4": "1"}


def test_a_duplicate_verdict_binds_texts_that_the_model_would_not_join(driver):
    driver.run({"1": RESET, "2": "Locked out since Tuesday"})
    judge(driver, "1", "2", True)
    driver.dedup()
    (flag,) = driver.view("flagged_duplicates")
    assert (flag.item_id, flag.duplicate_of, flag.review_status) == ("2", "1", "confirmed")


def test_a_rejected_flag_does_not_come_back_through_a_copy_of_its_canonical_item(driver):
    driver.run({"x1": RESET, "x2": RESET, "z": "how do i reset my pasword"})
    judge(driver, "z", "x1", False)
    driver.delete("x1")
    assert driver.flags() == {}
    driver.dedup()
    assert driver.flags() == {}


def test_copies_stay_together_when_the_next_oldest_item_is_unlike_them(driver):
    driver.ingest({"a": RESET, "b": "Locked out since Tuesday", "c": RESET, "d": RESET})
    judge(driver, "a", "b", True)
    driver.dedup()
    (cluster,) = driver.clusters()
    driver.delete("a")
    assert driver.clusters() == {cluster: {"b", "c", "d"}}


def test_a_run_that_a_later_one_has_replaced_is_not_retried(driver):
    cancelled = driver.submit("dedup")
    with driver.store.write() as conn:
        cancel(conn, cancelled)
    driver.dedup()
    with driver.store.write() as conn, pytest.raises(Refused, match="taken the place"):
        retry(conn, cancelled)


def test_an_interrupted_run_resumes_where_it_stopped(driver, settings):
    settings.shard_size = 20
    driver.ingest(example_items()[:100])
    interrupted = driver.submit("dedup")
    for _ in range(4):
        driver.runner.run_next()
    assert driver.flags() == {}
    assert driver.dedup()["texts_encoded"] == 0
    with driver.store.read() as conn:
        assert {(row.state, row.attempts) for row in steps.of_job(conn, interrupted)} == {("done", 1)}
    assert driver.flags()


def test_check_ranks_stored_items_and_follows_changes(driver):
    checker = Checker(driver.store, driver.settings, "default")
    assert checker.check(RESET) == []
    driver.run({"reset": RESET, "cancel": CANCEL, "office": "Where is the nearest office?"})
    checker.refresh()
    best, *rest = checker.check("how do i reset my pasword")
    assert (best.item_id, best.flagged, [match.flagged for match in rest]) == ("reset", True, [False, False])
    assert checker.check(RESET, scope="elsewhere") == []

    driver.ingest({"invoice": "Where can I download my invoice?"})
    driver.delete("reset")
    assert "reset" not in [match.item_id for match in checker.check(RESET)]
    checker.refresh()
    assert checker.check("Where do I download my invoice?", limit=1)[0].item_id == "invoice"
    assert len(driver.sql("SELECT id FROM items")) == 3
