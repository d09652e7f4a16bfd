"""What the last run found, for each row of an input that it took in."""

from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dupwatch.db.queries import own_rows as queries
from dupwatch.db.store import Store
from dupwatch.install import existing_collection
from dupwatch.lookup.exporting import write_table
from dupwatch.lookup.rows import Entries, added_columns, own_rows
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.vectors.keys import text_key

COLUMNS = {"duplicate_of": pa.string(), "cluster_id": pa.int64(), "probability": pa.float64(), "reason": pa.string()}
REPEATED = "repeats an earlier row, with the same id"


class Finding(NamedTuple):
    duplicate_of: str | None = None
    cluster_id: int | None = None
    probability: float | None = None
    reason: str | None = None


class Findings(NamedTuple):
    """By line."""

    found: dict[int, Finding]
    ids: dict[int, str]
    dropped: set[int]
    elsewhere: int  # How many of those duplicate an item of another source.


def findings_of(store: Store, collection: str, stream: ItemStream, source: str) -> Findings:
    """`source` is the one that the ingest reported."""
    entries = Entries.of(stream)
    with store.read() as conn:
        of_source = queries.of_source(conn, existing_collection(conn, collection).id, source)
        flags = {row[0]: Finding(*row[1:]) for row in queries.flags(conn, collection)}
    has_ids = stream.columns.get("id")
    ids = {line: entry.id for line, entry in entries.accepted.items()} if has_ids else _made_ids(entries, of_source)
    of_item = {flag.duplicate_of: Finding(cluster_id=flag.cluster_id) for flag in flags.values()} | flags
    found = {line: of_item[item_id] for line, item_id in ids.items() if item_id in of_item}

    # An edit or a removal leaves the old row in the collection. A file must not lose its last copy to that.
    own = {item_id for item_id, _ in of_source}.union(ids.values())
    gone = own.difference(ids.values())
    dropped, elsewhere = set(entries.repeated), 0
    for line in sorted(found):
        if (canonical := found[line].duplicate_of) in gone:
            gone.remove(canonical)
        elif canonical is not None:
            dropped.add(line)
            elsewhere += canonical not in own

    for line, item_id in entries.repeated.items():
        found[line] = flags.get(item_id) or Finding(item_id, of_item.get(item_id, Finding()).cluster_id, 1.0, REPEATED)
    found |= {line: Finding(reason=reason) for line, reason in entries.rejected.items()}
    return Findings(found, ids, dropped, elsewhere)


def _made_ids(entries: Entries, of_source: Iterable[tuple[str, int]]) -> dict[int, str]:
    """An ingest may make them anew, so rows find their items by text: the oldest row gets the oldest copy."""
    copies: dict[int, deque[str]] = defaultdict(deque)
    for item_id, key in of_source:
        copies[key].append(item_id)
    by_age = sorted(entries.accepted.items(), key=lambda row: row[1].created_at or datetime.max)
    return {line: left.popleft() for line, entry in by_age if (left := copies[text_key(entry.scope, entry.text)])}


def write_findings(path: Path, stream: ItemStream, findings: Findings, drop_duplicates: bool) -> int:
    rows = own_rows(stream)
    if drop_duplicates:
        columns, kept = rows.columns, (cells for line, cells in rows if line not in findings.dropped)
        if stream.options.no_header and stream.table.is_csv and path.suffix.lower() == ".csv":
            # It gets no header either: its first row stands in that place.
            columns = [column._replace(name=cell) for column, cell in zip(columns, next(kept, ()), strict=False)]
            return bool(columns) + write_table(path, columns, kept)
        return write_table(path, columns, kept)
    columns = [*rows.columns, *added_columns(COLUMNS, stream.table.names)]
    return write_table(path, columns, ([*cells, *findings.found.get(line, Finding())] for line, cells in rows))
