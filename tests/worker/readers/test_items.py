import json
from dataclasses import asdict
from datetime import datetime

import pytest

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers import batches
from dupwatch.worker.readers.items import items_from_records


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (
            "Summary,Issue key,Issue id,Description,Created,Labels,Labels",
            ["Issue key", "Summary", "Description", "Created"],
        ),
        ("questionId,QUESTION,subject,tenant,true_group", ["questionId", "QUESTION"]),
        ("id,subject,text,Scope", ["id", "subject", "text", "Scope"]),
        ("id,stem,Option A,Option B,answer", ["id", "stem", "Option A", "Option B"]),
        ("user_id,text", ["text"]),
    ],
)
def test_usual_columns(header, expected, read):
    assert sum(read(header + "\n").stream.columns.values(), []) == expected


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("id,text,question", {}, "'text' or 'question'.*--text-column"),
        ("id,text,text", {"text_columns": ("text",)}, "2 columns are named"),
        ("ticket_id,question_id,text", {}, "--id-column"),
        ("faq_id,text", {}, "--id-column"),
        ("id,text", {"scope_column": "tenant"}, "no column is named 'tenant'.*'id', 'text'"),
        ("question1,question2", {}, "labels import"),
        ("id,text,true_group", {"scope_column": "true_group"}, "never read"),
    ],
)
def test_unclear_columns_are_refused(header, options, message, read):
    with pytest.raises(Refused, match=message):
        read(header + "\n", **options)


def test_named_columns_survive_json(read):
    options = ReadOptions(id_column="nr", text_columns=("Frage", "a", "b"), scope_column="kurs", created_column="")
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options
    (item,) = read("Nr,Frage,A,B,Kurs,created\n1,Wo?,hier,dort, 3.0 ,never\n", **asdict(options)).items
    assert list(item.values()) == [2, "1", "3", "Wo?", "hier\ndort", None]


def test_records_with_options_or_only_a_body(drain):
    records = [{"id": 1, "title": "Pick", "options": ["x", "y"]}, {"id": 2, "title": None, "body": "Only this"}]
    found = drain(items_from_records(records, ReadOptions()))
    assert [(row["title"], row["body"]) for row in found.items] == [("Pick", "x\ny"), ("", "Only this")]


def test_bad_rows_are_rejected_with_line_and_cause(read):
    lines = ['1,"two\nlines"', '1,"two\nlines"', "1,other", "2, \u200b", ",no id", "3,a,b", "1.23457E+15,rounded"]
    lines += ["x" * 1001 + ",long id", "4," + "a" * 1_000_001, *(f"{n}.0,a\0b" for n in range(10, 20))]
    found = read("\n".join(["id,text", *lines]))
    assert found.texts == {"1": "two\nlines"} | {str(n): "ab" for n in range(10, 20)}
    expected = [(6, "1", "line 2"), (7, "2", "blank text"), (8, None, "blank id"), (9, None, "3 fields")]
    expected += [(10, None, "lost digits"), (11, None, "1,000 bytes"), (12, "4", "1,000,000")]
    for row, (line, item_id, cause) in zip(found.rejected, expected, strict=True):
        assert (row["line"], row["id"]) == (line, item_id)
        assert cause in row["cause"] and len(row["excerpt"]) <= 200


def test_bad_json_lines_are_rejected(read):
    found = read('{"text": "a"}\n{oops\n{"text": "\\ud83d"}\n{"text": "b"}\n', "a.jsonl")
    assert ([row["line"] for row in found.items], [row["line"] for row in found.rejected]) == ([1, 4], [2, 3])


def test_a_few_blank_texts_are_no_bad_file(read):
    found = read("id,text\n1,\n2, \n3,\n4,Why?\n")
    assert (found.texts, len(found.rejected)) == ({"4": "Why?"}, 3)


def test_made_ids_do_not_depend_on_position_or_format(read):
    first = read("text\nb\na\nb\n").texts
    assert len(first) == 3
    again = read('["new", "a", "b", "b"]', "items.json").texts
    assert first.items() < again.items()
    assert not first.keys() & read("text\nb\na\nb\n", source="other").texts.keys()


def test_batches_are_bounded_and_ids_unique_across_them(read, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 500_000)
    log = "at Main.run\n" * 20_000
    found = read("id,text\n" + "".join(f'{n % 7},"{log}"\n' for n in range(9)))
    assert [len(batch.items) for batch in found.batches] == [3, 3, 1]
    assert set(found.texts.values()) == {log}


def dates_of(read, *spellings, **options):
    found = read("text\tcreated\n" + "".join(f"a\t{date}\n" for date in spellings), **options)
    return [row["created_at"] for row in found.items]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31T17:20:00Z",
        "2024-02-01 02:20+09:00",
        "2024-01-31 17:20:00 UTC",
        "2024-01-31 12:20:00 EST",
        "31/01/2024 17:20",
        "1/31/24 5:20 PM",
        "31.01.2024 17:20",
        "2024/01/31 17:20",
        "2024. 1. 31. 17:20",
        "31/Jan/24 5:20 PM",
        "January 31st, 2024 17:20",
        "Wed, 31 Jan 2024 22:50:00 +0530",
        "Wed Jan 31 2024 19:20:00 GMT+0200 (Eastern European Standard Time)",
        "45322.7222222",
        "1706721600",
        "1706721600000",
    ],
)
def test_date_spellings(spelling, read):
    assert dates_of(read, spelling) == [datetime(2024, 1, 31, 17, 20)]


def test_day_or_month_first_is_never_guessed(read):
    assert dates_of(read, "01/02/2024", "13/02/2024")[0] == datetime(2024, 2, 1)
    assert dates_of(read, "01/02/2024", "02/13/2024")[0] == datetime(2024, 1, 2)
    assert dates_of(read, "01/02/2024", date_order="dmy") == [datetime(2024, 2, 1)]
    for others in [], ["13/02/2024", "02/13/2024"]:
        with pytest.raises(Refused, match="line 2.*01/02/2024.*--date-order"):
            dates_of(read, "01/02/2024", *others)


def test_missing_dates_load_and_wrong_ones_do_not(read):
    assert dates_of(read, "", "NULL", "N/A", "Monday", "2024-02-30") == [None] * 3


@pytest.mark.parametrize(
    ("header", "day"),
    [
        ("Résumé,Clé de ticket,ID de ticket,Création,Description", "03/févr./25 9:10 PM"),
        ("Resumen,Clave de incidencia,ID de la incidencia,Creada,Descripción", "03/feb/25 9:10 p. m."),
        ("Zusammenfassung,Vorgangsschlüssel,Vorgangs-ID,Erstellt,Beschreibung", "3. Februar 2025 21:10"),
        ("Resumo,Chave do item,ID do item,Criado,Descrição", "03/fev/25 9:10 PM"),
        ("要約,課題キー,課題 ID,作成日,説明", "03/2月/25 9:10 午後"),
    ],
)
def test_trackers_in_other_languages(header, day, read):
    found = read(f"{header}\nExport vide,AB-1,10001,{day},Voir la capture.\n")
    assert list(found.items[0].values()) == [
        2,
        "AB-1",
        "",
        "Export vide",
        "Voir la capture.",
        datetime(2025, 2, 3, 21, 10),
    ]
    assert found.stream.left_out == [header.split(",")[2]]


def test_a_likely_date_column_that_cannot_be_read_is_left_out(read):
    assert read("Titre,Création\nExport vide,hier\n").stream.left_out == ["Création"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("Questions,Answers\nWhy?,So.", ["Questions"]),
        ("Subject,Questions\nBiology,Why?", ["Questions"]),
        ("Summary,Description,Questions\nIt fails,See below,None yet", ["Summary", "Description"]),
        ("title,questions\nFirst quiz,12", ["title"]),
        ("Ticket Title,Description\nIt fails,See below", ["Ticket Title", "Description"]),
        ("Name,Status,Resolution,Message\nAnn Lee,In progress,Sent a new link,It fails", ["Message"]),
    ],
)
def test_plurals_and_longer_names(content, texts, read):
    columns = read(content).stream.columns
    assert columns["title"] + columns["body"] == texts


@pytest.mark.parametrize("title", ["Vienti on tyhjä", "ส่งออกไม่ได้"])
def test_a_body_is_not_read_alone_beside_a_likely_title(title, read):
    with pytest.raises(Refused, match="--text-column Yhteenveto --text-column Description"):
        read(f"Yhteenveto,Description\n{title},Katso kuva.\n")


@pytest.mark.parametrize("word", ["object", "subject"])
def test_a_file_with_no_header(word, read):
    content = f"Which part does the action?,{word},verb,A,7\nWhat is the capital of Peru?,Lima,Quito,A,8\n"
    with pytest.raises(Refused, match="--no-header"):
        read(content)
    assert [item["body"] for item in read(content, no_header=True).items] == [f"{word}\nverb", "Lima\nQuito"]
    named = read("7;It fails, again\n8;No sound\n", no_header=True, id_column="1", text_columns=("2",))
    assert named.texts == {"7": "It fails, again", "8": "No sound"}


def test_a_key_of_several_columns(read):
    found = read("repo,number,title\napp,7,a\nsite,7.0,b\na:b,c,c\na,b:c,d\n,9,e\n", id_column=("repo", "number"))
    assert found.texts == {"app:7": "a", "site:7": "b", r"a\:b:c": "c", r"a:b\:c": "d"}
    assert [row["cause"] for row in found.rejected] == ["blank id"]


def test_rows_that_lack_only_their_text_are_counted(read):
    found = read("category,question\nBilling,How?\nBilling,\n,\n\nLogin, \nLogin,Why?\n")
    assert (len(found.items), [row["line"] for row in found.rejected]) == (2, [3, 6])
