"""A store beside an application's own tables, behind PgBouncer, and in databases that will not do."""

import json
import lzma
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from dupwatch.db.store import Store, StoreError
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings, load_settings
from tests.releases.stores import FOLDER
from tests.support.driving import Driver, dupwatch
from tests.support.servers import PgBouncer

TEXTS = {"1": "How do I reset my password?", "2": "How can I reset my password?", "3": "Where is my invoice?"}
THEIRS = "CREATE TABLE items (id text, text text); INSERT INTO items VALUES ('9', 'Where is my invoice?')"


def run(url, statement):
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as conn:
        cursor = conn.execute(statement)
        return cursor.fetchall() if cursor.description else None


def names_in(url, schema):
    return {name for (name,) in run(url, f"SELECT relname FROM pg_class WHERE relnamespace = '{schema}'::regnamespace")}


@pytest.fixture
def pgbouncer(postgres):
    server = PgBouncer(postgres, sessions=3)
    yield server
    server.stop()


def test_a_night_through_pgbouncer_in_a_schema_leaves_the_application_as_it_was(postgres_url, pgbouncer, tmp_path):
    url = pgbouncer.url_for(postgres_url)
    run(url, THEIRS)
    names = "{search_path,idle_in_transaction_session_timeout,jit}"
    session = f"SELECT current_setting(name) FROM unnest(CAST('{names}' AS text[])) name"
    before = run(url, session)
    settings = Settings(database_url=url, database_schema='Dup "watch" 100%', judge=False, cache_folder=tmp_path)
    with closing(settings.open_store()) as store:
        driver = Driver(store, settings)
        driver.ingest(TEXTS)
        driver.finish(driver.submit("ingest", url=url, query="SELECT * FROM items"))
        driver.dedup()
        assert driver.flags() == {"2": "1", "9": "3"}
        assert driver.sql(session)[1:] == [("2min",), ("off",)]

    assert names_in(url, "public") == {"items"}
    assert run(url, "SELECT id FROM items") == [("9",)]
    assert len(run(url, 'SELECT * FROM "Dup ""watch"" 100%".flagged_duplicates')) == 2
    assert [run(url, session) for _ in range(3)] == [before] * 3


def test_first_uses_at_the_same_time_create_the_schema_once(postgres_url):
    with ThreadPoolExecutor(3) as pool:
        for store in list(pool.map(lambda _: Store(postgres_url, schema="own"), range(3))):
            store.close()
    assert len(run(postgres_url, "SELECT * FROM own.dupwatch_version")) == 1


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("items", THEIRS), ("runs", "CREATE TABLE runs (id int)"), ("jobs", "CREATE VIEW jobs AS SELECT 1 AS id")],
)
def test_a_name_that_is_taken_is_named_and_nothing_is_changed(database_url, name, theirs):
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.begin() as conn:
        for statement in theirs.split(";"):
            conn.exec_driver_sql(statement)
    with pytest.raises(StoreError, match=f"{name}.*database_schema"):
        Store(database_url)
    inspector = sa.inspect(engine)
    assert inspector.get_table_names() + inspector.get_view_names() == [name]


def test_a_table_earlier_on_the_search_path_is_not_taken_for_ours(postgres_url):
    Store(postgres_url).close()
    run(postgres_url, f"CREATE SCHEMA dupwatch; {THEIRS}")  # The role's own schema comes first.
    settings = Settings(database_url=postgres_url)
    with closing(settings.open_store()) as store:
        assert Driver(store, settings).ingest(TEXTS)["added"] == 3
    assert run(postgres_url, "SELECT id FROM dupwatch.items") == [("9",)]


def test_a_role_needs_only_its_schema(postgres_url):
    role = postgres_url.rpartition("/")[2]
    run(postgres_url, f"CREATE ROLE {role} LOGIN; CREATE SCHEMA given AUTHORIZATION {role}")
    Store(postgres_url.replace("//dupwatch@", f"//{role}@"), schema="given").close()
    assert "flagged_duplicates" in names_in(postgres_url, "given")


def test_pgoptions_are_obeyed_but_hide_no_store_that_was_made_without_them(postgres, monkeypatch, caplog):
    old, new = postgres.new_database(), postgres.new_database()
    Store(old).close()
    monkeypatch.setenv("PGOPTIONS", "-c search_path=app -c work_mem=7MB -c jit=on")
    for url, home in (old, "public"), (new, "app"):
        run(url, "CREATE SCHEMA app")
        with closing(Store(url)) as store, store.read() as conn:
            shown = conn.exec_driver_sql("SELECT current_schema, current_setting('work_mem'), current_setting('jit')")
            assert shown.one() == (home, "7MB", "on")

    Store(old, schema="second").close()
    assert "The one in public stays" in caplog.text


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_gets_one_line(postgres, monkeypatch, encoding):
    url = postgres.new_database(f"ENCODING {encoding} TEMPLATE template0")
    monkeypatch.setenv("DUPWATCH_DATABASE_URL", url)
    [line] = dupwatch("status", status=1).stderr.splitlines()
    assert f"{encoding}, and dupwatch needs UTF-8" in line
    assert names_in(f"{url}?client_encoding=utf8", "public") == set()


def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.34\.1, and dupwatch needs 3\.35"):
        Store("sqlite:///dupwatch.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["pg_mine", "x" * 64])
def test_a_schema_name_that_postgresql_would_change_is_refused(monkeypatch, name):
    monkeypatch.setenv("DUPWATCH_DATABASE_SCHEMA", name)
    with pytest.raises(Refused, match="database_schema"):
        load_settings()


def test_a_released_store_whose_upgrade_needs_a_taken_name_can_move(postgres_url, monkeypatch):
    released = json.loads(lzma.decompress((FOLDER / "0001" / "postgresql.json.xz").read_bytes()))
    run(postgres_url, released["dump"])
    run(postgres_url, "CREATE TABLE listings (id int); CREATE VIEW mine AS SELECT run_id FROM runs")
    monkeypatch.setenv("DUPWATCH_DATABASE_URL", postgres_url)
    with pytest.raises(StoreError, match="listings.*--to-schema"):
        Store(postgres_url)

    dupwatch("migrate", "--to-schema", "Own 100%")
    assert names_in(postgres_url, "public") == {"listings", "mine"}
    assert len(run(postgres_url, "SELECT * FROM mine")) == len(released["views"]["runs"])
    with closing(Store(postgres_url, schema="Own 100%")) as store, store.read() as conn:
        assert len(conn.exec_driver_sql("SELECT * FROM flagged_duplicates").all()) == len(
            released["views"]["flagged_duplicates"]
        )
        sources = conn.exec_driver_sql("SELECT loaded_at, last_status FROM source_freshness WHERE items > 0").all()
    assert {(loaded_at is not None, status) for loaded_at, status in sources} == {(True, "done")}
