"""Items from a file, from records or from a user's database, checked and in batches."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers import exams
from dupwatch.worker.readers.batches import Batch, Outcome, Rejection, batches, unless_mostly_rejected
from dupwatch.worker.readers.choosing import Header
from dupwatch.worker.readers.columns import item_columns, left_out
from dupwatch.worker.readers.dates import DateColumn
from dupwatch.worker.readers.files import folder_name, open_table, source_name
from dupwatch.worker.readers.formats.records import record_table
from dupwatch.worker.readers.names import PLAIN_OPTION, plain
from dupwatch.worker.readers.table import Table, Unreadable
from dupwatch.worker.readers.values import (
    BadValue,
    Blank,
    as_joined_key,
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
BLANK_TEXT = "blank text"


class Accepted(NamedTuple):
    line: int
    id: str
    scope: str
    title: str
    body: str | None
    created_at: datetime | None


class ItemStream:
    """Iterating may raise Refused up to its very end, so nothing should be loaded before then."""

    folder: str | None = None  # of a file
    watermark: Any = None
    partial = False  # true if rows that did not change are left out: then absent does not mean deleted

    def __init__(self, table: Table, options: ReadOptions, default_source: str, whole: Table | None = None) -> None:
        """If `table` is only a part of the source, `whole` settles the columns and the order of day and month."""
        self._whole = whole or table
        self.default_source, self.named = default_source, bool(options.source)
        self.source = options.source or default_source
        self.table, self.options = table, options
        self.columns: dict[str, list[str]] = {}
        self.left_out: list[str] = []
        self.repeats: dict[int, str] = {}  # by line, the ids of rows that repeat an id with its text
        self._guard: exams.StemGuard | None = None
        if not table.names:  # an empty list of records has none
            return
        header = Header(self._whole)
        self.chosen = chosen = item_columns(header, options)
        if options.id_prefix and not chosen.ids:
            raise Refused("--id-prefix needs an id column. With none, --source keeps two files apart.")
        roles: dict[str, Sequence[int | None]] = {
            "id": chosen.ids,
            "title": chosen.texts[:1],
            "body": chosen.texts[1:] + chosen.options,
            "scope": [chosen.scope],
            "created_at": [chosen.created],
        }
        for role, found in roles.items():
            self.columns[role] = [table.names[column] for column in found if column is not None]
        self.left_out = left_out(table, chosen)
        if not (options.text_columns or options.no_header or table.texts):
            body = self.columns["body"]
            has_options = bool(chosen.options) or len(body) > 2 or any(PLAIN_OPTION.fullmatch(plain(n)) for n in body)
            guard = exams.StemGuard(header, chosen.texts + chosen.options, has_options)
            self._guard = guard if guard.columns else None

    def __iter__(self) -> Iterator[Batch]:
        outcomes = self._outcomes() if self.columns else iter(())
        # The few rows of a quiet night say nothing about the source as a whole.
        return batches(outcomes if self.partial else unless_mostly_rejected(outcomes), ITEMS)

    def with_cells(self, columns: Sequence[int]) -> Iterator[tuple[Accepted, Sequence[Any]]]:
        """Each accepted row, with its cells in these columns too."""
        cells: list[Any] = []
        for outcome in self._outcomes(columns, cells):
            if not isinstance(outcome, Rejection):
                yield Accepted(*outcome[1:]), tuple(cells)

    def _outcomes(self, shown: Sequence[int] = (), into: list[Any] | None = None) -> Iterator[Outcome]:
        chosen, guard = self.chosen, self._guard
        wanted = chosen.texts + chosen.options + chosen.ids
        text_count, ids_at, id_count = len(chosen.texts), len(wanted) - len(chosen.ids), len(chosen.ids)
        scope_at, created_at = (_place(wanted, column) for column in (chosen.scope, chosen.created))
        width = len(wanted)
        guarded = slice(width, width + len(guard.columns if guard else ()))
        dates = DateColumn(self.options.date_order, lambda: self._whole.rows(wanted[-1:]))
        made_ids, prefix, other_cells = MadeIds(self.source), self.options.id_prefix, _OtherCells(self.table)
        seen: dict[str, int] = {}  # one int for the first line and the text's hash keeps this small
        stems: dict[int, tuple[int, ...]] = {}
        for line, cells in self.table.rows([*wanted, *(guard.columns if guard else ()), *shown]):
            if isinstance(cells, Unreadable):
                yield Rejection(line, None, cells.cause, [cells.excerpt])
                continue
            item_id = None
            try:
                if id_count:
                    key = as_key(cells[ids_at]) if id_count == 1 else as_joined_key(cells[ids_at : ids_at + id_count])
                    item_id = within_key_limit(prefix + key) if prefix and key else key or None
                title = as_text(cells[0])
                body = body_of(cells[1:text_count], cells[text_count:ids_at]) if ids_at > 1 else None
                # Options alone, such as True and False, would match those of any other row that lacks its stem.
                if is_blank(title) and (not body or (chosen.options and is_empty_row(cells[:text_count]))):
                    if item_id or not is_empty_row(cells[:width]) or (self.left_out and other_cells.are_filled(line)):
                        raise Blank(BLANK_TEXT)
                    continue
                scope = "" if scope_at is None else as_scope(cells[scope_at])
                if not id_count:
                    item_id = made_ids.next(scope, title, body)
                elif item_id is None:
                    raise BadValue("blank id")
                created = None if created_at is None else dates.read(cells[created_at], line)
                if id_count:
                    content = hash((scope, title, body))
                    mark = content << LINE_BITS | line
                    first = seen.setdefault(item_id, mark)
                    if first != mark:
                        if first >> LINE_BITS != content:
                            raise BadValue(f"same id as line {first % 2**LINE_BITS}, with another text or scope")
                        self.repeats[line] = item_id
                        continue
                if guard:
                    guard.check(stems, line, scope, f"{title} {body or ''}", cells[guarded])
                if into is not None:
                    into[:] = cells[guarded.stop :]
                yield len(title) + len(body or ""), line, item_id, scope, title, body, created
            except BadValue as fault:
                yield Rejection(line, item_id, str(fault), cells[:width], isinstance(fault, Blank))


def _place(wanted: list[int], column: int | None) -> int | None:
    if column is None:
        return None
    wanted.append(column)
    return len(wanted) - 1


class _OtherCells:
    """Tells an empty row from one that lacks only its text. It reads nothing until it is asked."""

    def __init__(self, table: Table) -> None:
        self._rows = table.rows(range(len(table.names)))

    def are_filled(self, line: int) -> bool:
        cells = next((cells for number, cells in self._rows if number >= line), ())
        return isinstance(cells, Unreadable) or not is_empty_row(cells)


def read_items(path: str, options: ReadOptions) -> ItemStream:
    stream = ItemStream(open_table(path, options), options, source_name(path))
    stream.folder = None if path == "-" else folder_name(Path(path).parent)
    return stream


def items_from_records(records: Sequence[dict[str, Any]], options: ReadOptions) -> ItemStream:
    return ItemStream(record_table(lambda: enumerate(records, 1)), options, "celery")


def body_of(texts: Sequence[Any], options: Sequence[Any]) -> str | None:
    parts = [text for text in map(as_text, texts) if not is_blank(text)]
    if options and (listed := exams.lettered(options)):
        parts.append(listed)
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
