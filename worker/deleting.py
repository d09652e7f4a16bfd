"""Deletes items with everything that was derived from them."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from db import collections, items, job_data, jobs, labels, sources, steps
from worker import staging
from worker.keys import hash_of_item
from worker.reading.arrays import arrow_array
from worker.repair import erase_unused_vectors, withdraw
from worker.settings import Settings
from worker.submit import retry

GIVEN_UP = ("failed", "cancelled")


def delete_items(
    conn: sa.Connection, settings: Settings, collection_id: int, external_ids: Sequence[str], purge: bool
) -> dict[str, Any]:
    """Also removes the ids from rejected rows and from input that waits to be loaded."""
    if purge:  # Before the collection's lock, which a worker takes after that of its step.
        _restart_retrains(conn, collection_id, external_ids)
    collections.lock(conn, collection_id)
    rows = items.by_external_ids(conn, collection_id, external_ids)
    about = (conn, collection_id, list(external_ids), list(map(hash_of_item, rows)))
    result = {
        "deleted": len(rows),
        "not_found": sorted(set(external_ids) - {row.external_id for row in rows}),
        "unloaded_rows_removed": sources.clear_rejects(conn, collection_id, ids=external_ids)
        + remove_staged(conn, collection_id, external_ids, [*jobs.UNFINISHED, *GIVEN_UP]),
        "labels_removed": labels.purge(*about) if purge else 0,
        "labels_kept": labels.count_about(*about),
    }
    remove_items(conn, settings, collection_id, rows)
    return result


def _restart_retrains(conn: sa.Connection, collection_id: int, external_ids: Sequence[str]) -> None:
    """A running retrain has a copy of the labels that are about to go."""
    hashes = map(hash_of_item, items.by_external_ids(conn, collection_id, external_ids))
    running = jobs.recent(conn, collection_id, "retrain", ["running"])
    if running and labels.count_about(conn, collection_id, external_ids, hashes):
        for job in running:
            steps.lock(conn, job.id)
            if jobs.end(conn, job.id, "cancelled"):
                retry(conn, job.id)


def remove_items(conn: sa.Connection, settings: Settings, collection_id: int, rows: Sequence[sa.Row]) -> None:
    if rows:
        withdraw(conn, settings, collection_id, rows)
        items.remove(conn, [row.id for row in rows])
        erase_unused_vectors(conn, settings, collection_id, {row.text_key for row in rows})


def remove_staged(
    conn: sa.Connection, collection_id: int, external_ids: Iterable[str], states: Sequence[str]
) -> int:
    doomed = arrow_array(list(external_ids), pa.string())
    removed = 0
    for job in jobs.recent(conn, collection_id, "ingest", states):
        for prefix in staging.ITEMS, staging.REJECTED:
            for name, table in staging.tables(conn, job.id, prefix):
                kept = table.filter(pc.invert(pc.is_in(table["id"], doomed)))
                if len(kept) < len(table):
                    job_data.put(conn, job.id, name, staging.pack(kept))
                    removed += len(table) - len(kept)
    return removed
