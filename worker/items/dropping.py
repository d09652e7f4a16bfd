"""Takes back a whole collection, or all that one source brought."""

import shutil
from collections.abc import Iterable

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, steps
from dupwatch.db.queries import collections, dropping, items
from dupwatch.db.records import CollectionRow, Job
from dupwatch.db.states import UNFINISHED, JobState
from dupwatch.db.store import Store
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.items.deleting import remove_items


def drop_collection(store: Store, settings: Settings, collection: CollectionRow) -> None:
    with store.write() as conn:
        _cancel(conn, jobs.recent(conn, collection.id, states=UNFINISHED))
        collections.lock(conn, collection.id)
        dropping.drop_collection(conn, collection)
    shutil.rmtree(settings.cache_folder / "segments" / collection.cache_key, ignore_errors=True)
    store.empty_log()


def drop_source(store: Store, settings: Settings, collection_id: int, source: str) -> int:
    """Gives the number of items deleted. Labels keep their texts, as after any delete."""
    with store.write() as conn:
        _cancel(conn, jobs.unfinished_of_source(conn, collection_id, source))
        collections.lock(conn, collection_id)
        rows = items.by_external_ids(conn, collection_id, items.ids_of_source(conn, collection_id, source))
        remove_items(conn, settings, collection_id, rows)
        dropping.forget_source(conn, collection_id, source)
    return len(rows)


def _cancel(conn: sa.Connection, unfinished: Iterable[Job]) -> None:
    """Before the collection's lock, which a worker takes after that of its step."""
    for job in unfinished:
        steps.lock(conn, job.id)
        jobs.end(conn, job.id, JobState.CANCELLED)
