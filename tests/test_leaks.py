"""Nothing leaves the machine, and a purged text is gone from it."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from dupwatch.db import store as stores
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.service.waking import wake
from tests.support.driving import COMMAND, EXAMPLE, dupwatch
from tests.support.servers import Redis, program
from tests.support.tickets import label
from tests.support.visiting import on_sqlite

SECRET = "Zebulon Quixote lives at 14 Marzipan Row"
OTHERS = {"a": "How do I reset my password?", "b": "Where is my invoice?", "c": "Who lives at the coast?"}


def files_with(text):
    return [path.name for path in Path().glob("dupwatch.db*") if text.encode() in path.read_bytes()]


def test_a_run_needs_no_network_and_leaves_nothing_in_the_home_folder(tmp_path):
    isolated = [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("network namespaces are not allowed here")
    dupwatch("run", EXAMPLE, "--collection", "downloaded")
    (home := tmp_path / "home").mkdir()
    inherited = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name and "XDG" not in name}
    # onnxruntime keeps quiet by itself where CI is set.
    env = inherited | {"HOME": str(home), "HF_HOME": HF_HOME, "CI": ""}
    subprocess.run([*isolated, COMMAND, "run", EXAMPLE], env=env, check=True, capture_output=True)
    assert list(home.iterdir()) == []


@on_sqlite
def test_a_purge_leaves_no_trace_in_the_files_while_a_reader_is_connected(driver):
    with closing(sqlite3.connect("dupwatch.db")) as reader:
        reader.execute("SELECT * FROM flagged_duplicates").fetchall()
        rows = [*OTHERS.items(), ("x", SECRET), ("", SECRET), ("", "An unrelated row with no id")]
        driver.run([{"id": item, "text": text} for item, text in rows])
        label(driver, [("x", "c", False)], by_id=True)
        driver.finish(driver.stage({"copy": SECRET}, snapshot=True), "failed")
        assert "dupwatch.db-wal" in files_with("Marzipan")
        dupwatch("delete", "x", "--purge")
        assert files_with("Marzipan") == []
        assert {row.excerpt for row in driver.view("rejected_rows")} == {None, "An unrelated row with no id"}


@on_sqlite
def test_a_purge_says_so_if_an_open_transaction_keeps_the_text(driver, monkeypatch):
    monkeypatch.setattr(stores.sqlite, "READER_PATIENCE_SECONDS", 0)
    driver.ingest({**OTHERS, "x": SECRET})
    with closing(sqlite3.connect("dupwatch.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM items").fetchall()
        driver.delete("x", purge=True)
        with pytest.raises(stores.StoreError, match="Repeat this command"):
            driver.store.empty_log()
        reader.rollback()
        dupwatch("delete", "x", "--purge", status=2)
        assert files_with("Marzipan") == []


def test_a_purge_finds_a_label_through_any_item_that_had_its_text(driver):
    driver.ingest({**OTHERS, "x": SECRET, "y": SECRET})
    label(driver, [(SECRET, OTHERS["c"], False)])
    driver.delete("x")
    driver.delete("y")
    assert driver.delete("y", purge=True)["labels_removed"] == 1


@pytest.fixture
def tls_redis(tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(command, check=True, capture_output=True)
    server = Redis(tls=(tmp_path / "certificate.pem", tmp_path / "key.pem"))
    yield server
    server.stop()


@on_sqlite
def test_a_tls_broker_must_prove_who_it_is(store, tls_redis, tmp_path):
    def fault(host, query=""):
        return wake(Settings(broker_url=f"rediss://{host}:{tls_redis.port}/0{query}"), store)

    trusted = f"?ssl_ca_certs={tmp_path / 'certificate.pem'}"
    assert "certificate verify failed" in fault("127.0.0.1")
    assert "mismatch" in fault("localhost", trusted)
    assert fault("127.0.0.1", trusted) is None
    assert fault("127.0.0.1", "?ssl_cert_reqs=none") is None
