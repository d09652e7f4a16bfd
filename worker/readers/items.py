"""Items from a file, from records or from a user's database, checked and in batches."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.batches import Batch, Outcome, Rejection, batches, unless_mostly_rejected
from dupwatch.worker.readers.columns import item_columns
from dupwatch.worker.readers.dates import DateColumn
from dupwatch.worker.readers.files import folder_name, open_table, source_name
from dupwatch.worker.readers.formats.records import record_table
from dupwatch.worker.readers.table import Table, Unreadable
from dupwatch.worker.readers.values import (
    BadValue,
    Blank,
    as_key,
    as_scope,
    as_text,
    is_blank,
    is_empty_row,
    within_key_limit,
)

ITEMS = pa.schema(
    {
        "line": pa.int64(),
        "id": pa.string(),
        "scope": pa.string(),
        "title": pa.string(),
        "body": pa.string(),
        "created_at": pa.timestamp("us"),
    }
)
LINE_BITS = 40


class ItemStream:
    """Iterating may raise Refused up to its very end, so nothing should be loaded before then."""

    folder: str | None = None  # of a file
    watermark: Any = None
    partial = False  # true if rows that did not change are left out: then absent does not mean deleted

    def __init__(self, table: Table, options: ReadOptions, default_source: str, whole: Table | None = None) -> None:
        """If `table` is only a part of the source, `whole` settles the order of day and month."""
        self._whole = whole or table
        self.default_source, self.named = default_source, bool(options.source)
        self.source = options.source or default_source
        self.columns: dict[str, list[str]] = {}
        self._table = table
        self._options = options
        if table.names:  # an empty list of records has none
            self._chosen = chosen = item_columns(table.names, options)
            if options.id_prefix and chosen.id is None:
                raise Refused("--id-prefix needs an id column. With none, --source keeps two files apart.")
            roles: dict[str, Sequence[int | None]] = {
                "id": [chosen.id],
                "title": chosen.texts[:1],
                "body": chosen.texts[1:],
                "scope": [chosen.scope],
                "created_at": [chosen.created],
            }
            for role, found in roles.items():
                self.columns[role] = [table.names[column] for column in found if column is not None]

    def __iter__(self) -> Iterator[Batch]:
        outcomes = self._outcomes() if self.columns else iter(())
        # The few rows of a quiet night say nothing about the source as a whole.
        return batches(outcomes if self.partial else unless_mostly_rejected(outcomes), ITEMS)

    def _outcomes(self) -> Iterator[Outcome]:
        chosen = self._chosen
        wanted = [*chosen.texts, *(c for c in (chosen.id, chosen.scope, chosen.created) if c is not None)]
        id_at, scope_at, created_at = (
            None if column is None else wanted.index(column) for column in (chosen.id, chosen.scope, chosen.created)
        )
        text_count = len(chosen.texts)
        dates = DateColumn(self._options.date_order, lambda: self._whole.rows(wanted[-1:]))
        made_ids = MadeIds(self.source)
        prefix = self._options.id_prefix
        seen: dict[str, int] = {}  # one int for the first line and the text's hash keeps this small
        for line, cells in self._table.rows(wanted):
            if isinstance(cells, Unreadable):
                yield Rejection(line, None, cells.cause, [cells.excerpt])
                continue
            item_id = None
            try:
                if id_at is not None:
                    item_id = as_key(cells[id_at]) or None
                    if prefix and item_id:
                        item_id = within_key_limit(prefix + item_id)
                title = as_text(cells[0])
                body = _body(cells[1:text_count]) if text_count > 1 else None
                if is_blank(title) and not body:
                    if not item_id and is_empty_row(cells):
                        continue
                    raise Blank("blank text")
                scope = "" if scope_at is None else as_scope(cells[scope_at])
                if id_at is None:
                    item_id = made_ids.next(scope, title, body)
                elif item_id is None:
                    raise BadValue("blank id")
                created = None if created_at is None else dates.read(cells[created_at], line)
                if id_at is not None:
                    content = hash((scope, title, body))
                    mark = content << LINE_BITS | line
                    first = seen.setdefault(item_id, mark)
                    if first != mark:
                        if first >> LINE_BITS == content:
                            continue
                        raise BadValue(f"same id as line {first % 2**LINE_BITS}, with another text or scope")
                yield len(title) + len(body or ""), line, item_id, scope, title, body, created
            except BadValue as fault:
                yield Rejection(line, item_id, str(fault), cells, isinstance(fault, Blank))


def read_items(path: str, options: ReadOptions) -> ItemStream:
    stream = ItemStream(open_table(path, options), options, source_name(path))
    stream.folder = None if path == "-" else folder_name(Path(path).parent)
    return stream


def items_from_records(records: Sequence[dict[str, Any]], options: ReadOptions) -> ItemStream:
    return ItemStream(record_table(lambda: enumerate(records, 1)), options, "celery")


def _body(cells: Sequence[Any]) -> str | None:
    parts = [text for text in map(as_text, cells) if not is_blank(text)]
    return as_text("\n".join(parts)) or None


class MadeIds:
    """Ids that depend on the source, the text and its occurrence, but not on where the row stands."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._occurrences: dict[str, int] = {}

    def next(self, scope: str, title: str, body: str | None) -> str:
        # Saving a file again may change its line ends, padding and accents' form.
        content = " ".join(f"{self._source}\0{scope}\0 {title} \0 {body or ''}".split())
        digest = hashlib.blake2b(unicodedata.normalize("NFC", content).encode(), digest_size=8).hexdigest()
        occurrence = self._occurrences[digest] = self._occurrences.get(digest, 0) + 1
        return digest if occurrence == 1 else f"{digest}-{occurrence}"
