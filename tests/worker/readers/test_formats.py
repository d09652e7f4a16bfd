import csv
import gzip
import io
import json
import random
import subprocess
import sys
import tempfile
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats import records
from dupwatch.worker.readers.items import items_from_records, read_items
from tests.support.driving import ROOT

TEXTS = {"007": 'Café, "crème"; why?', "7": "NA", "9007199254740993": "비밀번호\n변경", "x": "null"}
ROWS = [["id", "text"], *map(list, TEXTS.items())]
RECORDS = [{"id": key, "text": text} for key, text in TEXTS.items()]


def as_csv(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def as_parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


FILES = {
    "items.csv": as_csv().encode(),
    "items.tsv": as_csv(delimiter="\t").encode(),
    "items.txt": as_csv(delimiter="\t").encode("utf-16"),
    "items.json": json.dumps(RECORDS, indent=1).encode(),
    "items.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "items.XLSX": as_xlsx(items=ROWS),
    "items.parquet": as_parquet(pa.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_reads_alike_plain_packed_and_piped(name, read, drain, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for found in read(FILES[name], name), read(gzip.compress(FILES[name]), name + ".gz"):
        assert (found.texts, found.rejected, found.stream.source) == (TEXTS, [], "items")
    del found
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert drain(read_items("-", ReadOptions())).texts == TEXTS
    assert not list(tmp_path.glob("dupwatch-*"))


@pytest.mark.parametrize(
    "content",
    [
        as_csv().encode("utf-8-sig"),
        as_csv().encode("utf-16"),
        as_csv(delimiter=";"),
        as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
        "sep=;\n" + as_csv(delimiter=";"),
        "Questions\n\n" + as_csv(),
        "Title,Monthly export\nCreated,2024-01-01\n\n" + as_csv(),
        as_csv([[" ID ", "Text "], [], ["", ""], ["  "], *ROWS[1:], ["", "", ""]]),
        as_csv([["", *row, ""] for row in ROWS]),
        as_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    ],
)
def test_csv_as_people_save_it(content, read):
    found = read(content)
    assert (found.texts, found.rejected) == (TEXTS, [])


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"count": 4, "tags": ["a"], "results": RECORDS}),
        json.dumps({key: {str(n): row[key] for n, row in enumerate(RECORDS)} for key in ("id", "text")}),
        FILES["items.jsonl"],
    ],
)
def test_json_layouts(content, read):
    assert read(content, "items.json").texts == TEXTS


def test_json_records_may_straddle_chunks(read, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_CHARACTERS", 7)
    assert read(FILES["items.json"], "items.json").texts == TEXTS


def test_json_numbers_nested_keys_and_late_scopes(read):
    lines = [
        '{"id": 9007199254740993, "fields": {"summary": "a"}}',
        '{"id": 12.0, "fields": {"summary": "b"}, "scope": 3}',
    ]
    found = read("\n".join(lines), "items.jsonl", text_columns=("fields.summary",))
    assert [(row["id"], row["scope"]) for row in found.items] == [("9007199254740993", ""), ("12", "3")]


def test_plain_text_is_one_item_a_line(read):
    found = read('Question\r\n"Why, though?\r\n\r\nNA\n', "items.txt")
    assert [(row["line"], row["title"]) for row in found.items] == [(1, "Question"), (2, '"Why, though?'), (4, "NA")]


def test_a_lone_column_keeps_its_commas(read):
    assert list(read('text\nWell, why?\n"Yes, no"\n').texts.values()) == ["Well, why?", "Yes, no"]


def test_a_data_row_is_not_taken_for_the_header(read):
    assert list(read("text,kind,part\nWhy?,question,body\n").texts.values()) == ["Why?"]
    with pytest.raises(Refused, match="'Nr', 'Aufgabe', 'Art'.*--text-column"):
        read("Nr,Aufgabe,Art\n1,Warum?,question\n2,Wie?,task\n")


def test_texts_that_look_like_headers_stay_texts(read):
    ticket = "See:\n\n||Key||Summary||Description||\n|1|a|b|"
    assert read(as_csv([["id", "text"], [1, ticket], [2, "b"]])).texts == {"1": ticket, "2": "b"}
    assert list(read("text\nWhy?\nHello, question\n").texts.values()) == ["Why?", "Hello, question"]
    assert len(read("[urgent] Why?\nHello, question\nHow?\n", "no extension").items) == 3


def test_joined_files_may_repeat_their_header(read):
    assert read("\ufeffid,text\n1,a\n\ufeffid,text\n2,text\n").texts == {"1": "a", "2": "text"}


def test_quotes_from_a_writer_that_quotes_nothing(read):
    assert read('id\ttext\n1\t"Save" is grey\n2\tA 5" disk\n').texts == {"1": '"Save" is grey', "2": 'A 5" disk'}


@pytest.mark.parametrize(("text", "encoding"), [("Café – why?", "cp1252"), ("비밀번호", "cp949"), ("a", "utf-16-le")])
def test_legacy_encodings_need_the_option(text, encoding, read):
    content = f"id,text\n1,{text}\n".encode(encoding)
    assert read(content, encoding=encoding).texts == {"1": text}
    with pytest.raises(Refused, match="--encoding"):
        read(content)


def test_workbook_with_a_title_numbers_dates_and_notes(read):
    rows = {2: [None, "Export"], 4: [None, "ID", "Question", "Created"], 5: [None, 12, 1984, datetime(2024, 2, 1, 9)]}
    (item,) = read(as_xlsx(notes=[["Read me"]], empty=[], bank=rows), "items.xlsx").items
    assert (item["line"], item["id"], item["title"], item["created_at"]) == (6, "12", "1984", datetime(2024, 2, 1, 9))


def test_two_likely_sheets_need_a_choice(read):
    content = as_xlsx(May=ROWS, June=ROWS[:2])
    assert list(read(content, "items.xlsx", sheet="june").texts) == ["007"]
    with pytest.raises(Refused, match="'May' or 'June'.*--sheet"):
        read(content, "items.xlsx")


def test_folder_of_parts(tmp_path, drain):
    stamp = pa.array([datetime(2024, 1, 1, 12, tzinfo=UTC)], pa.timestamp("ns", "Asia/Seoul"))
    for number, scope in enumerate(["007", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"]):
        (part := tmp_path / f"scope={scope}").mkdir()
        pq.write_table(pa.table({"id": [number], "text": ["a"], "created": stamp}), part / "part-0.snappy.parquet")
        (part / ".part-0.snappy.parquet.crc").write_text("x")
    (tmp_path / "_SUCCESS").touch()
    items = drain(read_items(str(tmp_path), ReadOptions())).items
    assert [(row["line"], row["id"], row["scope"]) for row in items] == [(1, "0", "007"), (2, "1", ""), (3, "2", "a/b")]
    assert items[0]["created_at"] == datetime(2024, 1, 1, 12)
    (tmp_path / "README").write_text("These are the parts.")
    with pytest.raises(Refused, match="README is .*not Parquet"):
        read_items(str(tmp_path), ReadOptions())
    (tmp_path / "_temporary").mkdir()
    with pytest.raises(Refused, match="not finished"):
        read_items(str(tmp_path), ReadOptions())


@pytest.mark.parametrize(
    ("mark", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi"), ("_delta_log/0.json", "Delta")],
)
@pytest.mark.parametrize("named", [".", "table", "table/data", "table/data/day=1"])
def test_tables_with_a_log_are_refused(mark, kind, named, tmp_path):
    for name in mark, "data/day=1/0.parquet":
        (path := tmp_path / "table" / name).parent.mkdir(parents=True)
        path.write_bytes(FILES["items.parquet"])
    with pytest.raises(Refused, match=f"{kind} table.*superseded"):
        read_items(named, ReadOptions())


def as_spark_csv(texts):
    def field(text):
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if set(text) & set('",\r\n') else text

    return "id,text\n" + "".join(f"{number},{field(text)}\n" for number, text in enumerate(texts))


def test_folder_of_text_parts_with_escaped_quotes(tmp_path, drain):
    texts = ['Say "hi", then go', "C:\\dir", "a, C:\\dir\\", '27"', 'two\n"lines"']
    (tmp_path / "scope=web").mkdir()
    (tmp_path / "scope=web" / "part-00000.csv").write_text(as_spark_csv(texts))
    (tmp_path / "scope=web" / "part-00001.csv").touch()
    items = drain(read_items(str(tmp_path), ReadOptions())).items
    assert [(item["title"], item["scope"]) for item in items] == [(text, "web") for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", 'id,text\n1,a\n2,"open\n3,c\n', "line 3 is never closed"),
        ("a.csv", 'id,text\n1,"open\n2,b\n3,"c"\n4,d\n', "line 2 is never closed"),
        ("a.csv", "id,text,scope\n1,a,x\n2,b,x\n3,c", "line 4.*truncated"),
        ("a.csv", "id,text\n1,a,b\n2,a,b\n3,c\n", "2 of 3 rows were rejected"),
        ("a.csv", "id,text\n" + "".join(f"{n},\n" for n in range(50)), "50 of 50 rows.*blank text"),
        ("a.csv.gz", gzip.compress(FILES["items.csv"])[:-12], "truncated"),
        ("a.json", FILES["items.json"][:-1], "truncated"),
        ("a.json", FILES["items.json"] * 2, "more follows"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", FILES["items.jsonl"][:-5], "truncated"),
        ("a.parquet", FILES["items.parquet"][:-20], "truncated"),
        ("a.xlsx", FILES["items.XLSX"][:-200], "truncated"),
        ("a.xlsx", as_xlsx(a={0: ["text"], 1_000_000: [None] * 16_000 + ["x"]}), "stray cell"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_their_cause(name, content, cause, read):
    with pytest.raises(Refused, match=cause):
        read(content, name)


def test_missing_file(tmp_path):
    with pytest.raises(Refused, match="cannot read .*No such file"):
        read_items(str(tmp_path / "none.csv"), ReadOptions())


def test_size_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "ROW_CHARACTERS", 1000)
    monkeypatch.setattr(limits, "BLANK_LINES", 1000)
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1000)
    for row in "a" * 2000, '"' + "a\n" * 1000 + '"':
        with pytest.raises(Refused, match="line 2 is over the limit"):
            read(f"text\n{row}\n")
    with pytest.raises(Refused, match="a row is over the limit"):
        read(as_parquet(pa.table({"text": ["a", "b", random.Random(0).randbytes(600_000).hex()]})), "a.parquet")
    with pytest.raises(Refused, match="blank lines"):
        read("text\n" + "\n" * 2000)
    huge = "a" * 5_000_000
    for name, content in {
        "a.gz": gzip.compress(huge.encode()),
        "a.parquet": as_parquet(pa.table({"text": [huge]}), compression="zstd"),
    }.items():
        with pytest.raises(Refused, match="unpacks to"):
            read(content, name)


def test_empty_inputs_are_not_bad(read, drain):
    assert read("id,text\n").items == read("[]", "a.json").items == []
    assert drain(items_from_records([], ReadOptions())).items == []


def test_reading_does_not_import_pandas(saved):
    code = "import sys; from dupwatch.worker.readers.items import *\n"
    code += "for path in sys.argv[1:]: list(read_items(path, ReadOptions()))\nsys.exit('pandas' in sys.modules)"
    paths = [saved(FILES[name], name) for name in ("items.csv", "items.parquet")]
    subprocess.run([sys.executable, "-c", code, *paths], check=True, cwd=ROOT)


seeded = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@seeded
@given(st.lists(st.text(' ,;\t"\r\n\\é한a').map(lambda text: text + "?"), max_size=6), st.sampled_from(",;\t|"))
def test_any_text_survives_csv(read, texts, separator):
    found = read(as_csv([["id", "text"], *enumerate(texts)], delimiter=separator))
    assert list(found.texts.values()) == texts


@seeded
@given(st.sampled_from(sorted(FILES)), st.integers(0, 10**6), st.binary(max_size=3), st.integers(0, 9))
def test_damage_is_read_or_refused_but_never_crashes(read, name, place, junk, lost):
    content = FILES[name]
    at = place % len(content)
    try:
        found = read(content[:at] + junk + content[at + lost :], name)
    except Refused:
        return
    assert len(found.texts) == len(found.items)
    assert not any("\0" in key + text for key, text in found.texts.items())


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("stray.tsv", "id\ttext", "{n}\t{text}"),
        ("stray.csv", "id,text", "Q-{n},{text}"),
        ("stray.csv", "text,id", "{text},{n}"),
        ("stray.csv", "id,title,body", "{n},{text},It fails"),
        ("stray.tsv", "title\tbody", "{text}\tIt fails"),
    ],
)
def test_a_stray_quote_does_not_swallow_rows(read, name, header, row):
    texts = ["Login fails", '"Save button is grey', "Map is blank", 'Does it fit a 27"', "Export stops"]
    content = "\n".join([header, *(row.format(n=n, text=text) for n, text in enumerate(texts, 8))])
    with pytest.raises(Refused, match="line 3 runs on to line 5.*--quoting none"):
        read(content, name)
    assert [item["title"] for item in read(content, name, quoting="none").items] == texts
    assert len(read(content, name, quoting="standard").items) == 3


@pytest.mark.parametrize(
    "text", ["Hi,\nit fails, again\nThanks,Bob", "It fails for:\n1,one\nand others", "Total 1,000\nor 2, maybe"]
)
def test_a_text_of_several_lines_is_not_taken_for_rows(read, text):
    assert read(f'id,text\n7,"{text}"\n').texts == {"7": text}
    assert len(read(f'title,body\nHelp,"{text}"\n').items) == 1


@seeded
@given(st.lists(st.text(' ,"\n\\a').map(lambda text: f'say "{text}" now'), min_size=1, max_size=6))
def test_any_text_survives_sparks_csv(read, texts):
    assert list(read(as_spark_csv(texts), quoting="backslash").texts.values()) == texts
