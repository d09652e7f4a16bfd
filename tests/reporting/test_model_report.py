"""The report of versions that real retrains made."""

import base64
import csv
import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from dupwatch.db.queries import collections, labels, registry
from dupwatch.models.base.settings import TrainingSettings
from dupwatch.models.training.record import TrainingRecord
from dupwatch.reporting import charts
from dupwatch.reporting.facts import Texts, changed_pairs, mistakes
from dupwatch.reporting.page import render_report
from dupwatch.worker.config.settings import Settings
from tests.support.driving import ROOT, Driver, dupwatch, example_items
from tests.support.tickets import label

HOSTILE = '<script>alert(1)</script><img src="x"> {{ 7 * 7 }} $\\frac$'


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'dupwatch.db'}"


@pytest.fixture
def labelled(store, settings):
    with (ROOT / "examples" / "labels.csv").open(encoding="utf-8", newline="") as file:
        pairs = [(one, other, same == "1") for one, other, same in list(csv.reader(file))[1:]]
    pairs += [(HOSTILE, f"Is {number} a prime number?", False) for number in range(12)]
    label(Driver(store, settings), pairs)
    with store.write() as conn:
        return collections.ensure(conn, "default")


def newest(store, collection_id):
    with store.read() as conn:
        return registry.every(conn, collection_id)[-1]


def pictures(page):
    addresses = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)"', page)
    return [ElementTree.fromstring(base64.b64decode(address)) for address in addresses]


def test_the_page_is_whole_inert_and_forgets_purged_texts(driver, store, labelled, tmp_path):
    driver.finish(driver.submit("retrain", model="xgboost"))
    version = newest(store, labelled)
    dupwatch("models", "show", version.version, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pictures(page)) == len(re.findall(r"<img|<script|<link|url\(", page)) == 5
    assert HOSTILE in html.unescape(page)
    assert f"{version.details['gate']['challenger']['f_half']:.3f}" in page

    with store.write() as conn:
        every = labels.for_training(conn, labelled)
        labels.remove(conn, [one.id for one in every if HOSTILE in (one.left_text, one.right_text)])
    page = render_report(store, version)
    assert "alert" not in html.unescape(page) and "since the training: 12 labels" in page

    with store.write() as conn:
        labels.remove(conn, [one.id for one in every])
    assert len(pictures(render_report(store, version))) == 3


@pytest.mark.parametrize("kind", ["cnn", "malstm"])
def test_a_network_is_retrained_reported_and_used(store, settings, labelled, kind):
    driver = Driver(store, Settings(training=TrainingSettings(**{kind: {"epochs": 2, "units": 32}})))
    driver.finish(driver.submit("retrain", model=kind))
    version = newest(store, labelled)
    assert version.kind == kind and len(pictures(render_report(store, version))) == 5
    with store.write() as conn:
        registry.activate(conn, version, "a test")
    driver.run(example_items())
    assert {flag.model_version for flag in driver.view("flagged_duplicates")} == {version.version}


def test_a_version_without_labels_says_what_to_do(driver, store, labelled):
    driver.run(example_items()[:20])
    page = render_report(store, newest(store, labelled))
    assert "dupwatch retrain" in page and not pictures(page)


def test_mistakes_and_changes_are_counted_in_full_and_listed_worst_first():
    truth = np.array([0, 0, 0, 1, 1, 1], bool)
    together = np.array([[0, 1], [1, 1], [1, 0], [1, 0], [0, 0], [0, 1]], bool)
    scores, unused = np.array([0.5, 0.9, 0.1, 0.4, 0.2, 0.8]), [np.empty(0)] * 4
    record = TrainingRecord(*unused, np.arange(6), truth, scores, together, truth, scores)
    kept = dict(enumerate("abcde"))  # The last label was purged.
    found = mistakes(record, kept, threshold=0.5) | changed_pairs(record, kept)
    assert {name: (*one[:2], [label for label, _ in one.shown]) for name, one in found.items()} == {
        "wrong": (2, 0, ["b", "a"]),
        "missed": (2, 2, ["e", "d"]),
        "joined": (2, 1, ["a"]),
        "parted": (2, 1, ["c", "d"]),
    }


def test_each_distinct_text_is_described_once(store, settings):
    pairs = [("Why 2?", "why not", False), ("Why 2?", "how so？", False), ("Why 2?", "Four words are here", False)]
    label(Driver(store, settings), pairs)
    with store.write() as conn:
        collection_id = collections.ensure(conn, "default")
        texts = Texts.of(labels.for_training(conn, collection_id))
    assert texts.repeated == [("Why 2?", 3)]
    assert sorted(texts.words) == [2, 2, 2, 4] and sorted(texts.characters) == [6, 7, 7, 19]
    assert list(texts.shares.values()) == [0.5, 0.5, 0.25]


@pytest.mark.parametrize("values", [[0], [1] * 50, [3] * 500 + [1_000_000]])
def test_lengths_of_any_spread_make_a_small_picture(values):
    assert len(charts.lengths(np.array(values), "words")) < 100_000
