import pytest

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.items import read_items
from dupwatch.worker.readers.pairs import read_pairs
from tests.support.driving import ROOT


@pytest.fixture
def pairs(saved, drain):
    def pairs(content, labelled=True, **options):
        found = drain(read_pairs(saved(content), ReadOptions(**options), labelled))
        return found.stream.kind, [tuple(row.values()) for row in found.items], found.rejected

    return pairs


@pytest.mark.parametrize("separator", ",\t")
def test_quora_layout(separator, pairs):
    content = 'id,qid1,qid2,question1,question2,is_duplicate\n0,1,2,"A ""b""",NA,1\n1,3,4,c,,0\n'
    kind, rows, (rejected,) = pairs(content.replace(",", separator))
    assert (kind, rows) == ("texts", [(2, 'A "b"', "NA", True)])
    assert (rejected["line"], rejected["cause"]) == (3, "blank text")


def test_label_spellings(pairs):
    labels = ["yes", "TRUE", "1.0", " Y ", "No.", "false", "0.0", "not_duplicate", "0.5", "", "10", "-1"]
    _, rows, rejected = pairs("Text A,Text B,Label\n" + "".join(f"a,b,{label}\n" for label in labels))
    assert [row[3] for row in rows] == [True] * 4 + [False] * 4
    assert [row["line"] for row in rejected] == [10, 11, 12, 13]


def test_a_closing_history_is_all_duplicates(pairs):
    assert pairs("id,duplicate_of,title\n007,12.0,a\n8,,b\n") == ("ids", [(2, "007", "12", True)], [])
    assert pairs("id,duplicate_of,correct\n1,2,no\n")[1] == [(2, "1", "2", False)]
    assert pairs("new,old\n1,2\n", id_column="new", duplicate_of_column="old")[1] == [(2, "1", "2", True)]


@pytest.mark.parametrize("content", ["question1,question2\na,b\n", "qid1,qid2,y\n1,2,0\n"])
def test_missing_labels_are_not_made_up(content, pairs):
    with pytest.raises(Refused, match="--label-column"):
        pairs(content)


def test_a_missing_text_column_does_not_turn_into_id_pairs(pairs):
    with pytest.raises(Refused, match="no column is named 'question1'"):
        pairs("qid1,qid2,question2,is_duplicate\n1,2,a,1\n")


def test_scoring_keeps_every_row(pairs):
    _, rows, rejected = pairs("question1,question2,is_duplicate\na, ,?\n,,\na,b,\na,b,\n", labelled=False)
    assert (rows, rejected) == ([(2, "a", "", None), (3, "", "", None), (4, "a", "b", None), (5, "a", "b", None)], [])
    with pytest.raises(Refused, match="line 3 cannot be scored: 3 fields"):
        pairs("question1,question2\na,b\na,b,c\n", labelled=False)


def test_example_labels_are_about_example_questions(drain):
    examples = ROOT / "examples"
    questions = drain(read_items(str(examples / "questions.csv"), ReadOptions()))
    labels = drain(read_pairs(str(examples / "labels.csv"), ReadOptions(), True))
    assert questions.rejected == labels.rejected == []
    assert {row[side] for row in labels.items for side in ("left", "right")} <= set(questions.texts.values())
    assert {row["is_duplicate"] for row in labels.items} == {True, False}


@pytest.mark.parametrize("cell", ["1;2", "1, 2", "1 2", "1|2", "[1, 2]", "['1', '2']", "{1,2}", "1.0;NULL;2;"])
def test_a_history_may_list_several_links_or_none(cell, pairs):
    content = f'Issue_id,Duplicate\n1,NULL\n2,1\n3,"{cell}"\n4,\\N\n5,[]\n'
    assert pairs(content) == ("ids", [(3, "2", "1", True), (4, "3", "1", True), (4, "3", "2", True)], [])


def test_links_keep_their_direction(saved, drain):
    link = "Outward issue link (Duplicate)"
    jira = read_pairs(saved(f"Issue key,{link},{link}\nAB-3,AB-1,AB-2\n"), ReadOptions(), True)
    listed = read_pairs(saved('[{"id": "AB-3", "duplicate_of": ["AB-1", "AB-2"]}]', "a.json"), ReadOptions(), True)
    for stream in jira, listed:
        assert stream.directed
        assert [(row["left"], row["right"]) for row in drain(stream).items] == [("AB-3", "AB-1"), ("AB-3", "AB-2")]
    assert not read_pairs(saved("id1,id2\n1,2\n"), ReadOptions(), True).directed


def test_ids_that_hold_a_separator_or_have_several_parts(pairs):
    assert pairs('id,duplicate_of\n"Lee, 2","Lee, 1"\n')[1] == [(2, "Lee, 2", "Lee, 1", True)]
    rows = pairs("repo,number,duplicate_of\napp,9,7;site:7\n", id_column=("repo", "number"))[1]
    assert [row[1:3] for row in rows] == [("app:9", "app:7"), ("app:9", "site:7")]


def test_a_column_of_marks_is_no_history(pairs):
    with pytest.raises(Refused, match="--duplicate-of-column"):
        pairs("id,duplicate\n1,0\n2,1\n")
