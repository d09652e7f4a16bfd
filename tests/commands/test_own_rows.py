"""`run --output`, `--drop-duplicates`, and the columns that `score` keeps."""

import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dupwatch.worker.config.errors import Refused
from tests.support.calling import call, cells_of, parsed, save

RESET, AGAIN, INVOICE = "How do I reset my password?", "How can I reset my password?", "Where is my invoice?"
ADDED = ["duplicate_of", "cluster_id", "probability", "reason"]
MESSY = f"""id,text,note,Label,Label
=a,{RESET},-5 + 3,007,NA
b,{INVOICE}," two\r\nlines, ""quoted"" ",1.50,
c,{AGAIN},=A1,,@x
d,,no text,,
b,{INVOICE},the same row again,,
e,Can I pay by card?,short
f,Is there an app?,,,
"""


def test_a_csv_comes_back_whole_with_the_findings_and_then_without_its_duplicates():
    own = parsed(MESSY)
    own[6] += ["", ""]
    call("run", save("in.csv", MESSY), "--output", "out.csv")
    header, *rows = cells_of("out.csv")
    assert [header[:5], *(row[:5] for row in rows)] == own
    assert header[5:] == ADDED
    assert [row[5] for row in rows] == ["", "", "'=a", "", "b", "", ""]
    assert rows[0][6] == rows[2][6] != ""
    assert float(rows[2][7]) > 0.5
    assert [rows[3][8], rows[5][8]] == ["rejected: blank text", "rejected: 3 fields where the header has 5"]

    report = json.loads(call("run", "in.csv", "--output", "clean.csv", "--drop-duplicates", "--json"))["output"]
    assert cells_of("clean.csv") == [row for place, row in enumerate(own) if place not in (3, 5)]
    assert (report["rows"], report["dropped"]) == (5, 2)

    call("run", "in.csv", "--output", "out.parquet")
    first = pq.read_table("out.parquet").to_pylist()[0]
    assert (first["Label"], first["Label.1"], first["duplicate_of"]) == ("007", "NA", None)


def test_json_keeps_its_numbers_and_nesting_and_is_guarded_in_a_csv():
    first = f'{{"id": 12345678901234567890, "text": "{RESET}", "price": 1.10, "=x": "=1", "meta": {{"tags": [1, "a"]}}'
    second = f'{{"id": 2, "text": "{AGAIN}", "price": -1e5, "=x": null, "meta": {{}}, "reason": true}}'
    save("in.jsonl", f'{first}, "reason": null}}\n{second}\n{{broken\n')
    call("run", "in.jsonl", "--output", "out.jsonl")
    lines = Path("out.jsonl").read_text().splitlines()
    assert lines[0].startswith(first) and lines[1].startswith(second[:-1])
    assert list(json.loads(lines[1]))[6:] == [*ADDED[:3], "dupwatch_reason"]
    assert json.loads(lines[2])["text"] == "{broken"

    call("run", "in.jsonl", "--output", "out.csv")
    header, one, two, _ = cells_of("out.csv")
    assert (header[3], one[2:5], two[2]) == ("'=x", ["1.10", "'=1", '{"tags": [1, "a"]}'], "-1e5")
    call("run", "in.jsonl", "--output", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][:3] == ("12345678901234567890", RESET, 1.1)
    call("run", "in.jsonl", "--output", "out.parquet")
    assert pq.read_table("out.parquet")["price"].to_pylist() == [1.1, -1e5, None]


def test_parquet_keeps_its_types():
    at = datetime(2024, 1, 31, 17, 20)
    table = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int16()),
            "text": pa.array([RESET, AGAIN, INVOICE]).dictionary_encode(),
            "local": pa.array([at] * 3, pa.timestamp("ms")),
            "zoned": pa.array([at.replace(tzinfo=ZoneInfo("Asia/Seoul"))] * 3),
            "price": [Decimal("1.10"), None, Decimal("2.00")],
            "share": pa.array([0.1, 1.0, None], pa.float32()),
            "tags": [["a"], [], None],
            "raw": [b"\xff", b"", None],
        }
    )
    pq.write_table(table, "in.parquet")
    call("run", "in.parquet", "--output", "out.parquet", "--drop-duplicates")
    written = pq.read_table("out.parquet")
    assert (written.schema, written.to_pylist()) == (table.schema, table.take([0, 2]).to_pylist())
    for name in "out.csv", "out.xlsx", "out.jsonl":
        call("run", "in.parquet", "--output", name)
    assert cells_of("out.csv")[1][4:7] == ["1.10", "0.1", '["a"]']


def test_a_workbook_keeps_the_kind_of_each_cell():
    rows = [("id", "text", "mixed", "due"), (7, RESET, "007", date(2024, 1, 31)), (8, AGAIN, 1.5, None)]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("in.xlsx")
    for name in "out.xlsx", "out.csv", "out.parquet":
        call("run", "in.xlsx", "--output", name)
    written = [row[:5] for row in openpyxl.load_workbook("out.xlsx").active.values][1:]
    assert written == [(7, RESET, "007", datetime(2024, 1, 31), None), (8, AGAIN, 1.5, None, "7")]
    assert cells_of("out.csv")[1][:4] == ["7", RESET, "007", "2024-01-31"]
    assert pq.read_table("out.parquet")["due"].to_pylist() == [date(2024, 1, 31), None]


def test_a_csv_with_no_header_is_given_none():
    save("in.csv", f"1,{RESET}\n2,{AGAIN}\n3,{INVOICE}\n")
    call("run", "in.csv", "--no-header", "--text-column", 2, "--output", "clean.csv", "--drop-duplicates")
    assert cells_of("clean.csv") == [["1", RESET], ["3", INVOICE]]


def test_rows_with_no_ids_find_their_items_in_a_later_nights_file():
    texts = [RESET, INVOICE, "Is there an app?", "Can I pay by card?"]
    call("run", save("export-2026-01-01.txt", "\n".join(texts)))
    later = save("export-2026-01-02.txt", "\n".join([*texts, AGAIN, INVOICE]))
    call("run", later, "--output", "clean.csv", "--drop-duplicates")
    assert cells_of("clean.csv") == [[text] for text in ["text", *texts]]


def test_a_row_is_dropped_for_another_files_item_but_not_for_its_own_former_self():
    call("run", save("bank.txt", f"{INVOICE}\n"))
    call("run", save("new.txt", f"{RESET}\n"))
    said = call("run", save("new.txt", f"{AGAIN}\n{INVOICE}\n{AGAIN}\n"), "--output", "clean.csv", "--drop-duplicates")
    assert cells_of("clean.csv") == [["text"], [AGAIN]]
    assert "left out 2 duplicates" in said and "For 1 of those" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.csv", "--output", "./in.csv"], "would change the input"),
        (["in.csv", "--output", "link.csv"], "would change the input"),
        (["parts", "--output", "parts/out.parquet"], "would change the input"),
        (["in.csv", "--output", "out.pdf"], "should end in"),
        (["in.csv", "--output", "none/out.csv"], "no file can be created"),
        (["in.csv", "--drop-duplicates"], "needs --output"),
    ],
)
def test_a_wrong_output_is_refused_before_anything_is_stored(arguments, message):
    Path("link.csv").symlink_to(save("in.csv", MESSY))
    Path("parts").mkdir()
    with pytest.raises(Refused, match=message):
        call("run", *arguments)
    assert cells_of("in.csv") == parsed(MESSY)
    with pytest.raises(Refused, match="no collection"):
        call("check", RESET)


def test_score_keeps_the_other_columns_after_its_own():
    pairs = save("pairs.csv", f"pair,question1,reason,question2\n007,{RESET},-5 + 3,{AGAIN}\n008,,blank,{AGAIN}\n")
    header, *rows = parsed(call("score", pairs))
    assert header == ["question1", "question2", "probability", "flagged", "reason", "pair", "input_reason"]
    assert [[row[3], *row[5:]] for row in rows] == [["1", "007", "-5 + 3"], ["0", "008", "blank"]]
