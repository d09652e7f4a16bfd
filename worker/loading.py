"""Compares incoming rows with the stored items, and writes only those that are new or differ."""

from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from db import collections, items
from db.bulk import stored_time
from db.store import now
from worker.keys import join_text, text_key
from worker.repair import erase_unused_vectors, withdraw
from worker.settings import Settings


class Loader:
    """Works under the collection's lock. With `claim`, items that it is given become its source's."""

    def __init__(
        self, conn: sa.Connection, settings: Settings, collection_id: int, source: str, claim: bool
    ) -> None:
        self.conn, self.settings, self.collection_id = conn, settings, collection_id
        self.source, self.claim = source, claim
        self.counts = {"added": 0, "updated": 0, "unchanged": 0}
        self._arrival = stored_time(conn, now(conn))
        self._was_empty = not items.keys_changed(conn, collection_id, after=0, limit=1)
        self._replaced_keys: set[int] = set()

    def load(self, table: pa.Table) -> None:
        columns = [table[name].to_pylist() for name in ("id", "scope", "title", "body", "created_at")]
        known = () if self._was_empty else items.by_external_ids(self.conn, self.collection_id, columns[0])
        stored = {row.external_id: row for row in known}
        new, differing = [], []
        for incoming in zip(*columns, strict=True):
            external_id, scope, title, body, created = incoming
            row = stored.get(external_id)
            if row is None:
                new.append(incoming)
            elif (scope, title, body) != (row.scope, row.title, row.body) or _moved(created, row):
                differing.append((row, scope, title, body, created))
        if differing:
            self._update(differing)
        if new:
            self._add(new)
        if self.claim:
            items.update_all(
                self.conn, [row.id for row in known if row.source != self.source], source=self.source
            )
        self.counts["added"] += len(new)
        self.counts["updated"] += len(differing)
        self.counts["unchanged"] += len(known) - len(differing)

    def finish(self) -> None:
        # Only now, since a text that one item gave up may have gone to another.
        erase_unused_vectors(self.conn, self.settings, self.collection_id, self._replaced_keys)

    def _add(self, new: list[tuple[Any, ...]]) -> None:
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

    def _update(self, differing: list[tuple[Any, ...]]) -> None:
        revision = collections.note_change(
            self.conn, self.collection_id, (row.text_key for row, *_ in differing)
        )
        changes, edited = [], []
        for row, scope, title, body, created in differing:
            key = text_key(scope, join_text(title, body))
            if key != row.text_key:
                edited.append(row)
            changes.append(
                {
                    "row_id": row.id,
                    "scope": scope,
                    "title": title,
                    "body": body,
                    "text_key": key,
                    "created_at": created or row.created_at,
                    "chosen": row.chosen and key == row.text_key,
                    "revision": revision,
                }
            )
        withdraw(self.conn, self.settings, self.collection_id, edited)
        items.update(self.conn, changes)
        self._replaced_keys.update(row.text_key for row in edited)


def _moved(created: datetime | None, row: sa.Row) -> bool:
    return created is not None and created.replace(tzinfo=UTC) != row.created_at
