"""Collections in which what many texts share is the question itself, or only its wrapping."""

from pathlib import Path

import pytest

from dupwatch.worker.config.options import LoadOptions, ReadOptions
from dupwatch.worker.items.staging import submit_ingest
from dupwatch.worker.readers.items import read_items

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def flags_in(driver, name):
    items = read_items(str(Path(__file__).parent / "collections" / name), ReadOptions())
    driver.finish(submit_ingest(driver.store, "default", items, "test", LoadOptions()))
    driver.dedup()
    return driver.flags()


def test_a_request_that_many_make_is_not_boilerplate(driver):
    assert all(one[-1] == other[-1] for one, other in flags_in(driver, "common_requests.csv").items())


@pytest.mark.parametrize("name", ["common_stems.csv", "options_reuse_words.jsonl"])
def test_exam_items_that_share_their_words_stay_apart(driver, name):
    assert flags_in(driver, name) == {}


def test_a_forwarded_ticket_is_a_duplicate_and_a_reply_is_not(driver):
    assert flags_in(driver, "forwarded_ticket.csv") == {"t6": "t0", "m2": "m1", "m4": "m1"}


def test_the_same_options_join_a_reworded_stem_and_no_other(driver):
    stems = {
        "a": "How many legs has a spider?",
        "b": "How many sides has an octagon?",
        "c": "A spider walks on how many legs?",
        "d": "How many strings has a guitar?",
    }
    driver.run({name: f"{stem}\nsix\neight\nten\nfour" for name, stem in stems.items()})
    assert driver.flags() == {"c": "a"}


def test_the_same_options_do_not_join_stems_that_each_name_their_own(driver):
    stems = {"a": "What is the currency of Japan?", "b": "Which money is the currency of India?"}
    driver.run({name: f"{stem}\nyen\nrupee\nwon\nbaht" for name, stem in stems.items()})
    assert not driver.flags()
