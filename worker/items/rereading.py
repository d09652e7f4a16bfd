"""Turns items that were stored under an earlier reading of an input into the rows as they are read now.

Without this, a newly recognised id column would double the items, and newly recognised options would edit them all.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from dupwatch.db.queries import collections, items, labels, model_flags, possibles, sources, verdicts
from dupwatch.db.records import Item, Verdict
from dupwatch.worker.clusters.repair import erase_unused_vectors
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.items.deleting import remove_items
from dupwatch.worker.items.loading import Incoming
from dupwatch.worker.items.sources import FEWEST_REPEATS, InputSource
from dupwatch.worker.vectors.keys import hash_of_item, join_text, text_key

_MADE_ID = re.compile(r"[0-9a-f]{16}(?:-(\d+))?")
_SIDES = ("left", "right")


class Rereading:
    """Works under the collection's lock, before the input is loaded."""

    def __init__(self, conn: sa.Connection, settings: Settings, collection_id: int, source: InputSource) -> None:
        self.conn, self.settings, self.collection_id, self.source = conn, settings, collection_id, source
        self.reread = self.pieces = 0

    def apply(self) -> None:
        for reading in range(self.source.former_readings):
            found, pieces = self._recognise(reading)
            if found:
                self._rewrite(found)
            remove_items(self.conn, self.settings, self.collection_id, pieces)
            self.reread += len(found)
            self.pieces += len(pieces)

    def _recognise(self, reading: int) -> tuple[dict[str, Item], list[Item]]:
        """The stored items by the ids that their rows have now, and those that were only pieces of a row."""
        formers = self.source.former_rows(reading)
        keys = {key for _, _, key in formers}
        stored = {item.external_id: item for item in items.with_keys(self.conn, self.collection_id, keys)}
        if not stored:
            return {}, []
        listed = self.source.ids()
        taken = {item.external_id for item in items.by_external_ids(self.conn, self.collection_id, listed.values())}
        continued = set(filter(self.source.continues, {item.source for item in stored.values()}))
        movable = {key: item for key, item in stored.items() if key not in taken and item.source in continued}
        made = self._made_items(movable.values(), len(keys))
        found = {}
        for staged_id, former_id, key in formers:
            if (new_id := listed.get(staged_id or "")) is None:  # A piece, or deleted since it was staged.
                continue
            if new_id in taken:
                item = stored.get(new_id) if former_id == new_id else None
            elif former_id is None:
                item = made[key].pop() if made[key] else None
            else:
                item = movable.pop(former_id, None)
            if item and item.text_key == key:
                found[new_id] = item
        return found, [item for key in {key for new, _, key in formers if new is None} for item in made[key]]

    def _made_items(self, candidates: Iterable[Item], texts: int) -> dict[int, list[Item]]:
        """By text, the last repeat first. Only from a source of which the input is a later state.

        A file of the day's new tickets may share "See the screenshot" with an older ticket, and must not replace it.
        """
        by_source = defaultdict(list)
        for item in candidates:
            if made_id := _MADE_ID.fullmatch(item.external_id):
                by_source[item.source].append((-int(made_id[1] or 1), item))
        made: dict[int, list[Item]] = defaultdict(list)
        sizes = items.source_sizes(self.conn, self.collection_id)
        for source in sorted(sizes, key=lambda name: name == self.source.name)[::-1]:  # Its own, then the latest.
            shared = len({item.text_key for _, item in by_source[source]})
            if 2 * len(by_source[source]) > sizes[source] or (shared >= FEWEST_REPEATS and 2 * shared > texts):
                for _, item in sorted(by_source[source]):
                    made[item.text_key].append(item)
                break
        return made

    def _rewrite(self, found: dict[str, Item]) -> None:
        """Unlike an edit, it leaves verdicts, choices and clusters in place. The next run looks at them all again."""
        conn, collection_id = self.conn, self.collection_id
        rows = {found[row.id].id: row for row in self.source.rows() if row.id in found}
        keys = {item_id: text_key(row.scope, row.text) for item_id, row in rows.items()}
        rewritten = {item.id: item for item in found.values() if item.text_key != keys[item.id]}
        judged = {(min(row[:2]), max(row[:2])): row for row in verdicts.of_items(conn, rewritten)}
        before = items.rows_by_id(conn, collection_id, {item for pair in judged for item in pair}) | rewritten
        stale = {item.text_key for item in (*found.values(), *before.values())}
        stale.update(key for row in model_flags.around(conn, rows) for key in (row.text_key, row.canonical_key))
        stale.update(possibles.texts_pointing_at(conn, list(rewritten)))
        revision = collections.note_change(conn, collection_id, stale)
        labels.remember_items(conn, collection_id, {(hash_of_item(it), it.external_id) for it in rewritten.values()})
        items.update(conn, [self._change(item, rows[item.id], keys[item.id], revision) for item in found.values()])
        erase_unused_vectors(conn, self.settings, collection_id, {item.text_key for item in rewritten.values()})
        renamed = {item.external_id: new_id for new_id, item in found.items() if item.external_id != new_id}
        sources.rename_items(conn, collection_id, renamed)
        sources.rekey_reviews(conn, collection_id, {key: it.text_key ^ keys[key] for key, it in rewritten.items()})
        _relabel(conn, collection_id, before, judged)

    def _change(self, item: Item, row: Incoming, key: int, revision: int) -> dict[str, Any]:
        return {
            "row_id": item.id,
            "external_id": row.id,
            "source": item.source if row.id == item.external_id else self.source.name,
            "title": row.title,
            "body": row.body,
            "text_key": key,
            "created_at": row.created_at or item.created_at,
            "revision": revision,
        }


def _relabel(
    conn: sa.Connection, collection_id: int, before: dict[int, Item], judged: dict[tuple[int, int], Verdict]
) -> None:
    """A label on items follows them to their new texts. One on texts alone stays true of those texts.

    Items that shared a stem also shared one label, though each pair had its own verdict. Each now gets its label.
    """
    after = items.rows_by_id(conn, collection_id, before)
    became = {(after[key].external_id, hash_of_item(item)): after[key] for key, item in before.items()}
    touched = labels.touching(conn, collection_id, {text for _, text in became})
    on_items = [row for row in sources.whole_labels(conn, [row.id for row in touched]) if row["left_item"]]
    on_pair = {(row["left_hash"], row["right_hash"]): row for row in on_items}
    new = []
    for pair, verdict in judged.items():
        one, other = sorted(pair, key=lambda key: hash_of_item(before[key]))
        row = on_pair.get((hash_of_item(before[one]), hash_of_item(before[other])))
        if (
            row
            and not verdict.removed
            and {row["left_item"], row["right_item"]} != {after[one].external_id, after[other].external_id}
        ):
            own = {"is_duplicate": verdict.is_duplicate, "action_id": verdict.action_id}
            new.append(_on_items(row | own, after[one], after[other]))
    for row in on_items:
        new.append(_on_items(row, *(became.get((row[f"{side}_item"], row[f"{side}_hash"])) for side in _SIDES)))
    moved = {(row["left_hash"], row["right_hash"]): row for row in new}
    staying = {pair for pair, row in on_pair.items() if moved.get(pair) == row}
    sources.remove_labels(conn, [row["id"] for pair, row in on_pair.items() if pair not in staying])
    present = {(row.left_hash, row.right_hash) for row in labels.starting_with(conn, collection_id, dict(moved.keys()))}
    sources.add_labels(conn, [row for pair, row in moved.items() if pair not in present])


def _on_items(label: dict[str, Any], *both: Item | None) -> dict[str, Any]:
    """The label with these items' present texts, the lower hash on the left."""
    sides = [
        (hash_of_item(item), item.external_id, join_text(item.title, item.body))
        if item
        else (label[f"{side}_hash"], label[f"{side}_item"], label[f"{side}_text"])
        for side, item in zip(_SIDES, both, strict=True)
    ]
    ordered = zip(_SIDES, sorted(sides, key=lambda side: side[0]), strict=True)
    return label | {
        f"{side}_{part}": value
        for side, values in ordered
        for part, value in zip(("hash", "item", "text"), values, strict=True)
    }
