"""Matching many texts, of which a check is the case of one."""

import pytest

from dupwatch.lookup import checking
from dupwatch.lookup.checking import Checker
from dupwatch.lookup.ranking import Query
from tests.support.driving import example_items

TEXTS = [item["text"] for item in example_items()]
STORED = {f"q{number}": text for number, text in enumerate(TEXTS[:240:2])}
QUERIES = [Query(text) for text in [*TEXTS[1:240:8], TEXTS[0], TEXTS[0].upper()]]

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_batch_answers_as_single_checks_do_and_without_top_gives_the_flagged(driver, monkeypatch):
    driver.run(STORED | {"copy": TEXTS[0]})
    monkeypatch.setattr(checking, "PAIRS_AT_ONCE", 1000)
    checker = Checker(driver.store, driver.settings, "default")
    best = list(checker.match(QUERIES, 5))
    assert best == [checker.check(query.text, limit=5) for query in QUERIES]
    assert {len(matches) for matches in best} == {5}
    assert [match.item_id for match in best[-1][:2]] == ["q0", "copy"]

    flagged = list(checker.match(QUERIES))
    assert [matches[:5] for matches in flagged] == [[match for match in matches if match.flagged] for matches in best]
    assert 5 < sum(map(bool, flagged)) < len(QUERIES)


def test_each_text_of_a_batch_keeps_to_its_own_scope(driver):
    driver.ingest([{"id": scope, "text": TEXTS[0], "scope": scope} for scope in "ab"])
    found = Checker(driver.store, driver.settings, "default").match([Query(TEXTS[0], scope) for scope in "bca"], 3)
    assert [[match.item_id for match in matches] for matches in found] == [["b"], [], ["a"]]


def test_a_thorough_search_before_the_first_run_finds_what_it_does_after(driver, monkeypatch):
    def answers():
        checker = Checker(driver.store, driver.settings, "default", thorough=True)
        return [[match[:-1] for match in matches] for matches in checker.match(QUERIES, 3)]

    monkeypatch.setattr(checking, "MOST_PENDING", 10)
    driver.ingest(dict(enumerate(TEXTS[:150])))
    before = answers()
    driver.dedup()
    assert answers() == before


def test_a_long_entry_does_not_head_the_weak_matches_of_other_questions(driver):
    long = "My account\n\nI have used this service for years, and want to ask about my account and its settings. " * 3
    driver.ingest({"long": long, "password": "How do I reset my password?", "invoice": "Where are my invoices?"})
    found = Checker(driver.store, driver.settings, "default").check("I cannot log in to my account", limit=3)
    assert found[0].item_id == "password"
    assert 0.25 > found[0].probability >= found[1].probability >= found[2].probability
