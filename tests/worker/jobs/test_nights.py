import random
import shutil

import pytest

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections
from dupwatch.models.search import index
from dupwatch.worker.vectors import indexing
from dupwatch.worker.vectors.segments import VECTORS, Segments
from tests.support.driving import Driver, example_items

RESET = "How do I reset my password?"
FAMILY = {"1": RESET, "2": "how do i reset my pasword", "3": "How do I reset my password", "4": "Where is my invoice?"}


def changes(driver, run_id):
    return sorted((row.cluster_id, row.change) for row in driver.view("cluster_changes") if row.run_id == run_id)


def vector_count(driver):
    with driver.store.read() as conn:
        segments = Segments(conn, driver.settings, collections.find(conn, driver.collection).id)
        return sum(segment.size for segment in segments.of(VECTORS))


def test_a_night_encodes_and_writes_only_what_changed(driver, settings):
    first = driver.run(example_items())
    before = driver.clusters()
    shutil.rmtree(settings.cache_folder, ignore_errors=True)
    night = driver.run({"new": "Why is syncing so sloow?"})
    assert (night["full_run"], night["texts_encoded"], night["newly_flagged"]) == (False, 1, 1)
    assert night["texts_scored"] < first["texts_scored"] / 5

    (joined,) = [cluster for cluster, members in driver.clusters().items() if "new" in members]
    assert driver.clusters() == before | {joined: before[joined] | {"new"}}
    assert changes(driver, night["run_id"]) == [(joined, "grew")]
    assert sum(row.run_id == night["run_id"] for row in driver.view("flagged_duplicates")) < 10


def test_nights_with_no_change_store_nothing_that_lasts(driver, settings):
    driver.run(FAMILY)
    settings.keep_days = 1e-9
    sizes = []
    for _ in range(4):
        assert driver.run(FAMILY)["texts_scored"] == 0
        tables = ("jobs", "steps", "job_data", "segments", "run_reports", "models", "stale_texts")
        sizes.append([driver.sql(f"SELECT count(*) FROM {table}") for table in tables])
    assert sizes[0] == sizes[-1]
    assert driver.flags() == {"2": "1", "3": "1"}


def test_an_edit_drops_its_flag_at_once(driver):
    driver.run(FAMILY)
    driver.ingest({"2": "Where is my invoice?"})
    assert driver.flags() == {"3": "1"}
    driver.dedup()
    assert driver.flags() == {"3": "1", "4": "2"}


def test_a_cluster_keeps_its_id_when_its_canonical_item_is_deleted(driver, settings):
    driver.run(FAMILY)
    (cluster,) = driver.clusters()
    cached = set(settings.cache_folder.glob("segments/*/*"))
    driver.delete("1")
    assert (driver.clusters(), driver.flags()) == ({cluster: {"2", "3"}}, {"3": "2"})
    assert vector_count(driver) == 3
    assert driver.store.is_local or cached - set(settings.cache_folder.glob("segments/*/*"))
    assert changes(driver, driver.dedup()["run_id"]) == [(cluster, "canonical_changed"), (cluster, "shrank")]
    assert driver.clusters() == {cluster: {"2", "3"}}


def test_the_index_is_refitted_as_the_collection_grows_and_reports_its_recall(driver, monkeypatch):
    monkeypatch.setattr(index, "_LARGEST_EXACT_SCOPE", 30)
    monkeypatch.setattr(indexing, "PART_BYTES", 150 * 384)
    rows = example_items()
    with driver.store.write() as conn:
        collections.update(conn, collections.ensure(conn, "default"), model_held=True)
    cells = []
    for end in (20, 60, 70, len(rows)):
        result = driver.run(rows[:end])
        cells += driver.sql("SELECT coalesce(sum(size), 0) FROM segments WHERE kind = 'centroids'")[0]
    assert 0 == cells[0] < cells[1] == cells[2] < cells[3]
    assert not result["full_run"]
    assert result["candidate_recall"] > 0.9
    by_nights = driver.flags()
    driver.dedup(full=True)
    assert len(by_nights.items() ^ driver.flags().items()) <= 4


def assert_sound(driver, live):
    flags = driver.view("flagged_duplicates")
    flagged = {row.item_id for row in flags}
    for row in flags + driver.view("possible_duplicates"):
        assert live[row.item_id] == (row.scope, row.text)
        assert live[row.duplicate_of] == (row.scope, row.duplicate_of_text)
    for row in flags:
        assert row.duplicate_of not in flagged
        assert row.text.split()[-1][:4].lower() == row.duplicate_of_text.split()[-1][:4].lower()


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_between_and_during_runs_keep_the_result_sound(driver, settings, seed):
    settings.shard_size = 12
    dice = random.Random(seed)
    stems = ["How do I reset my password", "Where can I find my invoice", "Why is the app so slow today"]
    texts = [form for stem in stems for form in (stem, f"{stem}?", stem.lower(), f"{stem}??", stem.upper())]
    bystanders = {"x1": "Can I pay by bank transfer?", "x2": "can i pay by bank transfer"}
    driver.run(bystanders)
    ((untouched, _),) = driver.clusters().items()
    live = {item: ("", text) for item, text in bystanders.items()}
    run_id = None
    for _ in range(120):
        item, roll = str(dice.randrange(25)), dice.random()
        if roll < 0.25:
            live[item] = (dice.choice(["", "", "b"]), dice.choice(texts))
            driver.ingest([{"id": item, "scope": live[item][0], "text": live[item][1]}])
        elif roll < 0.35 and live.pop(item, None):
            driver.delete(item)
        elif run_id is None or not driver.runner.run_next(job_id=run_id):
            run_id = driver.submit("dedup", full=dice.random() < 0.2)
        assert_sound(driver, live)
        assert driver.clusters()[untouched] == {"x1", "x2"}

    driver.dedup()
    with driver.store.read() as conn:
        assert {job.state for job in jobs.recent(conn)} == {"done"}
    assert driver.sql("SELECT error FROM steps WHERE error IS NOT NULL") == []
    assert vector_count(driver) == len(set(live.values()))
    by_nights = driver.clusters()
    fresh = Driver(driver.store, settings, "fresh")
    fresh.run([{"id": item, "scope": scope, "text": text} for item, (scope, text) in live.items()])
    assert set(map(frozenset, by_nights.values())) == set(map(frozenset, fresh.clusters().values()))
