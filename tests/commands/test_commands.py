import csv
import io
import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from tests.support.driving import COMMAND, EXAMPLE, ROOT, dupwatch
from tests.support.servers import wait_until

SMALL = "id,text\n007,How do I reset my password?\n7,how do i reset my pasword\n8, \n9,Where is my invoice?\n"


def query(sql):
    with closing(sqlite3.connect("dupwatch.db")) as conn:
        return conn.execute(sql).fetchall()


def test_a_newcomer_runs_checks_exports_and_deletes_beside_their_own_modules():
    for name in ("models.py", "db.py", "worker.py"):
        Path(name).write_text("raise SystemExit('the wrong module')")
    Path("items.csv").write_text(SMALL)
    done = dupwatch("run", "items.csv")
    assert "3 added, 1 rejected" in done.stdout
    assert "same words, one typo" in done.stdout
    assert "Scoring" in done.stderr and "\x1b" not in done.stderr
    suggested = done.stdout[done.stdout.index("SELECT item_id") : done.stdout.rindex(";")]
    assert [(row[0], row[2]) for row in query(suggested)] == [("7", "007")]

    best = json.loads(dupwatch("check", "Where's my invoice?", "--json").stdout)[0]
    assert (best["item_id"], best["flagged"]) == ("9", True)
    dupwatch("export", "flags.jsonl")
    assert json.loads(Path("flags.jsonl").read_text())["duplicate_of"] == "007"
    assert "Deleted 1 item" in dupwatch("delete", "7").stdout
    assert query("SELECT * FROM flagged_duplicates") == []
    assert "no item with the id 7" in dupwatch("delete", "7", status=2).stderr


def test_score_keeps_every_row_in_order_and_stores_no_model():
    pairs = "question1,question2\nHow do I pay?,how do i pay\n,\n=1+1,What is a mammal?\n"
    rows = list(csv.DictReader(io.StringIO(dupwatch("score", "-", input=pairs).stdout)))
    assert [(row["question1"], row["flagged"]) for row in rows] == [("How do I pay?", "1"), ("", "0"), ("'=1+1", "0")]
    assert query("SELECT * FROM model_versions") == []
    assert "no model version 3" in dupwatch("score", "-", "--version", 3, input=pairs, status=2).stderr


def test_a_bad_file_loads_nothing_and_a_dry_run_stores_nothing():
    Path("items.csv").write_text(SMALL)
    assert "3 items, 1 rejected" in dupwatch("ingest", "items.csv", "--dry-run").stdout
    assert not Path("dupwatch.db").exists()
    Path("cut.csv").write_text(SMALL + '10,"An unclosed quote\n11,More\n')
    assert "quote" in dupwatch("ingest", "cut.csv", status=2).stderr
    assert "missing.csv" in dupwatch("run", "missing.csv", status=2).stderr
    assert query("SELECT * FROM items") == []


def test_a_query_is_ingested_and_read_again_only_where_it_changed():
    with closing(sqlite3.connect("forum.db")) as conn, conn:
        conn.execute("CREATE TABLE posts (id, title, updated_at)")
        conn.execute("INSERT INTO posts VALUES (1, 'How do I pay?', '2026-01-01'), (2, 'Who are you?', '2026-01-02')")
    command = (
        "ingest",
        "sqlite:///forum.db",
        "--query",
        "SELECT * FROM posts",
        "--updated-column",
        "updated_at",
        "--json",
    )
    assert json.loads(dupwatch(*command).stdout)["added"] == 2
    again = json.loads(dupwatch(*command).stdout)
    assert (again["added"], again["unchanged"]) == (0, 1)  # the newest stamp is always read again


def test_bad_settings_and_a_missing_encoder_are_explained(monkeypatch):
    Path("items.csv").write_text(SMALL)
    Path("dupwatch.toml").write_text("treshold = 0.5")
    assert "treshold" in dupwatch("run", "items.csv", status=2).stderr
    Path("dupwatch.toml").unlink()
    monkeypatch.setenv("DUPWATCH_ENCODER_FOLDER", "nowhere")
    error = dupwatch("run", "items.csv", status=1).stderr
    assert "nowhere" in error and "Traceback" not in error


def test_a_killed_run_is_finished_by_the_same_command(monkeypatch):
    monkeypatch.setenv("DUPWATCH_SHARD_SIZE", "10")
    dupwatch("ingest", EXAMPLE)
    with subprocess.Popen([COMMAND, "run", EXAMPLE], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: query("SELECT 1 FROM steps WHERE kind = 'dedup.score' AND state = 'done'"))
        process.kill()
    assert query("SELECT status FROM runs") == [("running",)]
    dupwatch("run", EXAMPLE)
    (_, resumed), (_, again) = query("SELECT run_id, texts_encoded FROM runs WHERE status = 'done' ORDER BY 1")
    assert resumed > 0 == again
    assert query("SELECT count(*) FROM flagged_duplicates")[0][0] > 40


def test_a_terminal_gets_bars_and_none_of_the_texts_control_codes():
    Path("items.csv").write_text("id,text\n1,Why \x1b]0;owned\x07 [/red]?\n2,Why \x1b]0;owned\x07 [/red]?\n")
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [COMMAND, "run", "items.csv"], stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert "━".encode() in shown and b"[/red]" in shown
    assert b"\x1b]0;" not in shown


def test_help_imports_nothing_heavy():
    code = "import sys, dupwatch.cli; print([m for m in ('numpy', 'sqlalchemy', 'celery') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"
