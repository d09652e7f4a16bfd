"""Tells a reviewer what an action was, and what came of it."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import actions, items
from dupwatch.db.records import Action, Item
from dupwatch.db.states import ActionKind
from dupwatch.terminal import count, shorten

_NAMED = 8
_DEEDS = {
    ActionKind.SAME: "{} and {} are the same.",
    ActionKind.DIFFERENT: "{} and {} are different.",
    ActionKind.CONFIRM: "The cluster of {} is confirmed.",
    ActionKind.CANONICAL: "{} is the canonical item.",
}


class Entry(NamedTuple):
    action: Action
    deed: str
    surprises: list[str]  # What it did beyond its own two items.
    shown: list[Item]


def latest(conn: sa.Connection, collection_id: int, reviewer: str, limit: int) -> list[Entry]:
    return _entries(conn, collection_id, actions.latest(conn, collection_id, limit, reviewer))


def find(conn: sa.Connection, collection_id: int, reviewer: str, action_id: int) -> Entry | None:
    action = actions.find(conn, collection_id, action_id)
    return _entries(conn, collection_id, [action])[0] if action and action.made_by == reviewer else None


def _entries(conn: sa.Connection, collection_id: int, rows: Sequence[Action]) -> list[Entry]:
    ends = {row.id: [item for item in (row.item_id, row.other_id) if item] for row in rows}
    found = items.rows_by_id(conn, collection_id, {item for pair in ends.values() for item in pair})
    return [
        Entry(
            row,
            _DEEDS[row.kind].format(*(_names(conn, [item]) for item in ends[row.id])),
            _surprises(conn, row),
            [found[item] for item in ends[row.id] if item in found],
        )
        for row in rows
    ]


def _surprises(conn: sa.Connection, action: Action) -> list[str]:
    effect, said = action.effect, []
    moved, is_same = effect.get("moved", []), action.kind == ActionKind.SAME
    if effect.get("copies"):
        said.append(f"This goes for {count(effect['copies'], 'identical item')} too.")
    if is_same and effect.get("apart"):
        said.append("They stay apart, since they would join two items that were judged different.")
    if moved and is_same:
        said.append(
            f"An earlier verdict of “different” also holds, so this moved out of its cluster: {_names(conn, moved)}."
        )
    elif moved and moved != [action.item_id]:
        said.append(f"No longer in the cluster: {_names(conn, moved)}.")
    if effect.get("weak"):
        said.append(
            f"No item leaves, but the model scores this under the threshold against it: {_names(conn, effect['weak'])}."
        )
    return said


def _names(conn: sa.Connection, item_ids: list[int]) -> str:
    names = items.external_ids(conn, item_ids[:_NAMED])
    listed = ", ".join(shorten(names.get(item, "a deleted item"), 40) for item in item_ids[:_NAMED])
    return listed if len(item_ids) <= _NAMED else f"{listed} and {len(item_ids) - _NAMED:,} more"
