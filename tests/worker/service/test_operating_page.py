"""The recipes in docs/operating.md and docs/scheduling.md."""

import re
import subprocess
import uuid
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from dupwatch.worker.config.settings import Settings, load_settings
from tests.support.driving import ROOT, Driver

postgres_only = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def test_the_sample_settings_are_valid():
    Path("dupwatch.toml").write_text("".join(blocks("scheduling.md", "toml")))
    tickets = load_settings().of("tickets")

    assert (len(tickets.sources), tickets.inbox.folder) == (2, Path("inbox/tickets"))


def test_the_query_on_freshness_gives_a_row_for_each_source(driver):
    driver.ingest({"1": "How do I log in?"})
    [row] = driver.sql(blocks("monitoring.md", "sql")[0])
    assert (row.source, row.last_status) == ("test", "done")


@postgres_only
def test_an_analyst_reads_every_view_and_no_table(store, database_url):
    role, inspector = f"analyst_{uuid.uuid4().hex}", sa.inspect(store.engine)
    with psycopg.connect(database_url, autocommit=True) as conn:
        conn.execute(blocks("operating.md", "sql")[0].replace("analyst", role))
        conn.execute(f"SET ROLE {role}")
        for view in inspector.get_view_names():
            conn.execute(f"SELECT * FROM {view}")
        for table in inspector.get_table_names():
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                conn.execute(f"SELECT * FROM {table}")


@postgres_only
def test_a_job_goes_on_in_a_restored_dump(store, settings, postgres, database_url):
    driver = Driver(store, settings)
    job_id = driver.stage({"1": "How do I log in?"})
    driver.runner.run_next()
    url = postgres.new_database()
    dump = subprocess.check_output([postgres.programs / "pg_dump", "--format=custom", database_url])
    subprocess.run([postgres.programs / "pg_restore", "--no-owner", "--no-acl", "-d", url], input=dump, check=True)
    restored = Settings(database_url=url).open_store()

    assert Driver(restored, settings).finish(job_id)["added"] == 1
    restored.close()
