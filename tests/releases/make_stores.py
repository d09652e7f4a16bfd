"""Makes the stores that a release leaves behind, with that release's own command.

    python -m tests.releases.make_stores PATH/TO/RELEASED/dupwatch FORMAT

Run it once for each release. The folder that it writes is never changed afterwards.
"""

import csv
import io
import json
import lzma
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx

from tests.releases.stores import FILES, FOLDER, PAIRS, read_views
from tests.support.driving import EXAMPLE
from tests.support.servers import Postgres, free_port, wait_until
from tests.support.visiting import forms

KINDS = ("xgboost", "forest", "cnn", "malstm")
SMALL_MODELS = """
[training.forest]
trees = 10
[training.cnn]
embedding = 8
filters = 8
units = 8
epochs = 1
[training.malstm]
embedding = 8
units = 8
epochs = 1
"""


class Release:
    def __init__(self, command, folder, url):
        self.command, self.folder = command, folder
        self.env = os.environ | {
            "DUPWATCH_DATABASE_URL": url,
            "DUPWATCH_CACHE_FOLDER": str(folder / "cache"),
            "LOGNAME": "operator",
        }

    def run(self, *arguments, **variables):
        command = [self.command, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=self.env | variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    @contextmanager
    def browser(self):
        port = free_port()
        command = [self.command, "serve", "--port", str(port)]
        with (
            subprocess.Popen(command, cwd=self.folder, env=self.env) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", follow_redirects=True, timeout=60) as client,
        ):

            def answers():
                with suppress(httpx.TransportError):
                    return client.get("/healthz").is_success

            try:
                wait_until(answers)
                yield client
            finally:
                server.terminate()


def fill(release, url):
    for name, content in (FILES | {"dupwatch.toml": SMALL_MODELS, "pairs.csv": PAIRS}).items():
        (release.folder / name).parent.mkdir(exist_ok=True)
        (release.folder / name).write_text(content, encoding="utf-8")
    release.run("run", EXAMPLE)
    release.run("run", "shops.csv", "--collection", "shops")
    release.run("run", "export-2027-01-03.csv", "--collection", "exports")
    for path in ("us/tickets.csv", "eu/tickets.csv"):
        release.run("run", path, "--collection", "regions")
    review(release, url)
    release.run("labels", "import", EXAMPLE.with_name("labels.csv"), "--complete")
    for kind in KINDS:
        release.run("retrain", "--model", kind)
    release.run("models", "activate", 2)
    release.run("dedup")

    away = {"DUPWATCH_BROKER_URL": f"redis://127.0.0.1:{free_port()}/0"}
    release.run("ingest", "tonight.csv", "--collection", "shops", "--then-dedup", **away)
    release.run("retrain", "--model", "xgboost", **away)


def review(release, url):
    clusters = read_views(url)["duplicate_clusters"]
    largest = max((row for row in clusters if row["collection"] == "default"), key=lambda row: row["size"])
    with release.browser() as client:

        def press(page, action, collection="default", **fields):
            query = {"collection": collection}
            found = forms(client.get(page, params=query).text)
            address, form = next((to, form) for to, form in found if to.endswith(action))
            client.post(address, params=query, data=form | fields).raise_for_status()

        press(f"/clusters/{largest['cluster_id']}", "/canonical")
        for answer in ("same", "different", "same"):
            press("/review", "/review", answer=answer)
        press("/review", "/review", "exports", answer="different")


def scores(release):
    tables = (release.run("score", "pairs.csv", "--version", version) for version in range(1, 2 + len(KINDS)))
    return [[float(row["probability"]) for row in csv.DictReader(io.StringIO(table))] for table in tables]


def dump(url, postgres):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as conn:
            return "\n".join(conn.iterdump())
    command = [postgres.programs / "pg_dump", "--inserts", "--no-owner", "--no-acl", url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n")
    return "\n".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))


def main(command, format_version):
    target, postgres = FOLDER / format_version, Postgres()
    target.mkdir()
    try:
        for database in ("sqlite", "postgresql"):
            with tempfile.TemporaryDirectory() as folder:
                url = f"sqlite:///{folder}/store.db" if database == "sqlite" else postgres.new_database()
                release = Release(command, Path(folder), url)
                fill(release, url)
                store = {"views": read_views(url), "scores": scores(release), "dump": dump(url, postgres)}
                (target / f"{database}.json.xz").write_bytes(lzma.compress(json.dumps(store).encode()))
    finally:
        postgres.remove()


if __name__ == "__main__":
    main(*sys.argv[1:])
