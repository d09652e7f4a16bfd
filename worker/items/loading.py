"""Compares incoming rows with the stored items, and writes only those that are new or differ."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import compress
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from dupwatch.db.bulk import stored_time
from dupwatch.db.queries import collections, items, labels
from dupwatch.db.records import Item
from dupwatch.db.store import now
from dupwatch.worker.clusters.repair import erase_unused_vectors, withdraw
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.labels.labelling import restore_verdicts
from dupwatch.worker.vectors.keys import join_text, text_hash, text_key

FEWEST_CLASHES = 3
_CHANGES_COMPARED = 200  # In each batch.
_CHARACTERS_COMPARED = 2_000


class Incoming(NamedTuple):
    id: str
    scope: str
    title: str
    body: str | None
    created_at: datetime | None

    @property
    def text(self) -> str:
        return join_text(self.title, self.body)

    def has_date_of(self, item: Item) -> bool:
        return self.created_at is None or self.created_at.replace(tzinfo=UTC) == item.created_at


def incoming_rows(table: pa.Table) -> Iterator[Incoming]:
    return map(Incoming._make, zip(*(table[name].to_pylist() for name in Incoming._fields), strict=True))


class Loader:
    """Works under the collection's lock. With `claim`, items that it is given become its source's.

    Edits are costly and come last, so that an input whose ids clash is refused before any is made.
    """

    def __init__(self, conn: sa.Connection, settings: Settings, collection_id: int, source: str, claim: bool) -> None:
        self.conn, self.settings, self.collection_id = conn, settings, collection_id
        self.source, self.claim = source, claim
        self.added = self.updated = self.unchanged = 0
        self._arrival = stored_time(conn, now(conn))
        self._was_empty = not items.keys_changed(conn, collection_id, after=0, limit=1)
        self._has_labels = bool(labels.newest(conn, collection_id))
        self._differing: set[str] = set()
        self._sampled_changes: list[tuple[Item, Incoming, int]] = []  # Each stands for so many.

    def add_new(self, table: pa.Table) -> None:
        """Also notes the rows that differ from their stored item."""
        rows = list(incoming_rows(table))
        stored = {} if self._was_empty else self._stored(rows)
        new, differing = [], []
        for row in rows:
            item = stored.get(row.id)
            if item is None:
                new.append(row)
            elif row[1:4] != (item.scope, item.title, item.body) or not row.has_date_of(item):
                differing.append(row)
        if new:
            self._add(new)
        if self.claim:
            foreign = [item.id for item in stored.values() if item.source != self.source]
            items.update_all(self.conn, foreign, source=self.source)
        self._differing.update(row.id for row in differing)
        stride = 1 + len(differing) // _CHANGES_COMPARED
        self._sampled_changes += [(stored[row.id], row, stride) for row in differing[::stride]]
        self.added += len(new)
        self.updated += len(differing)
        self.unchanged += len(stored) - len(differing)

    def refuse_clashing_ids(self, at_least_shared: int = 0) -> None:
        """Two files that each count from 1 are two sets of items, not one and its edits."""
        shared = max(self.updated + self.unchanged, at_least_shared)
        least = max(FEWEST_CLASHES, shared // 2 + 1)
        if self.updated < least:
            return
        from dupwatch.models.text.edits import are_unrelated

        texts = [
            (join_text(item.title, item.body)[:_CHARACTERS_COMPARED], row.text[:_CHARACTERS_COMPARED])
            for item, row, _ in self._sampled_changes
        ]
        clashes = list(compress(self._sampled_changes, are_unrelated(texts)))
        if sum(stride for *_, stride in clashes) >= least:
            item = clashes[0][0]
            raise Refused(
                f"most of the {shared:,} stored ids that this input shares would get an unrelated text,"
                f" such as id {item.external_id!r} of source {item.source!r}, so nothing was changed."
                " To keep both sets, give --id-prefix (as in --id-prefix new-)."
                " To overwrite the stored items, give --replace."
            )

    def apply_edits(self, tables: Iterable[pa.Table]) -> None:
        """`tables` are those that `add_new` was given."""
        replaced_keys: set[int] = set()
        for table in tables if self._differing else ():
            if rows := [row for row in incoming_rows(table) if row.id in self._differing]:
                replaced_keys.update(self._update(rows))
        # Only now, since a text that one item gave up may have gone to another.
        erase_unused_vectors(self.conn, self.settings, self.collection_id, replaced_keys)

    def _stored(self, rows: list[Incoming]) -> dict[str, Item]:
        found = items.by_external_ids(self.conn, self.collection_id, [row.id for row in rows])
        return {item.external_id: item for item in found}

    def _add(self, new: list[Incoming]) -> None:
        shared = (self.collection_id, self.source, collections.note_change(self.conn, self.collection_id))
        rows = (
            (
                *shared,
                external_id,
                scope,
                text_key(scope, join_text(title, body)),
                stored_time(self.conn, created) if created else self._arrival,
                title,
                body,
            )
            for external_id, scope, title, body, created in new
        )
        items.add(self.conn, rows)
        self._restore_verdicts(new)

    def _update(self, rows: list[Incoming]) -> list[int]:
        """Gives the keys of the texts that were replaced."""
        stored = self._stored(rows)
        revision = collections.note_change(self.conn, self.collection_id, (item.text_key for item in stored.values()))
        changes, rewritten = [], []
        for row in rows:
            item, key = stored[row.id], text_key(row.scope, row.text)
            if key != item.text_key:
                rewritten.append(row)
            changes.append(
                {
                    "row_id": item.id,
                    "scope": row.scope,
                    "title": row.title,
                    "body": row.body,
                    "text_key": key,
                    "created_at": row.created_at or item.created_at,
                    "revision": revision,
                }
            )
        withdraw(self.conn, self.settings, self.collection_id, [stored[row.id] for row in rewritten])
        items.update(self.conn, changes)
        self._restore_verdicts(rewritten)
        return [stored[row.id].text_key for row in rewritten]

    def _restore_verdicts(self, arrived: list[Incoming]) -> None:
        if self._has_labels:
            restore_verdicts(self.conn, self.collection_id, {row.id: text_hash(row.text) for row in arrived})
