import json
from pathlib import Path

import pytest

from dupwatch.worker.config.errors import Refused
from tests.support.calling import call, cells_of, parsed, save

RESET, AGAIN, INVOICE = "How do I reset my password?", "How can I reset my password?", "Where is my invoice?"
FAQ = f"id,question\n=r,{RESET}\ni,{INVOICE}\na,Is there an app?\n"
ASKED = f"id,text,note\n1,{AGAIN},-5 + 3\n1,What does the premium plan cost?,007\n3,,x\n4,{INVOICE},\n"
ADDED = ["rank", "duplicate_of", "duplicate_of_text", "probability", "flagged", "reason"]


def test_against_a_file_it_leaves_nothing_and_answers_as_against_that_files_collection():
    printed = call("match", save("asked.csv", ASKED), "--against", save("faq.csv", FAQ))
    assert {path.name for path in Path().iterdir()} == {"asked.csv", "faq.csv"}
    header, *rows = parsed(printed)
    assert header == ["id", "text", "note", *ADDED]
    assert [row[:3] for row in rows] == parsed(ASKED)[1:]
    assert [row[3:6] for row in rows] == [["1", "'=r", RESET], [""] * 3, [""] * 3, ["1", "i", INVOICE]]
    assert [row[7:] for row in rows[1:]] == [["", ""], ["", "rejected: blank text"], ["1", "identical text"]]

    call("run", "faq.csv")
    before = call("status", "--json")
    assert call("match", "asked.csv") == printed
    assert json.loads(call("status", "--json")) == json.loads(before)


def test_top_gives_the_best_however_weak_and_a_file_with_no_ids_is_cited_by_line():
    save("faq.txt", f"{INVOICE}\n\n{RESET}\nIs there an app?\n")
    call("match", save("asked.csv", ASKED), "--against", "faq.txt", "--top", 2, "--output", "out.csv")
    rows = cells_of("out.csv")[1:]
    assert [row[3] for row in rows] == ["1", "2", "1", "2", "", "1", "2"]
    assert [row[7] for row in rows] == ["1", "0", "0", "0", "", "1", "0"]
    assert (rows[0][4], rows[5][4]) == ("3", "1")


def test_the_two_files_may_name_their_texts_differently():
    save("asked.csv", f"wording\n{AGAIN}\n")
    for faq, more in (FAQ, []), (FAQ.replace("question", "entry"), ["--against-text-column", "entry"]):
        printed = call("match", "asked.csv", "--text-column", "wording", "--against", save("faq.csv", faq), *more)
        assert parsed(printed)[1][3] == RESET
    with pytest.raises(Refused, match="in faq.csv: .*--against-text-column"):
        call("match", "asked.csv", "--text-column", "wording", "--against", "faq.csv")


def test_rows_match_within_their_scope_and_one_sided_scopes_are_refused():
    scoped = save("scoped.csv", f"id,text,scope\n1,{RESET},us\n2,{RESET},eu\n")
    asked = save("asked.csv", f"text,scope\n{AGAIN},eu\n{AGAIN},asia\n")
    assert [row[3] for row in parsed(call("match", asked, "--against", scoped, "--top", 5))[1:]] == ["2", ""]
    with pytest.raises(Refused, match="have scopes"):
        call("match", save("plain.txt", AGAIN), "--against", scoped)
    with pytest.raises(Refused, match="have no scopes"):
        call("match", asked, "--against", "plain.txt")


def test_a_collection_lends_its_model_to_a_file():
    call("run", save("faq.csv", FAQ), "--collection", "quick", "--encoder", "fast")
    asked = ["match", save("asked.csv", ASKED), "--top", 3]
    lent = call(*asked, "--against", "faq.csv", "--collection", "quick")
    assert call(*asked, "--collection", "quick") == lent != call(*asked, "--against", "faq.csv")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([], "no collection"),
        (["--against", "none.csv"], "cannot read none.csv"),
        (["--against", "faq.csv", "--output", "faq.csv"], "would change the input"),
        (["--against", "faq.csv", "--top", 0], "from 1 to 1,000"),
        (["--against-sheet", "a"], "need --against"),
    ],
)
def test_wrong_calls(more, message):
    save("faq.csv", FAQ)
    with pytest.raises(Refused, match=message):
        call("match", save("asked.csv", ASKED), *more)
