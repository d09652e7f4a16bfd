"""What a plain retrain makes of a few hundred labels, and how a user sees whether it helps."""

import html
import json
from types import SimpleNamespace

import numpy as np
import pytest

from dupwatch.db.queries import items, registry
from dupwatch.db.states import Origin
from dupwatch.models.clustering.clusters import Links
from dupwatch.models.training.forecast import Changes, Evidence, forecast
from dupwatch.models.training.gate import fault_of_precision
from dupwatch.models.training.tradeoff import Tradeoff
from dupwatch.reporting.page import render_report
from dupwatch.review.pool import build_pool
from dupwatch.review.queue import ReviewQueue
from dupwatch.worker.jobs.retrain.state import record_of
from dupwatch.worker.versions import activation
from tests.support.driving import dupwatch
from tests.support.tickets import THINGS, in_collection, label, retrain, ticket_labels, write_labels
from tests.support.visiting import on_sqlite

LABELS, UNREVIEWED = ticket_labels(THINGS[:12]), ticket_labels(THINGS[12:28], seed=1)


def evaluate(*arguments):
    return json.loads(dupwatch("evaluate", *arguments, "--json").stdout)


@on_sqlite
def test_verdicts_overrule_a_rule_and_the_user_sees_the_gain_first(driver, tmp_path):
    texts = {f"{n}{side}": pair[side] for n, pair in enumerate(LABELS + UNREVIEWED) for side in (0, 1)}
    driver.run(texts)
    assert not driver.flags()
    label(driver, LABELS)
    assert {one["recall"]["value"] for one in evaluate()["thresholds"] if one["threshold"] == 0.5} == {0}
    in_collection(driver, activation.activate, 1, "someone")
    result = retrain(driver, automatic=True)
    assert (result["kind"], result["outcome"]) == ("linear", "registered") and result["verdict"].startswith("better")

    version = in_collection(driver, registry.find, 2)
    with driver.store.read() as conn:
        disputed = set(np.bitwise_xor(*record_of(conn, version).added.T).tolist())
        pool = build_pool(conn, version.collection_id, driver.settings, np.random.default_rng(0))
    assert all(asked.texts in disputed for asked in list(pool[Origin.UNCERTAIN].values())[:20:2])
    added = html.unescape(render_report(driver.store, version)).partition("Flags that it would add")[2]
    assert any(one in added and other in added for one, other, same in UNREVIEWED if same)

    in_collection(driver, activation.activate, 2, "someone")
    driver.dedup()
    right = {f"{n}1": f"{n}0" for n, pair in enumerate(LABELS + UNREVIEWED) if pair[2]}
    found = driver.flags().items() & right.items()
    assert len(found) >= 0.9 * len(right) and len(found) >= 0.9 * len(driver.flags())
    expected = version.details["forecast"]["challenger"]["precision"]
    assert expected == pytest.approx(len(found) / len(driver.flags()), abs=0.15)

    on_file = evaluate(write_labels(tmp_path / "all.csv", LABELS + UNREVIEWED), "--precision", 0.9)
    assert (on_file["pairs"], on_file["left_out"]) == (len(UNREVIEWED), len(LABELS))
    assert on_file["wanted"]["threshold"] <= on_file["wanted"]["sure_threshold"]
    assert "in use" in dupwatch("evaluate").stdout


@on_sqlite
@pytest.mark.usefixtures("without_judge")
def test_the_queue_asks_about_a_disputed_flag_that_no_search_has_paired(driver, monkeypatch):
    driver.run({"a": "How do I reset my password?", "b": "Which trees grow in clay soil?", "c": "Is it raining?"})
    version = in_collection(driver, registry.find, 1)
    keys = {item.external_id: item.text_key for item in in_collection(driver, items.by_external_ids, ["a", "b"])}
    changes = Changes(np.array([[keys["b"], keys["a"]], [keys["a"], 7]]), added_probabilities=np.array([0.02, 0.3]))
    monkeypatch.setattr(registry, "every", lambda *_: [SimpleNamespace(active=False)])
    monkeypatch.setattr("dupwatch.review.pool.record_of", lambda *_: changes)
    with driver.store.read() as conn:
        pool = build_pool(conn, version.collection_id, driver.settings, np.random.default_rng(0))
        asked = ReviewQueue(version.collection_id, 0).ask(conn, pool, "someone")
    assert (asked.item.external_id, asked.other.external_id, asked.candidate.probability) == ("b", "a", 0.02)


@pytest.mark.parametrize(
    ("far_share", "precision"), [(0, pytest.approx(0.45, abs=0.1)), (0.5, pytest.approx(0.9, abs=0.1))]
)
def test_labels_on_near_pairs_do_not_vouch_for_far_ones(far_share, precision):
    """The challenger flags 100 far pairs that the active version thinks unlikely. Nine in ten labels say "same"."""
    rows, random = np.arange(200), np.random.default_rng(0)
    no_links = Links(*np.empty((3, 0), np.int64))

    def sample(probability, flags):
        return SimpleNamespace(
            keys=rows,
            scopes=0 * rows,
            links=no_links,
            model=SimpleNamespace(threshold=0.5),
            flags=lambda _: flags,
            score=lambda older, _: np.full(len(older), probability),
        )

    scores = np.full(400, 0.1), np.full(400, 0.85)
    evidence = Evidence(*scores, random.random(400) < far_share, random.random(400) < 0.9, np.ones(400), np.arange(400))
    (expected,) = forecast(sample(0.85, rows[1::2] * 200 + rows[::2]), sample(0.1, rows[:0]), evidence, [0.5], rows[:0])
    assert expected["challenger"]["precision"] == precision


@pytest.mark.parametrize(
    ("before", "after", "refused"), [(0.95, 0.86, False), (0.95, 0.84, True), (0.78, 0.74, True), (0.6, 0.65, False)]
)
def test_precision_may_fall_only_a_little_and_only_from_a_height(before, after, refused):
    comparison = {"active": {"precision": before}, "challenger": {"precision": after}}
    assert bool(fault_of_precision(comparison)) == refused


@pytest.mark.parametrize("seed", range(5))
def test_the_wanted_precision_holds_on_fresh_pairs(seed):
    random = np.random.default_rng(seed)
    known, fresh = random.random(2000), random.random(50_000)
    sure = Tradeoff(known, random.random(2000) < known, np.ones(2000)).reaching(0.8, surely=True)
    assert 0.79 < fresh[fresh >= sure.threshold].mean() < 0.86
    assert Tradeoff(known, np.ones(2000, bool), np.ones(2000)).reaching(0.8, surely=False) is None
