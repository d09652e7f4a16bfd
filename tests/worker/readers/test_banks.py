"""Moodle XML, Aiken, Anki and XML rows, and the formats that are refused."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits

MOODLE = """<?xml version="1.0" encoding="UTF-8"?>
<quiz>
<!-- question: 0 -->
<question type="category"><category><text>$course$/top/Plants</text></category></question>
<question type="description"><questiontext><text>Answer all.</text></questiontext></question>
<question type="multichoice">
  <name><text>Q1</text></name>
  <questiontext format="html">
    <text><![CDATA[<p>Which is a café?</p>]]></text>
  </questiontext>
  <answer fraction="100"><text>Oak &amp; ash</text><feedback><text>Well done</text></feedback></answer>
  <answer fraction="0"><text>Rose</text></answer>
</question>
<question type="matching">
  <questiontext><text>Match them.</text></questiontext>
  <subquestion><text>Oak</text><answer><text>tree</text></answer></subquestion>
  <subquestion><text>Rose</text><answer><text>bush</text></answer></subquestion>
</question>
<question type="truefalse">
  <questiontext><text>Moss flowers.</text></questiontext>
  <answer fraction="0"><text>true</text></answer><answer fraction="100"><text>false</text></answer>
</question>
</quiz>
"""
AIKEN = """E. coli is a
A) virus
B) bacterium that lives
in the gut
ANSWER: B
Explanation: It has a cell.
Read this.
Which is a tree?
A. Oak
B. Rose
ANSWER: A
"""
ANKI = """#separator:tab
#html:true
#guid column:1
#deck column:2
#tags column:5
"#k7""z"\tPlants\tWhat is an oak?\t"A tree,
# and a tall one"\tbotany
# A comment
p2\tPlants\tMoss has no {{c1::flowers}}.\t\t
"""
POSTS = """<?xml version="1.0" encoding="utf-8"?>
<posts>
  <row Id="1" PostTypeId="1" Title="Why is tea bitter?" Body="&lt;p&gt;Mine is.&lt;/p&gt;&#xA;" />
  <row Id="2" PostTypeId="2" ParentId="1" Body="It steeped too long." />
  <row Id="3" PostTypeId="1" Title="How hot?" Body="" />
</posts>
"""
FILES = {"bank.xml": MOODLE, "bank.txt": AIKEN, "deck.txt": ANKI, "Posts.xml": POSTS}
EXPECTED = {
    "bank.xml": [
        ("<p>Which is a café?</p>", "A. Oak & ash\nB. Rose"),
        ("Match them.", "A. Oak = tree\nB. Rose = bush"),
        ("Moss flowers.", None),
    ],
    "bank.txt": [
        ("E. coli is a", "A. virus\nB. bacterium that lives in the gut"),
        ("Read this.\nWhich is a tree?", "A. Oak\nB. Rose"),
    ],
    "deck.txt": [("What is an oak?", "A tree,\n# and a tall one"), ("Moss has no {{c1::flowers}}.", None)],
    "Posts.xml": [("Why is tea bitter?", "<p>Mine is.</p>\n"), ("How hot?", None)],
}


def texts(found):
    assert not found.rejected
    return [(item["title"], item["body"] and item["body"].replace("\r", "")) for item in found.items]


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_known_by_its_content(name, read):
    content = FILES[name]
    for saved in content, content.replace("\n", "\r\n").encode("utf-8-sig"), content.encode("utf-16"):
        assert texts(read(saved, name)) == texts(read(saved, "no extension")) == EXPECTED[name]


def test_ids_and_scopes_of_banks(read):
    assert list(read(ANKI, "deck.txt").texts) == ['#k7"z', "p2"]
    assert list(read(POSTS, "Posts.xml").texts) == ["1", "3"]
    assert {item["scope"] for item in read(MOODLE, "bank.xml", scope_column="category").items} == {
        "$course$/top/Plants"
    }


def test_xml_declares_its_own_encoding(read):
    assert texts(read(MOODLE.replace("UTF-8", "windows-1252").encode("cp1252"), "bank.xml")) == EXPECTED["bank.xml"]


def test_pictures_of_one_name_tell_questions_apart(read):
    question = """<question type="essay"><questiontext><text>Name it. &lt;img src="@@PLUGINFILE@@/image.png"></text>
    <file name="image.png" encoding="base64">{}</file></questiontext></question>"""
    found = read(f"<quiz>{''.join(map(question.format, ['AAAA', 'BBBB', 'AAAA']))}</quiz>", "bank.xml")
    first, other, same = found.texts.values()
    assert first == same != other


@pytest.mark.parametrize(
    "row",
    [
        "<item id='{}'><question>Why?</question><options><o>a</o><o>b</o></options></item>",
        "<x:q xmlns:x='urn:x'><id>{}</id><x:stem>Why<b>?</b></x:stem><option>a</option><option>b</option></x:q>",
        "<row><field name='id'>{}</field><field name='title'>Why?</field><field name='body'>a\nb</field></row>",
    ],
)
def test_xml_with_one_element_a_row(row, read):
    found = read(f"<rows>{row.format(7)}{row.format(8)}</rows>", "rows.xml")
    assert (texts(found), list(found.texts)) == ([("Why?", "a\nb")] * 2, ["7", "8"])


def test_an_aiken_question_with_no_options_is_rejected(read):
    found = read(AIKEN + "Why?\nANSWER: A\n", "bank.txt")
    assert (len(found.items), [row["line"] for row in found.rejected]) == (2, [12])


@pytest.mark.parametrize("definition", ['"word"', 'SYSTEM "secret.txt"'])
def test_entities_are_neither_expanded_nor_fetched(definition, read, saved):
    saved("word", "secret.txt")
    with pytest.raises(Refused, match="&e;.*neither expands nor fetches"):
        read(f"<!DOCTYPE rows [<!ENTITY e {definition}>]><rows><row>&e;</row></rows>", "rows.xml")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.xml",
            "<rss><channel><title>News</title><item><title>a</title><link>b</link></item></channel></rss>",
            "<rss>",
        ),
        ("a.xml", "<questestinterop><item title='Q'><p><m><t>Why?</t></m></p></item></questestinterop>", "<questest"),
        ("a.xml", "<project><title>a</title><version>1</version></project>", "<project>"),
        ("a.xml", POSTS[:-20], "truncated"),
        ("a.xml", "<a>" * 100, "nested over 50"),
        ("a.txt", AIKEN[:-15], "truncated"),
        ("a.txt", ANKI[:110], "truncated"),
        ("a.txt", "<!DOCTYPE html>\n<html><body>Why?</body></html>", "is HTML"),
        ("a.xls", "<html>\n<head></head><table></table></html>", "is HTML"),
        ("a.csv", "<!doctype html>\n<title>Sign in</title>", "is HTML"),
        ("a.txt", "// A bank\n::Q1:: Why? {=a ~b}\n", "GIFT"),
        ("a.txt", "Which is a tree? {\n=Oak\n~Rose\n}\n\nMoss flowers. {F}\n", "GIFT"),
        ("a.txt", "{\\rtf1\\ansi Why?}", "RTF"),
        ("a.csv", "%PDF-1.7\n", "PDF"),
        ("a.db", b"SQLite format 3\0", "SQLite.*--query"),
        ("a.yaml", "- question: Why?\n  answer: So\n", "YAML"),
        ("a.md", "# Questions\n\nWhy?\n", "Markdown.*--format"),
        ("a.docbook", "Why?\nHow?\n", r"\.docbook"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)
def test_other_and_damaged_files_are_refused_by_name(name, content, cause, read):
    with pytest.raises(Refused, match=cause):
        read(content, name)


@pytest.mark.parametrize("first", ["<div> is not centred", "<table> or grid?", "Is {x} a set?", "A. Why?", "#1 fails"])
def test_lines_that_mention_mark_up_stay_lines(first, read):
    assert list(read(f"{first}\nHow?\n", "a.txt").texts.values()) == [first, "How?"]
    assert len(read(MOODLE, "a.xml", format="txt").items) == MOODLE.count("\n")


@pytest.mark.parametrize(("name", "word"), [("bank.xml", "Moss"), ("bank.txt", "virus"), ("deck.txt", "tall")])
def test_a_row_past_the_limit_is_refused(name, word, read, monkeypatch):
    monkeypatch.setattr(limits, "ROW_CHARACTERS", 100_000)
    with pytest.raises(Refused, match="over the limit of 100,000"):
        read(FILES[name].replace(word, word + "\n" + "many more words\n" * 20_000), name, format=FORMATS[name])


FORMATS = {"bank.xml": "xml", "bank.txt": "aiken", "deck.txt": "anki"}


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(sorted(FILES)), st.integers(0, 10**6), st.text('<>&"#:\t\nA.\0', max_size=3), st.integers(0, 9))
def test_damage_is_read_or_refused_but_never_crashes(read, name, place, junk, lost):
    at = place % len(FILES[name])
    try:
        found = read(FILES[name][:at] + junk + FILES[name][at + lost :], name)
    except Refused:
        return
    assert len(found.texts) == len(found.items)
