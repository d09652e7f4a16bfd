import csv
import io
import json
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dupwatch.lookup import exporting
from dupwatch.lookup.exporting import Column, write_csv, write_rows
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.items import read_items

TEXTS = ["=1+1", " @SUM(A1)", "-2+3", "-5", "007", "한글,\r줄", "{=A1}", "<r><t>x</r>", "http://a.example"]
STAMP = datetime(2024, 1, 31, 17, 20)


def table(texts=TEXTS):
    return pa.table(
        {"text": texts, "probability": [0.5] * (len(texts) - 1) + [float("nan")], "at": [STAMP] * len(texts)}
    )


def export(path, rows):
    assert write_rows(path, rows.schema, rows.to_batches(2)) == len(rows)
    return path


def test_csv_holds_no_formula(tmp_path):
    with export(tmp_path / "a.csv", table()).open(encoding="utf-8-sig", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == ["'" + text for text in TEXTS[:3]] + TEXTS[3:]


def test_a_terminal_gets_no_control_codes():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    columns = [Column("text", verbatim=True), Column("probability"), Column("at")]
    write_csv(screen := Terminal(), columns, [("\x1b[2Jhello", float("nan"), STAMP)])
    assert screen.getvalue() == "text,probability,at\n\ufffd[2Jhello,,2024-01-31 17:20:00\n"


def test_jsonl_and_parquet_are_exact(tmp_path):
    rows = [json.loads(line) for line in export(tmp_path / "a.jsonl", table()).read_bytes().splitlines()]
    assert [row["text"] for row in rows] == TEXTS
    assert (rows[-1]["probability"], rows[-1]["at"]) == (None, "2024-01-31T17:20:00")
    stored = pq.read_table(export(tmp_path / "a.parquet", table())).to_pydict()
    assert (stored["text"], stored["at"][0]) == (TEXTS, STAMP.replace(tzinfo=UTC))


def test_xlsx_cells_are_text(tmp_path):
    texts = [text.replace("\r", "\n") for text in TEXTS]
    rows = list(openpyxl.load_workbook(export(tmp_path / "a.xlsx", table(texts))).active)[1:]
    assert [(row[0].value, row[0].data_type) for row in rows] == [(text, "s") for text in texts]
    assert [cell.value for cell in rows[0][1:]] == [0.5, STAMP]


def test_an_exported_workbook_reads_back(tmp_path, drain):
    texts = [*TEXTS, "a\x1b[0m _x000D_"]
    path = export(tmp_path / "a.xlsx", table(texts))
    assert list(drain(read_items(str(path), ReadOptions())).texts.values()) == texts


def test_xlsx_limits_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "SHEET_ROWS", 4)
    long = "😀" * 16_000 + "log" * 5_000
    book = openpyxl.load_workbook(export(tmp_path / "a.xlsx", table(["a", "b", "c", "d", long])))
    assert [row[0] for name in ("rows", "rows 2") for row in book[name].values][:6] == ["text", *"abc", "text", "d"]
    assert "'long texts', record 5" in book["rows 2"]["A3"].value
    assert "".join(row[3] for row in book["long texts"].values if row[0] == 5) == long


@pytest.mark.parametrize("extension", exporting.WRITERS)
def test_a_failed_export_keeps_the_old_file(extension, tmp_path):
    def failing():
        yield from table().to_batches()
        raise ConnectionError

    path = export(tmp_path / f"a{extension}", table().slice(0, 0))
    before = path.read_bytes()
    with pytest.raises(ConnectionError):
        write_rows(path, table().schema, failing())
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "a.csv").touch(0o600)
    assert export(path, table()).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "message"), [("a.pdf", "should end in"), ("none/a.csv", "No such file")])
def test_wrong_targets(name, message, tmp_path):
    with pytest.raises(Refused, match=message):
        export(tmp_path / name, table())
