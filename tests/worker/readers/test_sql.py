import json
import os
import random
import shutil
import sqlite3
import tempfile
import traceback
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from dupwatch.db.foreign import SourceUnavailable, checked_url
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers import watermark
from dupwatch.worker.readers.sql import read_sql_items
from tests.support.mariadb import MariaDB

QUERY = "SELECT * FROM tickets WHERE subject NOT LIKE '%:spam%' -- all but spam"
TICKETS = sa.Table(
    "tickets",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("subject", sa.Text),
    sa.Column("Updated At", sa.DateTime(timezone=True)),
)


def ticket(number, minute, text="text"):
    stamp = None if minute is None else datetime(2024, 1, 1) + timedelta(minutes=minute)
    return {"id": number, "subject": text, "Updated At": stamp}


class Source:
    def __init__(self, engine, drain):
        self.engine, self.drain, self.watermark = engine, drain, None
        self.url = engine.url._replace(password=None).render_as_string()

    def put(self, *tickets):
        with self.engine.begin() as connection:
            connection.execute(TICKETS.delete().where(TICKETS.c.id.in_([row["id"] for row in tickets])))
            connection.execute(TICKETS.insert(), list(tickets))

    def read(self, query=QUERY):
        found = self.drain(read_sql_items(self.url, query, ReadOptions(), "updated_at", self.watermark))
        self.watermark = json.loads(json.dumps(found.stream.watermark))
        return found


@pytest.fixture(scope="module")
def mariadb():
    server = MariaDB()
    yield server
    server.remove()


@pytest.fixture
def mariadb_url(mariadb):
    return mariadb.new_database()


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def source(request, tmp_path, drain, monkeypatch):
    on_server = request.param != "sqlite"
    url = request.getfixturevalue(f"{request.param}_url") if on_server else f"sqlite:///{tmp_path}/my desk.db"
    engine = sa.create_engine(checked_url(url))
    monkeypatch.setenv("DUPWATCH_SOURCE_PASSWORD", engine.url.password or "")
    TICKETS.create(engine)
    yield Source(engine, drain)
    TICKETS.drop(engine)
    engine.dispose()


def test_only_changed_stretches_are_read_again(source):
    source.put(*(ticket(n, n) for n in range(3000)))
    first = source.read()
    assert (len(first.items), first.stream.partial) == (3000, False)
    assert list(source.read().texts) == ["2999"]
    source.put(
        ticket(2999, 2999, "same stamp"), ticket(5000, 7, "late"), ticket(5001, None, "none"), ticket(5002, 4000, "new")
    )
    night = source.read()
    assert {"same stamp", "late", "none", "new"} < set(night.texts.values())
    assert len(night.items) < 600 and night.stream.partial
    assert len(source.read("SELECT * FROM tickets;").items) == 3003


def test_a_transaction_open_during_the_read_is_not_lost(source):
    source.put(*(ticket(n, n) for n in range(500)))
    with source.engine.begin() as slow:
        slow.execute(TICKETS.insert(), ticket(900, 3, "slow"))
        assert "900" not in source.read().texts
    assert source.read().texts["900"] == "slow"


def test_random_late_edits_are_never_lost(source, monkeypatch):
    monkeypatch.setattr(watermark, "STAMPS_PER_STRETCH", 3)
    monkeypatch.setattr(watermark, "MOST_SPANS", 4)
    chance, truth, copy, stamps = random.Random(1), {}, {}, {}
    for night in range(25):
        for number in chance.sample(range(150), 8):
            stamps[number] = stamps.get(number, 0) + chance.randint(1, 90)
            truth[str(number)] = f"night {night}"
            source.put(ticket(number, stamps[number], truth[str(number)]))
        copy |= source.read().texts
        assert copy == truth


@pytest.mark.parametrize("query", ["SELECT nothing FROM tickets", "DELETE FROM tickets RETURNING *"])
def test_wrong_queries_are_refused_and_change_nothing(query, source):
    source.put(ticket(1, 1))
    with pytest.raises(Refused, match="query failed"):
        source.read(query)
    assert len(source.read().items) == 1


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(Refused, match="no SQLite database"):
        read_sql_items(f"sqlite:///{tmp_path}/none.db", QUERY, ReadOptions())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["postgresql://u:{}@/d?host={}", "postgresql:///d?password={}&host={}", "u:{}@{}"])
def test_a_password_in_the_url_is_refused_and_not_repeated(form, tmp_path):
    secret = "s3cret"
    with pytest.raises(Refused, match="DUPWATCH_SOURCE_PASSWORD") as caught:
        read_sql_items(form.format(secret, tmp_path), QUERY, ReadOptions())
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_the_password_reaches_the_driver_but_no_message(tmp_path, monkeypatch):
    secret, given = "p@ss:/w0rd", {}
    monkeypatch.setenv("DUPWATCH_SOURCE_PASSWORD", secret)

    def note(dialect, record, arguments, parameters):
        given.update(parameters)

    sa.event.listen(sa.Engine, "do_connect", note)
    try:
        with pytest.raises(SourceUnavailable) as caught:
            read_sql_items(f"postgresql://u@/d?host={tmp_path}", QUERY, ReadOptions())
    finally:
        sa.event.remove(sa.Engine, "do_connect", note)
    assert given["password"] == secret
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_rows_that_are_not_read_again_still_settle_the_order_of_dates(source):
    query = "SELECT tickets.*, subject AS created FROM tickets"
    source.put(ticket(0, 0, "25/12/2023"), *(ticket(number, number, "03/04/2024") for number in range(1, 500)))
    source.read(query)
    again = source.read(query)
    assert again.stream.partial
    assert {item["created_at"] for item in again.items} == {datetime(2024, 4, 3)}


def test_a_key_of_several_columns_is_watched_as_a_whole(source, drain):
    source.put(*(ticket(n, n) for n in range(300)))
    query, options = "SELECT tickets.*, 'app' AS repo FROM tickets", ReadOptions(id_column=("repo", "id"))
    first = drain(read_sql_items(source.url, query, options, "updated_at"))
    source.put(ticket(900, 7, "late"))
    night = drain(read_sql_items(source.url, query, options, "updated_at", first.stream.watermark))
    assert night.texts["app:900"] == "late" and night.stream.partial


def test_binary_ids_stay_apart(source, drain):
    files = sa.Table("files", sa.MetaData(), sa.Column("id", sa.LargeBinary), sa.Column("text", sa.Text))
    files.create(source.engine)
    keys = {b"\xff\xfe": r"\xfffe", b"\0\1": r"\x0001", b"\1\0": r"\x0100", b"T-1": "T-1", b"T-1 ": r"\x542d3120"}
    with source.engine.begin() as connection:
        connection.execute(files.insert(), [{"id": key, "text": text} for key, text in keys.items()])
    found = drain(read_sql_items(source.url, "SELECT * FROM files", ReadOptions()))
    assert found.texts == {text: text for text in keys.values()}


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_endless_dates(kind, postgres_url, drain):
    query = (
        f"SELECT id, 'a' AS text, day::{kind} AS created, day::{kind} AS updated FROM (VALUES (1, '-infinity'),"
        " (2, '2024-01-31'), (3, 'infinity'), (4, '0044-03-15 BC')) AS t(id, day)"
    )
    first = drain(read_sql_items(postgres_url, query, ReadOptions(), "updated"))
    assert [item["created_at"] is None for item in first.items] == [True, False, True]
    assert [row["id"] for row in first.rejected] == ["4"]
    assert list(drain(read_sql_items(postgres_url, query, ReadOptions(), "updated", first.stream.watermark)).texts) == [
        "3"
    ]


def test_mariadb_tells_a_wrong_call_from_a_lost_server(mariadb, mariadb_url, drain):
    with pytest.raises(Refused, match="Unknown database"):
        read_sql_items(mariadb_url + "x", "SELECT 'a' AS text", ReadOptions())
    with mariadb.connect() as conn, conn.cursor() as cursor:
        conn.select_db(mariadb_url.rpartition("/")[2])
        cursor.execute("CREATE TABLE t (text TEXT, created DATETIME(6))")
        cursor.execute("INSERT INTO t VALUES ('100% 😀', '0000-00-00')")
        (item,) = drain(read_sql_items(mariadb_url, "SELECT * FROM t WHERE text LIKE '100%'", ReadOptions())).items
        assert (item["title"], item["created_at"]) == ("100% 😀", None)
        cursor.execute("LOCK TABLES t WRITE")
        with pytest.raises(SourceUnavailable, match="Lock wait timeout"):
            read_sql_items(f"{mariadb_url}?init_command=SET lock_wait_timeout=0", "SELECT * FROM t", ReadOptions())


@pytest.mark.parametrize("with_log", [False, True])
def test_sqlite_in_wal_mode_in_a_read_only_folder(with_log, drain):
    with closing(sqlite3.connect("live.db", autocommit=True)) as live, tempfile.TemporaryDirectory() as folder:
        live.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (id, text); INSERT INTO t VALUES (1, 'a')")
        url = f"sqlite:///{folder}/live.db"
        expected = drain(read_sql_items("sqlite:///live.db", "SELECT * FROM t", ReadOptions())).texts
        if not with_log:
            live.close()
        for name in ["live.db", "live.db-wal"][: 1 + with_log]:
            Path(shutil.copy(name, folder)).chmod(0o444)
        Path(folder).chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # Nothing is read-only to root.
        try:
            assert drain(read_sql_items(url, "SELECT * FROM t", ReadOptions())).texts == expected == {"1": "a"}
        finally:
            os.seteuid(user)
        assert len(list(Path(folder).iterdir())) == 1 + with_log
