"""Drives a store through its jobs and views, and the installed command through a process."""

import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import sqlalchemy as sa

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections
from dupwatch.worker.config.options import LoadOptions, ReadOptions
from dupwatch.worker.engine.inline import run_job
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.submit import submit
from dupwatch.worker.items.deleting import delete_items
from dupwatch.worker.items.staging import submit_ingest
from dupwatch.worker.readers.items import items_from_records, read_items

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "questions.csv"
COMMAND = Path(sys.executable).with_name("dupwatch")


def dupwatch(*arguments, status=0, **options):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def example_items():
    with EXAMPLE.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Driver:
    def __init__(self, store, settings, collection="default"):
        self.store, self.settings, self.collection = store, settings, collection
        self.runner = Runner(store, settings)

    def finish(self, job_id, state="done"):
        run_job(self.runner, job_id)
        with self.store.read() as conn:
            job = jobs.get(conn, job_id)
        assert job.state == state, job.error
        return job.result or job.error

    def submit(self, kind, **params):
        with self.store.write() as conn:
            return submit(conn, self.collection, kind, params, "test")

    def stage(self, items, source="test", partial=False, **options):
        """Items are records, or a mapping of ids to texts."""
        if isinstance(items, dict):
            items = [{"id": item_id, "text": text} for item_id, text in items.items()]
        stream = items_from_records(items, ReadOptions(source=source))
        return submit_ingest(self.store, self.collection, stream, "test", LoadOptions(**options), partial)

    def ingest(self, items, **options):
        return self.finish(self.stage(items, **options))

    def save(self, path, items):
        """A mapping of ids to texts, or a list of texts with no ids."""
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = [("id", "text"), *items.items()] if isinstance(items, dict) else zip(["text", *items])
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    def load(self, path, items, state="done", source=None, **options):
        stream = read_items(str(self.save(path, items)), ReadOptions(source=source))
        return self.finish(submit_ingest(self.store, self.collection, stream, "test", LoadOptions(**options)), state)

    def dedup(self, **params):
        return self.finish(self.submit("dedup", **params))

    def run(self, items, **options):
        self.ingest(items, **options)
        return self.dedup()

    def delete(self, *ids, purge=False):
        with self.store.write() as conn:
            return delete_items(conn, self.settings, collections.find(conn, self.collection).id, ids, purge)

    def sql(self, query, **parameters):
        with self.store.read() as conn:
            return conn.execute(sa.text(query), parameters).all()

    def view(self, name):
        return self.sql(f"SELECT * FROM {name} WHERE collection = :name", name=self.collection)

    def flags(self):
        return {row.item_id: row.duplicate_of for row in self.view("flagged_duplicates")}

    def clusters(self):
        members = defaultdict(set)
        for row in self.view("flagged_duplicates"):
            members[row.cluster_id] |= {row.item_id, row.duplicate_of}
        return dict(members)
