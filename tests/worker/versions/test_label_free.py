"""Which networks a collection gets with no labels, and when it gets a new model."""

import csv
import io
import json
import os

import pytest

from dupwatch.db.queries import collections, registry
from dupwatch.models.judge.deberta import Deberta
from dupwatch.worker.versions import activation
from tests.support.driving import Driver, dupwatch
from tests.support.encoder_folders import write_folder

ENGLISH = {
    "a": "My card was declined",
    "b": "My card was rejected",
    "c": "How do I fix a flat tire?",
    "d": "How do I repair a flat tire?",
    "e": "Where is the nearest station?",
}
SPANISH = {
    "a": "¿Cómo puedo cancelar mi pedido?",
    "b": "¿Cómo puedo anular el pedido que hice?",
    "c": "¿Dónde está la estación de tren?",
    "d": "¿Por qué no funciona mi tarjeta?",
}
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def active(driver):
    with driver.store.read() as conn:
        return registry.find(conn, collections.find(conn, "default").id)


def with_settings(driver, **changes):
    return Driver(driver.store, driver.settings.model_copy(update=changes))


@pytest.fixture
def reads(monkeypatch):
    counts, read = [], Deberta.read

    def counted(self, sequences, threads):
        counts.append(len(sequences))
        return read(self, sequences, threads)

    monkeypatch.setattr(Deberta, "read", counted)
    return counts


def test_no_pair_is_read_twice(driver, reads):
    assert driver.run(ENGLISH)["texts_encoded"] == len(ENGLISH)
    assert driver.flags() == {"b": "a", "d": "c"}
    assert sum(reads) == 2
    driver.run({"f": "My card was refused"})
    assert sum(reads) == 4
    for threshold in 0.4, 0.5:
        driver.dedup(full=True, threshold=threshold)
    assert sum(reads) == 4
    assert driver.flags() == {"b": "a", "f": "a", "d": "c"}


def test_a_full_run_forgets_the_readings_of_deleted_texts(driver):
    driver.run(ENGLISH)
    driver.delete("d")
    driver.dedup(full=True)
    assert driver.sql("SELECT sum(size) FROM segments WHERE kind = 'readings'") == [(1,)]


@sqlite_only
def test_the_judge_can_be_switched_off_and_on(driver, reads):
    driver.run(ENGLISH)
    reads.clear()
    without = with_settings(driver, judge=False)
    assert without.dedup()["model_version"] == without.dedup()["model_version"] == 2
    assert not active(driver).details["judge"]
    assert not reads
    assert driver.dedup(full=True)["model_version"] == 3
    assert driver.flags() == {"b": "a", "d": "c"}


@sqlite_only
@pytest.mark.parametrize("picked", [False, True])
def test_a_version_of_an_older_recipe_is_replaced_unless_a_person_picked_it(driver, picked):
    driver.run(ENGLISH)
    with driver.store.write() as conn:
        conn.exec_driver_sql("UPDATE models SET details = ?", (json.dumps({"texts": 5}),))
        if picked:
            activation.activate(conn, collections.find(conn, "default").id, 1, "test")
    assert [driver.dedup()["model_version"] for _ in range(2)] == [1 if picked else 2] * 2


@sqlite_only
@pytest.mark.parametrize(("items", "lacking"), [(ENGLISH, "the judge"), (SPANISH, "the multilingual encoder")])
def test_a_machine_with_no_network_goes_without_and_says_so(driver, tmp_path, items, lacking):
    offline = {
        "DUPWATCH_ENCODER_FOLDER": str(write_folder(tmp_path / "minilm")),
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_OFFLINE": "1",
    }
    variables = {name: value for name, value in os.environ.items() if name != "DUPWATCH_JUDGE_FOLDER"} | offline
    assert f"Going without {lacking}" in dupwatch("run", driver.save("items.csv", items), env=variables).stderr
    assert f"without {lacking}" in active(driver).gate_note
    assert driver.run({"z": items["c"]})["model_version"] == 2
    assert active(driver).gate_note == f"refitted to use {lacking}"
    assert driver.flags()["b"] == "a"


@sqlite_only
def test_another_language_gets_the_multilingual_encoder_and_no_judge(driver, reads):
    driver.run(SPANISH)
    assert (active(driver).encoder, driver.flags(), reads) == ("multilingual", {"b": "a"}, [])
    assert driver.run({"e": "¿Qué hora es en Lima?"})["model_version"] == 1


@sqlite_only
def test_an_encoder_that_was_asked_for_stays(driver):
    dupwatch("run", driver.save("items.csv", SPANISH), "--encoder", "accurate")
    driver.run({key * 2: f"{text} Gracias por la ayuda." for key, text in SPANISH.items()})
    assert (active(driver).version, active(driver).encoder) == (2, "accurate")


def test_a_new_install_scores_each_pair_in_its_own_language(tmp_path):
    pairs = [(texts["a"], texts[other]) for texts in (ENGLISH, SPANISH) for other in "bc"]
    with (tmp_path / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("question1", "question2"), *pairs])
    rows = csv.DictReader(io.StringIO(dupwatch("score", "pairs.csv").stdout))
    assert [row["flagged"] for row in rows] == ["1", "0", "1", "0"]


@sqlite_only
def test_check_uses_the_judge(driver):
    driver.run(ENGLISH)
    best = json.loads(dupwatch("check", "How do I mend a flat tire?", "--json").stdout)[0]
    assert best["flagged"]
    assert "“mend”" in best["reason"]
