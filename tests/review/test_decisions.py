"""What people decide holds, shows at once, and can be taken back."""

import itertools
import random

import pytest

from tests.support.deciding import judge, make_canonical, undo
from tests.support.driving import Driver
from tests.support.tickets import label
from tests.support.visiting import on_sqlite

STEMS = ("reset my password", "delete my account", "find my invoice", "export my contacts")
FORMS = ("How do I {}?", "How can I {}?", "how do i {}", "How do I {} please?", "How do I {} on 2 phones?")
TEXTS = [form.format(stem) for stem in STEMS for form in FORMS]
FAMILY = dict(zip("abcd", TEXTS, strict=False))
COLUMNS = "item_id, duplicate_of, probability, reason, review_status"


def views(driver):
    flags = driver.sql(f"SELECT {COLUMNS}, cluster_id FROM flagged_duplicates")
    return sorted(flags), sorted(driver.sql(f"SELECT {COLUMNS}, rank FROM possible_duplicates"))


def mates(driver):
    return {frozenset(pair) for members in driver.clusters().values() for pair in itertools.combinations(members, 2)}


def cluster_of(driver, item):
    return next((members for members in driver.clusters().values() if item in members), {item})


def verdicts(driver, same):
    query = """SELECT a.external_id, b.external_id FROM verdicts
               JOIN items a ON a.id = item_id JOIN items b ON b.id = other_id WHERE is_duplicate = :same"""
    return set(map(tuple, driver.sql(query, same=same)))


def confirmed_with(item, links):
    reached = {item}
    while more := {other for one, other in links if one in reached} - reached:
        reached |= more
    return reached


def assert_obeyed(driver):
    together, same, different = mates(driver), verdicts(driver, True), verdicts(driver, False)
    assert together.isdisjoint(map(frozenset, different))
    for one, other in same:
        linked = confirmed_with(one, same)
        assert frozenset((one, other)) in together or any({*pair} <= linked for pair in different)
    for row in driver.view("flagged_duplicates"):
        assert (row.review_status == "confirmed") == (row.duplicate_of in confirmed_with(row.item_id, same))
        assert row.probability >= 0.5 or "judged the same" in row.reason or "canonical item" in row.reason


def act(driver, dice, live):
    """One action by a reviewer, checked for what it may change."""
    one, other = dice.sample(sorted(live), 2)
    flags, before, roll = driver.flags(), mates(driver), dice.random()
    if roll < 0.2 and flags:
        action = make_canonical(driver, item := dice.choice(sorted(flags)))
        assert mates(driver) == before and item in driver.flags().values()
    elif roll < 0.6:
        joined = cluster_of(driver, one) | cluster_of(driver, other)
        unopposed = not any({*pair} <= joined for pair in verdicts(driver, False))
        action = judge(driver, one, other, True)
        assert not unopposed or (mates(driver) >= before and cluster_of(driver, one) >= joined)
    else:
        if flags and roll < 0.9:
            one, other = dice.choice(sorted(flags.items()))
        plain = not verdicts(driver, True) and not verdicts(driver, False)
        action = judge(driver, one, other, False)
        leaving = {item for item in live if live[item] == live[one]}
        assert not plain or all(pair & leaving for pair in before - mates(driver))
    return action


@pytest.mark.parametrize("seed", range(3))
def test_random_actions_undos_edits_deletes_and_runs(driver, seed):
    driver.settings.judge = False
    dice = random.Random(seed)
    live = {f"{number:02}": dice.choice(TEXTS) for number in range(22)}
    driver.run(live)
    standing = []
    for _ in range(30):
        roll, before = dice.random(), views(driver)
        if roll < 0.65:
            action = act(driver, dice, live)
            assert_obeyed(driver)
            if dice.random() < 0.3:
                after = views(driver)
                driver.dedup(full=dice.random() < 0.5)
                assert views(driver) == after
            if action and dice.random() < 0.4:
                undo(driver, action)
                assert views(driver) == before
            elif action:
                standing.append(action)
        elif roll < 0.8 and standing:
            undo(driver, standing.pop(dice.randrange(len(standing))))
        else:
            item = dice.choice(sorted(live))
            if roll < 0.9:
                live[item] = dice.choice(TEXTS)
                driver.ingest({item: live[item]})
            else:
                driver.delete(item)
                del live[item]
            assert_obeyed(driver)
            driver.dedup(full=True)
        assert_obeyed(driver)

    for action in dice.sample(standing, len(standing)):
        undo(driver, action)
    untouched = Driver(driver.store, driver.settings, "untouched")
    untouched.run(live)
    assert driver.flags() == untouched.flags()
    assert driver.sql("SELECT * FROM labels") == driver.sql("SELECT * FROM verdicts") == []


@on_sqlite
@pytest.mark.parametrize("change", ["choose", "delete", "edit"])
def test_a_removal_outlasts_the_canonical_item(driver, change):
    driver.run(FAMILY)
    judge(driver, "b", "a", False)
    match change:
        case "choose":
            make_canonical(driver, "d")
        case "delete":
            driver.delete("a")
        case "edit":
            driver.ingest({"a": "How do I reset my own password?"})
    driver.dedup(full=True)
    assert cluster_of(driver, "b") == {"b"} and cluster_of(driver, "c") >= {"c", "d"}


@on_sqlite
def test_it_is_the_removed_item_that_leaves_even_if_it_is_the_oldest(driver):
    driver.run(FAMILY)
    make_canonical(driver, "d")
    judge(driver, "a", "d", False)
    make_canonical(driver, "b")
    assert driver.flags() == {"c": "b", "d": "b"}


def test_undo_brings_back_the_verdict_and_label_that_were_replaced(driver):
    driver.run(FAMILY)
    label(driver, [("b", "a", True)], by_id=True)
    before = views(driver), driver.sql("SELECT * FROM labels")
    undo(driver, judge(driver, "b", "a", False))
    assert (views(driver), driver.sql("SELECT * FROM labels")) == before


@on_sqlite
def test_a_purge_reaches_replaced_labels(driver):
    driver.run(FAMILY)
    label(driver, [("b", "a", True)], by_id=True)
    action = judge(driver, "b", "a", False)
    driver.delete("b", purge=True)
    undo(driver, action)
    assert driver.sql("SELECT * FROM labels") == driver.sql("SELECT * FROM replaced_labels") == []


@on_sqlite
def test_a_verdict_on_an_item_that_no_run_has_seen_shows_at_once(driver):
    driver.run(FAMILY)
    driver.ingest({"new": "I forgot my login"})
    judge(driver, "new", "c", True)
    assert driver.flags()["new"] == "a"
