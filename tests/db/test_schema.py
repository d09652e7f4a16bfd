import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dupwatch.db import schema
from dupwatch.db.queries import registry
from dupwatch.db.store import VERSION_TABLE, Store, StoreError
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings

VIEWS = {
    "flagged_duplicates",
    "possible_duplicates",
    "duplicate_clusters",
    "cluster_changes",
    "model_versions",
    "runs",
    "rejected_rows",
    "source_freshness",
}


def test_migrations_build_the_schema_and_its_views(store):
    with store.read() as conn:
        context = MigrationContext.configure(conn, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION
        assert set(sa.inspect(conn).get_view_names()) == VIEWS


def test_the_main_view_has_its_documented_columns(store):
    with store.read() as conn:
        columns = conn.execute(sa.text("SELECT * FROM flagged_duplicates")).keys()
    assert " ".join(columns) == (
        "collection scope item_id text duplicate_of duplicate_of_text cluster_id probability reason"
        " review_status model_version run_id first_flagged_at created_at"
    )


def test_first_uses_at_the_same_time_create_the_store_once(database_url):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(Store, [database_url] * 4))
    with stores[0].read() as conn:
        assert conn.scalars(sa.text(f"SELECT * FROM {VERSION_TABLE}")).all() == [schema.REVISION]
    for store in stores:
        store.close()


def test_a_first_use_waits_for_another_that_is_writing_the_new_file(tmp_path):
    path = tmp_path / "new.db"
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        opening = pool.submit(Store, f"sqlite:///{path}")
        wait([opening], timeout=0.5)
    with closing(opening.result()) as store, store.read() as conn:
        assert conn.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_store_from_a_newer_release_is_left_alone(store, database_url):
    with store.write() as conn:
        conn.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer dupwatch"):
        Store(database_url)


def test_a_damaged_model_is_not_loaded(driver):
    driver.run({"1": "How do I reset my password?"})
    with driver.store.write() as conn:
        conn.execute(schema.model_files.update().values(data=b"something else"))
        with pytest.raises(StoreError, match="does not match its hash"):
            registry.artifact(conn, conn.execute(schema.models.select()).one())


@pytest.mark.parametrize("column", ["item_id = 'Q-1'", "cluster_id = 1", "duplicate_of = 'Q-1'"])
def test_look_ups_in_the_main_view_use_indexes(tmp_path, column):
    store = Store(f"sqlite:///{tmp_path / 'plan.db'}")
    query = f"EXPLAIN QUERY PLAN SELECT * FROM flagged_duplicates WHERE collection = 'default' AND {column}"
    with store.read() as conn:
        plan = [row.detail for row in conn.execute(sa.text(query))]
    store.close()
    assert all(step.startswith("SEARCH") and "(collection_id=?)" not in step for step in plan), plan


def test_a_password_with_a_bare_at_sign_is_refused_and_not_repeated():
    with pytest.raises(Refused, match="%40") as refusal:
        Settings(database_url="postgresql://user:top@secret@127.0.0.1:1/db").open_store()
    assert "secret" not in str(refusal.value)
