"""A file that is read better than it was doubles no item and loses no verdict."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dupwatch.db.queries import collections, items, sources
from dupwatch.db.schema.inputs import readings
from dupwatch.db.states import ActionKind, Origin
from dupwatch.worker.config.options import LoadOptions, ReadOptions
from dupwatch.worker.items.staging import submit_ingest
from dupwatch.worker.labels.actions import acting
from dupwatch.worker.labels.labelling import label_items
from dupwatch.worker.readers.former import FIRST_RELEASE
from dupwatch.worker.readers.items import read_items

BANK = """id,question,opa,opb,opc
1,Which is largest?,Mars,Venus,Jupiter
2,Which is largest?,Atlantic,Pacific,Indian
3,Which is largest?,Jupiter,Mars,Venus
4,Which gas do plants take in?,Oxygen,Helium,Argon
"""
WITHOUT_IDS = "".join(line.partition(",")[2] for line in BANK.splitlines(keepends=True))
AIKEN = "".join(
    "{}\nA. {}\nB. {}\nC. {}\nANSWER: A\n\n".format(*line.split(",")) for line in WITHOUT_IDS.splitlines()[1:]
)
XML = "<rows>\n{}</rows>\n".format(
    "".join(
        "<row>\n<id>{}</id>\n<title>{}</title>\n<body>{}</body>\n</row>\n".format(*line.split(","))
        for line in BANK.splitlines()[1:]
    )
)
FRENCH = """Résumé,Clé de ticket,Description
Le bouton ne répond pas,AB-1,Voir la capture.
Le logo est flou,AB-2,Voir la capture.
Le bouton est mort,AB-3,Voir la capture.
Recherche lente,AB-4,Elle prend trente secondes.
"""
STEM = {"text_columns": ("question",)}
BODY = {"text_columns": ("Description",), "id_column": ""}


@pytest.fixture
def load(driver, saved):
    def load(content, name="bank.csv", state="done", **options):
        stream = read_items(saved(content, name), ReadOptions(**options))
        return driver.finish(submit_ingest(driver.store, "default", stream, "test", LoadOptions()), state)

    return load


def judge(driver, *pairs):
    for *ids, same in pairs:
        with driver.store.write() as conn:
            collection = collections.find(conn, "default").id
            one, other = items.by_external_ids(conn, collection, ids)
            with acting(conn, driver.settings, collection, ActionKind.IMPORT, "test") as draft:
                label_items(draft, [(one, other, same)], Origin.IMPORT)
                draft.judge([(one.id, other.id, same)])


def verdicts(driver):
    return set(driver.sql("SELECT item_id, other_id, is_duplicate FROM verdicts"))


@pytest.mark.parametrize(
    ("content", "name", "tonight", "former"),
    [
        (BANK, "bank.csv", "bank.csv", STEM),
        (WITHOUT_IDS, "bank.csv", "bank.csv", STEM),
        (WITHOUT_IDS, "bank-2027-01-03.csv", "bank-2027-01-04.csv", STEM),
        (FRENCH, "jira.csv", "jira.csv", BODY),
        (AIKEN, "bank.txt", "bank.txt", {"format": "txt"}),
        (XML, "bank.xml", "bank.xml", {"format": "txt"}),
    ],
    ids=["ids", "no ids", "dated", "French", "Aiken", "XML"],
)
def test_items_and_verdicts_survive_a_better_reading(content, name, tonight, former, load, driver):
    load(content, name, **former)
    shared = "SELECT external_id FROM items WHERE title LIKE '%largest%' OR title LIKE 'Voir%' ORDER BY id"
    first, second, third = (row[0] for row in driver.sql(shared))
    judge(driver, (first, second, False), (first, third, True))
    before = verdicts(driver)
    assert len(before) == 4

    result = load(content, tonight)
    assert (result["added"], result["updated"], result["reread"]) == (0, 4, 4)
    assert verdicts(driver) == before
    stored = driver.sql("SELECT external_id, title, body FROM items ORDER BY id")
    expected = [row for batch in read_items(tonight, ReadOptions()) for row in batch.items.to_pylist()]
    assert stored == [(row["id"], row["title"], row["body"]) for row in expected]
    labels = driver.sql("SELECT left_item, right_item, left_text, right_text, is_duplicate FROM labels")
    texts = {item: f"{title}\n\n{body}" for item, title, body in stored}
    assert {(frozenset(row[:2]), row[4]) for row in labels} == {
        (frozenset((stored[0][0], stored[place][0])), same) for place, same in ((1, False), (2, True))
    }
    assert all((texts[row[0]], texts[row[1]]) == row[2:4] for row in labels)
    assert load(content, tonight)["unchanged"] == 4
    assert verdicts(driver) == before


def test_the_next_run_drops_the_wrong_flags_and_keeps_the_cluster(load, driver):
    load(BANK, **STEM)
    driver.dedup()
    ((cluster, members),) = driver.clusters().items()
    assert members == {"1", "2", "3"}
    load(BANK)
    driver.dedup()
    assert driver.clusters() == {cluster: {"1", "3"}}
    assert driver.view("flagged_duplicates")[0].reason == "same question and options"


def test_a_store_that_forgot_its_jobs_is_taken_to_have_the_first_releases_columns(load, driver):
    load(FRENCH, **BODY)
    with driver.store.write() as conn:
        conn.execute(readings.delete())
        sources.note_reading(conn, collections.find(conn, "default").id, FIRST_RELEASE)
    assert load(FRENCH)["reread"] == 4


def test_a_row_that_was_also_edited_is_an_edit(load, driver):
    load(BANK, **STEM)
    judge(driver, ("1", "4", False), ("2", "3", False))
    result = load(BANK.replace("plants", "trees"))
    assert (result["updated"], result["reread"], len(verdicts(driver))) == (4, 3, 2)


def test_a_body_that_an_item_gains_is_an_edit(load, driver):
    load("id,title\n1,Login fails\n2,No sound\n")
    judge(driver, ("1", "2", False))
    assert "reread" not in load("id,title,body\n1,Login fails,Since Monday.\n2,No sound,\n")
    assert not verdicts(driver)


def test_the_days_new_tickets_replace_no_older_ones(load, driver):
    load(FRENCH + "Export vide,AB-5,Le PDF est blanc.\nSon absent,AB-6,Rien ne sort.\n", **BODY)
    assert load("Résumé,Clé de ticket,Description\nPage blanche,AB-9,Voir la capture.\n")["added"] == 1
    assert load(FRENCH, "another tracker.csv")["added"] == 4


def test_a_mistaken_column_is_no_better_reading(load):
    load(BANK, **STEM)
    assert "--replace" in load(BANK, state="failed", text_columns=("opb",))


def test_a_key_gains_a_column(load, driver):
    content = "repo,number,title\napp,7,Login fails\napp,8,No sound\nsite,7,Footer overlaps\n"
    load(content)
    judge(driver, ("7", "8", True))
    assert load(content, id_column=("repo", "number"))["added"] == 1
    assert set(*driver.sql("SELECT left_item, right_item FROM labels")) == {"app:7", "app:8"}
    assert len(verdicts(driver)) == 2


def test_a_blank_row_does_not_hold_up_a_snapshot(load, driver, saved):
    load("topic,question\na,Why?\na,How?\nb,When?\n")
    stream = read_items(saved("topic,question\na,Why?\na,How?\nb,\n", "bank.csv"), ReadOptions())
    result = driver.finish(submit_ingest(driver.store, "default", stream, "test", LoadOptions(snapshot=True)))
    assert (result["rejected"], result["deleted"]) == (1, 1)


def test_quotes_that_were_left_escaped(load, driver):
    content = 'text\tscope\n"Say \\"hi\\" now"\ta\n"Is \\"Save\\" grey"\ta\nWhy?\ta\n'
    load(content, quoting="standard")
    result = load(content)
    assert (result["added"], result["reread"]) == (0, 2)
    assert driver.sql("SELECT title FROM items ORDER BY id")[0] == ('Say "hi" now',)


def test_binary_ids_that_were_read_as_text(load, driver):
    load("id,text\n\1\2,Why?\n", "bank.csv")
    pq.write_table(pa.table({"id": [b"\1\2"], "text": ["Why?"]}), "bank.parquet")
    load(Path("bank.parquet").read_bytes(), "bank.parquet")
    assert driver.sql("SELECT external_id FROM items") == [(r"\x0102",)]
