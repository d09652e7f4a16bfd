"""Collections whose items have a title and a body."""

import csv
import itertools
import random
import re

import pytest

from dupwatch.db import schema
from dupwatch.db.states import Origin
from dupwatch.lookup.checking import Checker
from dupwatch.worker.versions import activation
from tests.support.deciding import judge
from tests.support.driving import ROOT, Driver
from tests.support.tickets import THINGS, in_collection, label, retrain
from tests.support.visiting import on_sqlite

GAP = list(csv.DictReader((ROOT / "tests/models/rules/collections/ticket_gap.csv").open(encoding="utf-8")))
LOG = "The nightly export stops.\n{} ERROR ExportJob: connection reset by peer while writing part 7"
MAIL = "The invoice opens as a blank page in every browser that I have tried.\n\nKind regards,\n{}"
FAULTS = (
    ("The {} arrived broken", "The box of the {} was crushed, and there is a crack in it."),
    ("The {} never came", "I have waited three weeks for the {}, and tracking shows nothing."),
    ("Charged twice for the {}", "My card statement shows two payments for one {}."),
)


def ticket(name, title, body, day=None):
    return {"id": name, "title": title, "body": body} | ({"created_at": f"2026-01-{day:02}"} if day else {})


def lists(driver):
    rows = sorted(driver.view("possible_duplicates"), key=lambda row: (row.item_id, row.rank))
    return {item: [row.duplicate_of for row in own] for item, own in itertools.groupby(rows, lambda row: row.item_id)}


def test_every_unflagged_ticket_lists_the_older_ones_and_check_agrees(driver):
    driver.run(GAP)
    found = lists(driver)
    assert (found["4"][0], found["6"][0]) == ("3", "5")
    assert sorted(found["8"]) == list("1234567")
    rows = sorted((row for row in driver.view("possible_duplicates") if row.item_id == "8"), key=lambda row: row.rank)
    assert [row.rank for row in rows] == list(range(1, 8))
    assert [row.probability for row in rows] == sorted((row.probability for row in rows), reverse=True)

    checked = Checker(driver.store, driver.settings, "default").check(f"{GAP[7]['title']}\n\n{GAP[7]['body']}")
    assert [match.item_id for match in checked] == ["8", *found["8"]]
    judge(driver, "8", found["8"][0], False)
    assert lists(driver)["8"] == found["8"][1:]
    assert min(row.rank for row in driver.view("possible_duplicates") if row.item_id == "8") == 1


@on_sqlite
def test_the_morning_query_of_the_guide_gives_each_tickets_best_five(driver):
    driver.run(GAP)
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/ticket-tracker.md").read_text(encoding="utf-8"), re.DOTALL)
    rows = driver.sql(query.replace("'tickets'", "'default'"))
    assert [row.duplicate_of for row in rows if row.item_id == "8"] == lists(driver)["8"][:5]


def test_nights_in_any_order_give_the_lists_of_one_run_and_keep_first_listed_at(driver):
    tickets = [row | {"created_at": f"2026-01-{int(row['id']):02}"} for row in GAP]
    driver.run(tickets[3:])
    listed_at = {row[2:5:2]: row.first_listed_at for row in driver.view("possible_duplicates")}
    driver.delete("7")
    assert not driver.run(tickets[:3])["full_run"]
    by_nights = lists(driver)
    assert by_nights["4"][0] == "3"
    kept = [row for row in driver.view("possible_duplicates") if row[2:5:2] in listed_at]
    assert kept and all(row.first_listed_at == listed_at[row[2:5:2]] for row in kept)
    driver.dedup(full=True)
    assert lists(driver) == by_nights


@on_sqlite
@pytest.mark.parametrize(
    ("one", "other", "flagged"),
    [
        (
            ("Export fails", LOG.format("2026-03-02 01:15:07")),
            ("Export fails", LOG.format("2026-04-11 02:48:51")),
            True,
        ),
        (("Blank invoice", MAIL.format("The billing team")), ("Blank invoice", MAIL.format("Accounts payable")), True),
        (("Upgrade Jetty to 9.4", "For the latest fixes."), ("Upgrade Netty to 4.1", "For the latest fixes."), False),
        (("Upgrade Jetty to 9.4", "It has a known flaw."), ("Upgrade Jetty to 12.0", "It has a known flaw!"), False),
        (("Remove Guava from the client", "Use the JDK."), ("Remove Guava from the scheduler", "Use the JDK"), False),
        (("Refund please", "Please refund order 1041."), ("Refund please", "Please refund order 7730."), False),
    ],
)
def test_what_keeps_two_tickets_apart(driver, one, other, flagged):
    driver.run([*GAP[2:], ticket("a", *one), ticket("b", *other)])
    assert driver.flags().get("b") == ("a" if flagged else None)
    assert flagged or lists(driver)["b"][0] == "a"


@on_sqlite
def test_the_setting_overrides_how_the_items_look(driver):
    driver.settings.tickets = False
    driver.run(GAP)
    assert "8" not in lists(driver)
    driver.settings.tickets = None
    driver.settings.collections = {"default": driver.settings.of("default").model_copy(update={"tickets": True})}
    driver.dedup()
    assert "8" in lists(driver)

    exams = Driver(driver.store, driver.settings, "exams")
    exams.run([ticket(thing, f"What is a {thing}?", "A) a tool\nB) a toy\nC) a food") for thing in THINGS[:6]])
    assert sum(map(len, lists(exams).values())) < 15


@on_sqlite
def test_a_history_alone_teaches_the_ranking(driver):
    """Here a repeat is another fault with the same thing, though the same fault with another thing reads more alike."""
    tickets = [
        ticket(f"{thing}{number}", title.format(thing), body.format(thing))
        for thing in THINGS
        for number, (title, body) in enumerate(FAULTS)
    ]
    random.Random(0).shuffle(tickets)
    driver.run(tickets)
    label(driver, [(f"{thing}{number}", f"{thing}0", True) for thing in THINGS[:24] for number in (1, 2)], by_id=True)

    def right_first():
        return sum(own[0][:-1] == item[:-1] for item, own in lists(driver).items() if item[:-1] in THINGS[24:])

    before, result = right_first(), retrain(driver)
    assert (result["kind"], result["outcome"]) == ("linear", "activated")
    assert "in the top five" in result["verdict"]
    assert driver.dedup()["texts_encoded"] == 0
    assert right_first() > before

    # Had the review queue chosen these pairs, they would say nothing of whose lists are better.
    in_collection(driver, activation.activate, 1, "someone")
    with driver.store.write() as conn:
        conn.execute(schema.labels.update().values(origin=Origin.UNCERTAIN))
    assert "in the top five" not in retrain(driver)["verdict"]


@on_sqlite
@pytest.mark.parametrize(("filler", "flagged"), [("The {} page is blank", True), ("Add an index for each {}", False)])
def test_where_work_is_planned_a_longer_title_is_a_follow_up(driver, filler, flagged):
    others = [ticket(thing, filler.format(thing), f"It concerns the {thing}.") for thing in THINGS]
    body = "The benchmark measures how far each storage driver supports the file system calls."
    pair = ticket("a", "Compatibility benchmark", body), ticket("b", "Compatibility benchmark reports", f"{body} Soon.")
    driver.run([*others, *pair])
    assert ("b" in driver.flags()) == flagged and lists(driver).get("b", ["a"])[0] == "a"
