import csv
import json
import os
from dataclasses import replace

import numpy as np
import pytest

from dupwatch.db.queries import labels, registry
from dupwatch.models.encoders.transformer import TransformerEncoder
from dupwatch.models.judge import network
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.training.record import GATE, TrainingRecord
from dupwatch.reporting.page import render_report
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.submit import cancel
from dupwatch.worker.jobs.retrain import vectors
from dupwatch.worker.vectors.segments import VECTORS
from dupwatch.worker.versions import activation, artifacts
from tests.support.driving import ROOT, Driver, dupwatch, example_items
from tests.support.tickets import THINGS, in_collection, label, retrain, shuffled, ticket_labels, write_labels

LABELS, FRESH = ticket_labels(THINGS[:-4]), ticket_labels(THINGS[-4:], seed=1)
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
pytestmark = pytest.mark.usefixtures("without_judge")


def version_of(driver, number=None):
    return in_collection(driver, registry.find, number)


def model_of(driver, number=None):
    version = version_of(driver, number)
    with driver.store.read() as conn:
        return Model.from_bytes(registry.artifact(conn, version))


def judge(driver, model, pairs):
    texts, runtime = [text for pair in pairs for text in pair[:2]], driver.settings.runtime()
    corpus, left = Corpus(texts, model.embed(texts, runtime)[0], None), np.arange(0, len(texts), 2)
    return model.score(corpus, left, left + 1, runtime)


def accuracy(driver, model, pairs):
    return np.mean((judge(driver, model, pairs) >= model.threshold) == [same for *_, same in pairs])


def with_training(driver, **changes):
    training = driver.settings.training.model_validate(changes)
    return Driver(driver.store, driver.settings.model_copy(update={"training": training}))


def interrupted(driver, **params):
    job = driver.submit("retrain", **params)
    for _ in ("plan", "fit", "encode"):
        driver.runner.run_next(job_id=job)
    return job


def test_a_better_model_goes_live_and_a_rollback_holds_until_a_person_retrains(driver):
    label(driver, LABELS)
    driver.run({"a": FRESH[0][0], "b": FRESH[0][1]})
    assert not driver.flags()
    assert retrain(driver)["outcome"] == "activated"
    driver.dedup()
    assert driver.flags() == {"b": "a"}
    assert retrain(driver, automatic=True)["outcome"] == "skipped"

    assert in_collection(driver, activation.rollback, "someone").version == 1
    label(driver, [("one more", "and another", False)])
    held = retrain(driver, automatic=True)
    assert held["outcome"] == "registered" and "a person chose version 1" in held["verdict"]
    assert retrain(driver)["outcome"] == "activated"
    assert [row.version for row in driver.view("model_versions") if row.active] == [4]

    assert in_collection(driver, activation.rollback, "someone").version == 1
    with pytest.raises(Refused, match="nothing to roll back"):
        in_collection(driver, activation.rollback, "someone")


@sqlite_only
@pytest.mark.parametrize(("kind", "balance"), [("xgboost", "downsample"), ("forest", "weights")])
def test_a_trained_model_learns_the_labels_and_keeps_what_they_do_not_teach(driver, kind, balance):
    label(driver, LABELS)
    assert retrain(with_training(driver, balance=balance), model=kind)["outcome"] == "activated"
    model = model_of(driver)
    assert accuracy(driver, model, FRESH) >= 0.95 > accuracy(driver, model_of(driver, 1), FRESH)

    scores = judge(driver, model, FRESH)
    assert np.array_equal(scores, judge(driver, model, [(other, one) for one, other, _ in FRESH]))
    assert scores[:1] == judge(driver, model, FRESH[:1])
    untaught = [
        ("비밀번호를 어떻게 바꾸나요?", "비밀번호는 어떻게 바꿔요?", True),
        ("서울에서 부산까지 얼마나 걸려요?", "비밀번호를 어떻게 바꾸나요?", False),
        ("How do I convert PDF to Word?", "How do I convert Word to PDF?", False),
        ("Which of these animals is a mammal?", "Which of these animals is not a mammal?", False),
        ("How do I cancel my subscription?", "how do i cancel my subscripton", True),
    ]
    assert accuracy(driver, model, untaught) == 1


@sqlite_only
def test_verdicts_on_likely_pairs_do_not_flag_the_unlikely_ones(driver):
    numbered = [(f"{n}0", f"{n}1", same) for n, (*_, same) in enumerate(LABELS)]
    driver.run({f"{n}{side}": pair[side] for n, pair in enumerate(LABELS) for side in (0, 1)})
    agreed = [pair for pair in numbered if pair[2]]
    mistaken = [(one, other, False) for one, other, _ in agreed[:8]]
    label(driver, mistaken + agreed[8:], by_id=True)
    with driver.store.write() as conn:
        conn.exec_driver_sql("UPDATE labels SET origin = 'uncertain'")
    model = model_of(driver, retrain(driver, model="xgboost")["version"])
    unrelated = [(f"How do I clean the {thing}?", "Is your shop open on Sundays?") for thing in THINGS]
    unfaded = replace(model, scorer=replace(model.scorer, reach=None))
    assert judge(driver, model, unrelated).max() < model.possible_threshold
    assert (judge(driver, model, unrelated) < judge(driver, unfaded, unrelated)).all()


@sqlite_only
def test_labels_of_ordinary_questions_lose_no_lookalike(driver):
    def read(path):
        with path.open(encoding="utf-8", newline="") as file:
            return [(row["question1"], row["question2"], row["is_duplicate"] == "1") for row in csv.DictReader(file)]

    driver.ingest(example_items())
    label(driver, read(ROOT / "examples" / "labels.csv"))
    model = model_of(driver, retrain(driver)["version"])
    assert accuracy(driver, model, read(ROOT / "tests" / "models" / "scorers" / "lookalikes.csv")) == 1


@sqlite_only
@pytest.mark.parametrize("complete", [False, True])
def test_shuffled_labels_leave_the_active_model_in_place(driver, complete):
    label(driver, shuffled(LABELS), complete=complete)
    result = retrain(driver)
    assert result["outcome"] == "registered" and "chance" in result["verdict"]
    assert version_of(driver).kind == "builtin"


@sqlite_only
def test_a_history_of_duplicates_needs_complete_and_then_mines_its_negatives(driver):
    driver.run({f"{n}{side}": pair[side] for n, pair in enumerate(LABELS) for side in (0, 1)})
    history = [(f"{n}0", f"{n}1", True) for n, (*_, same) in enumerate(LABELS) if same]
    label(driver, history, by_id=True)
    assert "--complete" in retrain(driver, "failed")
    label(driver, history, by_id=True, complete=True)
    assert retrain(driver)["outcome"] == "activated"
    assert accuracy(driver, model_of(driver), FRESH) >= 0.9


@sqlite_only
def test_the_version_tells_how_it_was_made_and_early_stopping_keeps_the_best_round(driver):
    label(driver, shuffled(LABELS[:60]) + LABELS[60:])
    number = retrain(with_training(driver, seed=7, xgboost={"patience": 5, "eta": 0.5, "lambda": 0}), model="xgboost")[
        "version"
    ]
    version = version_of(driver, number)
    curve = version.details["curve"]
    assert curve["best"] == np.argmin(curve["stopping"]) + 1 == len(curve["steps"]) - 5
    assert model_of(driver, number).scorer.learner.trees.booster.num_boosted_rounds() == curve["best"]
    assert (version.details["seed"], version.details["parameters"]["xgboost"]["lambda"]) == (7, 0)
    with driver.store.read() as conn:
        record = TrainingRecord.from_bytes(registry.file(conn, version.id, TrainingRecord.FILE))
    held_out = in_collection(driver, labels.by_ids, record.label_ids[record.label_parts == GATE])
    assert held_out and not np.isin([row.left_hash for row in held_out], record.learnt).any()


@sqlite_only
def test_a_precision_that_cannot_be_shown_is_reported(driver):
    label(driver, LABELS)
    assert "target precision of 0.999" in retrain(with_training(driver, target_precision=0.999))["verdict"]


@sqlite_only
def test_a_version_activated_during_the_comparison_is_not_replaced(driver, monkeypatch):
    from dupwatch.worker.jobs.retrain import gate

    label(driver, LABELS)
    summarise = gate.summarise_linear

    def activate_another(*arguments):
        other = in_collection(driver, artifacts.register, model_of(driver), "by hand", {})
        in_collection(driver, activation.activate, other.version, "someone")
        return summarise(*arguments)

    monkeypatch.setattr(gate, "summarise_linear", activate_another)
    assert "version 2 was activated meanwhile" in retrain(driver)["verdict"]
    assert version_of(driver).version == 2


def test_vectors_outlast_a_failed_retrain_and_go_with_a_purge(driver, monkeypatch):
    def vectors_kept():
        return sum(row.size for row in driver.sql("SELECT size FROM segments WHERE kind = :kind", kind=labels.VECTORS))

    label(driver, LABELS)
    job = interrupted(driver)
    monkeypatch.setattr(Model, "embed", None)
    assert driver.finish(job)["outcome"] == "activated"
    assert vectors_kept() == 2 * len(LABELS)

    driver.ingest({"a": LABELS[0][0]})
    driver.delete("a", purge=True)
    assert vectors_kept() <= 2 * len(LABELS) - 2


def test_a_running_retrain_starts_again_without_purged_labels(driver):
    label(driver, LABELS)
    driver.ingest({"a": LABELS[0][0], "b": "Which trees grow best in clay?"})
    job = interrupted(driver)
    driver.delete("b", purge=True)
    assert driver.sql("SELECT name FROM job_data WHERE name = 'labels'")

    removed = driver.delete("a", purge=True)["labels_removed"]
    assert removed and not driver.sql("SELECT name FROM job_data")
    version = version_of(driver, driver.finish(job)["version"])
    assert version.details["plan"]["labels"] == len(LABELS) - removed


@sqlite_only
def test_a_run_leaves_the_vectors_of_a_challenger_until_it_has_lost(driver):
    def versions_kept():
        return len(driver.sql("SELECT DISTINCT version FROM segments WHERE kind = :kind", kind=VECTORS))

    label(driver, LABELS)
    driver.run({"a": LABELS[0][0]})
    job = interrupted(driver, encoder="fast")
    driver.run({"b": LABELS[1][0]})
    assert versions_kept() == 2
    with driver.store.write() as conn:
        cancel(conn, job)
    driver.run({"c": LABELS[2][0]})
    assert versions_kept() == 1


@sqlite_only
def test_two_encoders_meet_the_same_sample_of_a_large_collection(driver, monkeypatch):
    monkeypatch.setattr(vectors, "_MOST_UNLABELLED_TO_ENCODE", 20)
    label(driver, LABELS)
    driver.run([{"id": "labelled", "text": LABELS[0][0]}, *example_items()])
    crowds, stored_texts = {}, vectors.StoredVectors.stored_texts

    def recording(self, model):
        crowds[model.encoder.name] = stored_texts(self, model).hashes.tolist()
        return stored_texts(self, model)

    monkeypatch.setattr(vectors.StoredVectors, "stored_texts", recording)
    retrain(driver, encoder="fast", model="xgboost")
    assert crowds["fast"] == crowds["accurate"] and len(crowds["fast"]) == 21


@sqlite_only
def test_the_command_finishes_an_interrupted_retrain_unless_labels_have_come(driver, database_url):
    def job_of_command():
        done = dupwatch("retrain", "--json", env=os.environ | {"DUPWATCH_DATABASE_URL": database_url})
        return json.loads(done.stdout)["job_id"]

    params = {"model": None, "encoder": None, "budget": None, "automatic": False}
    label(driver, LABELS[1:])
    assert interrupted(driver, **params) == job_of_command()
    outdated = interrupted(driver, **params)
    label(driver, LABELS[:1])
    assert job_of_command() > outdated


@sqlite_only
def test_the_fast_encoder_needs_no_labels_and_later_retrains_keep_it(driver):
    driver.ingest(example_items())
    assert retrain(driver, encoder="fast").items() >= {"version": 1, "kind": "builtin", "outcome": "activated"}.items()
    assert [retrain(driver, encoder="fast")["outcome"] for _ in range(2)] == ["activated", "skipped"]
    assert [model_of(driver, number).encoder.imitates for number in (1, 2)] == [False, True]
    label(driver, LABELS)
    assert retrain(driver, automatic=True)["outcome"] == "activated"
    assert model_of(driver).encoder.digest == model_of(driver, 2).encoder.digest


@sqlite_only
def test_the_first_fast_model_runs_no_network_and_tells_pairs_apart(driver, monkeypatch):
    monkeypatch.setattr(network, "load", None)
    monkeypatch.setattr(TransformerEncoder, "encode", None)
    driver = Driver(driver.store, driver.settings.model_copy(update={"judge": True}))
    driver.ingest(example_items())
    retrain(driver, encoder="fast")
    pairs = [
        ("How do I reset my account password?", "How can I reset the password of my account?"),
        ("How do I reset my account password?", "Which trees grow best in heavy clay soil near the coast?"),
    ]
    same, unrelated = judge(driver, model_of(driver), pairs)
    assert same > 0.5 and unrelated < 0.02


@sqlite_only
def test_an_encoder_that_was_asked_for_is_not_vetoed_but_a_bad_scorer_is(driver):
    label(driver, shuffled(LABELS))
    result = retrain(driver, encoder="fast")
    assert (result["outcome"], result["kind"], result["encoder"]) == ("activated", "builtin", "fast")
    assert "chance" in result["verdict"]


@sqlite_only
def test_a_stack_trains_its_trees_on_texts_that_its_encoder_has_not_seen(driver):
    label(driver, LABELS)
    result = retrain(driver, model="stack", budget=0.03)
    counts = version_of(driver, result["version"]).details["labels"]
    assert result["kind"] == "stack" and counts["tuning"] and counts["training"]
    assert accuracy(driver, model_of(driver, result["version"]), FRESH) >= 0.9
    assert "learning curve" in render_report(driver.store, version_of(driver, result["version"]))

    in_collection(driver, activation.activate, result["version"], "someone")
    again = version_of(driver, retrain(driver)["version"])
    assert (again.kind, again.details["encoder_curve"]) == ("stack", None)
    assert again.details["encoder_digest"] == model_of(driver, result["version"]).encoder.digest
    assert again.details["labels"]["tuning"] == counts["tuning"]


@sqlite_only
def test_with_the_judge_a_stack_tunes_that_and_keeps_the_stored_vectors(driver):
    driver = Driver(driver.store, driver.settings.model_copy(update={"judge": True}))
    driver.run({"a": "How do I reset my password?"})
    label(driver, LABELS)
    stack = version_of(driver, retrain(driver, model="stack", budget=0.01)["version"])
    assert (stack.kind, stack.details["encoder_curve"]) == ("stack", None) and stack.details["labels"]["tuning"]
    in_collection(driver, activation.activate, stack.version, "someone")
    assert driver.dedup()["texts_encoded"] == 0
    assert not version_of(driver, retrain(driver, model="xgboost")["version"]).details["labels"]["tuning"]


def test_the_commands(tmp_path):
    dupwatch("labels", "import", write_labels(tmp_path / "few.csv", LABELS[:10]))
    assert "at least 60 labels" in dupwatch("retrain", status=2).stderr
    assert "choose from" in dupwatch("retrain", "--model", "svm", status=2).stderr
    assert "added 350 labels" in dupwatch("labels", "import", write_labels(tmp_path / "all.csv", LABELS)).stdout
    assert "Version 2 (linear" in dupwatch("retrain").stdout
    assert "better than version 1" in dupwatch("models", "show").stdout
    dupwatch("models", "activate", 9, status=2)
    dupwatch("models", "rollback")
    listed = json.loads(dupwatch("models", "list", "--json").stdout)
    assert [(one["version"], one["kind"], one["active"]) for one in listed] == [
        (1, "builtin", True),
        (2, "linear", False),
    ]
