"""Deletes items with everything that was derived from them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypedDict

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from dupwatch.db.ledger import job_data, jobs, steps
from dupwatch.db.queries import collections, items, labels, sources
from dupwatch.db.records import Item
from dupwatch.db.states import GIVEN_UP, UNFINISHED, JobKind, JobState
from dupwatch.models.text.folding import fold
from dupwatch.worker.clusters.repair import erase_unused_vectors, withdraw
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.submit import retry
from dupwatch.worker.items import staging
from dupwatch.worker.readers.arrays import arrow_array
from dupwatch.worker.readers.batches import EXCERPT_CHARACTERS
from dupwatch.worker.vectors.keys import hash_of_item, join_text, text_hash

_QUOTED_RUN = 20  # Characters in a row that show an excerpt to quote a text.


class Deletion(TypedDict):
    deleted: int
    not_found: list[str]
    unloaded_rows_removed: int
    labels_removed: int
    labels_kept: int


def delete_items(
    conn: sa.Connection, settings: Settings, collection_id: int, external_ids: Sequence[str], purge: bool
) -> Deletion:
    """Also removes them from rejected rows and from input that waits to be loaded."""
    if purge:  # Before the collection's lock, which a worker takes after that of its step.
        _restart_retrains(conn, collection_id, external_ids)
    collections.lock(conn, collection_id)
    rows = items.by_external_ids(conn, collection_id, external_ids)
    texts = _texts_of(conn, collection_id, external_ids)
    unloaded = sources.clear_rejects(conn, collection_id, ids=external_ids)
    unloaded += remove_staged(conn, collection_id, external_ids, [*UNFINISHED, *GIVEN_UP])
    _erase_excerpts(conn, collection_id, texts.values())
    if purge:
        unloaded += _remove_refused_copies(conn, collection_id, texts)
    result: Deletion = {
        "deleted": len(rows),
        "not_found": sorted(set(external_ids) - {row.external_id for row in rows}),
        "unloaded_rows_removed": unloaded,
        "labels_removed": labels.purge(conn, collection_id, texts) if purge else 0,
        "labels_kept": len(labels.touching(conn, collection_id, texts)),
    }
    remove_items(conn, settings, collection_id, rows)
    return result


def remove_items(conn: sa.Connection, settings: Settings, collection_id: int, rows: Sequence[Item]) -> None:
    if rows:
        withdraw(conn, settings, collection_id, rows)
        items.remove(conn, [row.id for row in rows])
        erase_unused_vectors(conn, settings, collection_id, {row.text_key for row in rows})


def remove_staged(
    conn: sa.Connection, collection_id: int, external_ids: Iterable[str], states: Sequence[JobState]
) -> int:
    doomed = arrow_array(list(external_ids), pa.string())

    def without(table: pa.Table) -> pa.Table:
        return table.filter(pc.invert(pc.is_in(table["id"], doomed)))

    kinds = (staging.ITEMS, staging.REJECTED)
    return sum(_rewrite_staged(conn, collection_id, states, kind, without) for kind in kinds)


def _texts_of(conn: sa.Connection, collection_id: int, external_ids: Sequence[str]) -> dict[int, str]:
    """By hash, the items' texts, and those that they had when they were labelled."""
    rows = items.by_external_ids(conn, collection_id, external_ids)
    stored = {hash_of_item(row): join_text(row.title, row.body) for row in rows}
    return labels.texts_of_items(conn, collection_id, external_ids) | stored


def _restart_retrains(conn: sa.Connection, collection_id: int, external_ids: Sequence[str]) -> None:
    """A running retrain has a copy of the labels that are about to go."""
    running = jobs.recent(conn, collection_id, JobKind.RETRAIN, [JobState.RUNNING])
    if running and labels.touching(conn, collection_id, _texts_of(conn, collection_id, external_ids)):
        for job in running:
            steps.lock(conn, job.id)
            if jobs.end(conn, job.id, JobState.CANCELLED):
                retry(conn, job.id)


def _erase_excerpts(conn: sa.Connection, collection_id: int, texts: Iterable[str]) -> None:
    """A rejected row may have no id to be found by, and its excerpt may be cut anywhere."""
    parts = {fold(part)[:EXCERPT_CHARACTERS] for text in texts for part in text.split("\n\n", 1)} - {""}
    runs = {run for part in parts for run in _runs(part)}
    short = [part for part in parts if len(part) < _QUOTED_RUN]

    def quotes(excerpt: str | None) -> bool:
        shown = fold(excerpt or "")
        return not runs.isdisjoint(_runs(shown)) or any(part in shown for part in short)

    def erased(table: pa.Table) -> pa.Table:
        kept = [None if quotes(excerpt) else excerpt for excerpt in table["excerpt"].to_pylist()]
        return table.set_column(table.column_names.index("excerpt"), "excerpt", arrow_array(kept, pa.string()))

    sources.erase_excerpts(conn, collection_id, filter(quotes, sources.excerpts(conn, collection_id)))
    _rewrite_staged(conn, collection_id, [*UNFINISHED, *GIVEN_UP], staging.REJECTED, erased)


def _runs(text: str) -> Iterator[str]:
    return (text[start : start + _QUOTED_RUN] for start in range(len(text) - _QUOTED_RUN + 1))


def _remove_refused_copies(conn: sa.Connection, collection_id: int, hashes: Collection[int]) -> int:
    """Input that was never loaded is kept for a retry, and may hold the text under another id."""

    def without(table: pa.Table) -> pa.Table:
        texts = map(join_text, table["title"].to_pylist(), table["body"].to_pylist(), strict=True)
        return table.filter(arrow_array([text_hash(text) not in hashes for text in texts], pa.bool_()))

    return _rewrite_staged(conn, collection_id, GIVEN_UP, staging.ITEMS, without)


def _rewrite_staged(
    conn: sa.Connection,
    collection_id: int,
    states: Sequence[JobState],
    kind: str,
    change: Callable[[pa.Table], pa.Table],
) -> int:
    """Gives the number of rows that the change removed."""
    removed = 0
    for job in jobs.recent(conn, collection_id, JobKind.INGEST, states):
        for name, table in staging.tables(conn, job.id, kind):
            if not (changed := change(table)).equals(table):
                job_data.put(conn, job.id, name, staging.pack(changed))
                removed += len(table) - len(changed)
    return removed
