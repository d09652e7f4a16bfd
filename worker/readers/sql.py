"""Items from a query on the user's own database."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from dupwatch.db.foreign import BadSource, ForeignQuery, Span
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.config.source_url import check_source_url
from dupwatch.worker.readers.choosing import Header
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.readers.table import Row, Table
from dupwatch.worker.readers.watermark import changed_spans


def sql_source_name(url: str, query: str) -> str:
    """Two queries are two sources, so that a snapshot of one deletes nothing of the other."""
    return f"sql-{_digest(url, query.split())[:8]}"


def read_sql_items(
    url: str, query: str, options: ReadOptions, updated_column: str | None = None, watermark: Any = None
) -> ItemStream:
    """`watermark` is the stream's attribute of that name from the last read that was loaded."""
    check_source_url(url, options)
    with _refusing():
        source = ForeignQuery(url, os.environ.get(options.password_variable), query)
        names = source.names()
    if len(set(names)) < len(names):
        raise Refused(f"the query's columns are {names}. Give each a name of its own with AS.")
    known: list[str] = []
    spans: list[Span] = []
    stamp = None

    def rows(columns: Sequence[int], every: bool = False) -> Iterator[Row]:
        wanted = [names[column] for column in columns]
        with _refusing():
            read = source.rows_stamped(wanted, stamp, spans) if stamp and known and not every else source.rows(wanted)
            yield from enumerate(read, 1)

    whole = Table(names, partial(rows, every=True))
    stream = ItemStream(Table(names, rows), options, sql_source_name(url, query), whole)
    if updated_column:
        stamp = names[Header(whole).named(updated_column, "--updated-column")]
        if not stream.chosen.ids:
            raise Refused("--updated-column needs an id column, to tell which item was updated.")
        # What was read with another query or other columns does not count as read.
        reading = _digest(url, query.split(), names, stamp, stream.chosen, options.date_order, options.id_prefix)
        if isinstance(watermark, dict) and watermark.get("reading") == reading:
            known = watermark["checksums"].split()
        # The stamps come before the rows: what changes in between is then read again next time.
        with _refusing():
            spans, checksums = changed_spans(source.stamps(stream.columns["id"], stamp), known)
        stream.watermark, stream.partial = {"reading": reading, "checksums": " ".join(checksums)}, bool(known)
    return stream


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except BadSource as fault:
        raise Refused(f"{fault}.") from None


def _digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
