"""Removes labels, and takes their verdicts out of the views."""

import sqlalchemy as sa

from dupwatch.db.queries import actions, collections, items, label_lists, labels, verdicts
from dupwatch.db.queries.label_lists import Choice
from dupwatch.db.states import ActionKind
from dupwatch.worker.clusters.settling import settle
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.labels.actions import undo
from dupwatch.worker.vectors.keys import hash_of_key


def remove_labels(conn: sa.Connection, settings: Settings, chosen: Choice) -> int:
    collection_id = chosen.collection_id
    collections.note_change(conn, collection_id)
    if chosen.import_id is not None:
        action = actions.find(conn, collection_id, chosen.import_id)
        if action is None or action.kind != ActionKind.IMPORT or action.undone:
            raise Refused(f"there is no import {chosen.import_id} to take back: see `dupwatch labels list`")
        if chosen == Choice(collection_id, chosen.import_id):
            return undo(conn, settings, action)

    doomed = label_lists.found(conn, chosen)
    if missing := set(chosen.label_ids or ()) - {row.id for row in doomed}:
        raise Refused(f"there is no such label as {min(missing)}, so nothing was removed: see `dupwatch labels list`")
    pairs = {(row.left_hash, row.right_hash) for row in doomed}
    judged = verdicts.judged_items(conn, collection_id, None)
    hash_of = {item: hash_of_key(key, scope) for item, key, scope in items.scan(conn, collection_id) if item in judged}
    lifted = [
        row[:2] for row in verdicts.of_items(conn, judged) if (hash_of[row.item_id], hash_of[row.other_id]) in pairs
    ]
    labels.remove(conn, [row.id for row in doomed])
    verdicts.remove(conn, lifted)
    settle(conn, settings, collection_id, {item for pair in lifted for item in pair})
    return len(doomed)
