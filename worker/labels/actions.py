"""An action is all that one press of a button or one import decides. It shows at once, and can be undone whole."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypedDict

import sqlalchemy as sa

from dupwatch.db.queries import actions, collections, labels, verdicts
from dupwatch.db.records import Action, Verdict
from dupwatch.db.states import ActionKind
from dupwatch.worker.clusters.flagging import FormerCluster
from dupwatch.worker.clusters.settling import Settled, settle
from dupwatch.worker.config.settings import Settings


class Effect(TypedDict, total=False):
    """Items are given by row id."""

    labels: int
    file: str
    copies: int  # Of the first item, which the verdict went for too.
    moved: list[int]  # They are no longer with the rest of their cluster.
    weak: list[int]  # They score under the threshold against a new canonical item.
    apart: bool  # The action's two items are in different clusters.
    clusters: list[FormerCluster]


class Draft:
    """An action that is being made."""

    def __init__(self, conn: sa.Connection, action: Action) -> None:
        self.conn, self.action, self.collection_id = conn, action, action.collection_id
        self.effect = Effect(labels=0)
        self.touched: set[int] = set()

    @property
    def changes_something(self) -> bool:
        return bool(self.touched or self.effect["labels"])

    def judge(self, judged: Iterable[tuple[int, int, bool]], removed: Collection[int] = ()) -> None:
        """Record for pairs of items whether they are duplicates. The last word on a pair counts."""
        wanted = {frozenset(row[:2]): Verdict(*row, row[0] in removed, self.action.id) for row in judged}
        stored = {row[:3] for row in verdicts.of_items(self.conn, {row.item_id for row in wanted.values()})}
        news = [row for pair, row in wanted.items() if len(pair) == 2 and row[:3] not in stored]
        verdicts.add(self.conn, self.collection_id, news)
        self.touched.update(item for row in news for item in row[:2])

    def choose(self, item_ids: Collection[int]) -> None:
        """Make each the canonical item of its cluster."""
        verdicts.choose(self.conn, item_ids, self.action.id)
        self.touched.update(item_ids)


@contextmanager
def acting(
    conn: sa.Connection,
    settings: Settings,
    collection_id: int,
    kind: ActionKind,
    by: str,
    item_id: int | None = None,
    other_id: int | None = None,
) -> Iterator[Draft]:
    """An action that changes nothing leaves no trace."""
    collection = collections.lock(conn, collection_id)
    action = actions.add(conn, collection_id=collection_id, kind=kind, made_by=by, item_id=item_id, other_id=other_id)
    yield (draft := Draft(conn, action))
    if not draft.changes_something:
        return actions.remove(conn, action.id)
    if draft.touched:
        collections.note_change(conn, collection_id)
        settled = settle(conn, settings, collection_id, draft.touched)
        draft.effect |= _changes(settled, action, collection.published_threshold or 0)
    return actions.update(conn, action.id, effect=draft.effect)


def undo(conn: sa.Connection, settings: Settings, action: Action) -> int:
    """The caller holds the collection's lock. Gives the number of labels that went."""
    actions.update(conn, action.id, undone=True)
    collections.note_change(conn, action.collection_id)
    touched = verdicts.undo(conn, action.collection_id, action.id)
    former = [FormerCluster(*row) for row in action.effect.get("clusters", ())]
    settle(conn, settings, action.collection_id, touched, former=former)
    return labels.undo(conn, action.collection_id, action.id)


def _changes(settled: Settled, action: Action, threshold: float) -> Effect:
    before, after = ({item: flag.canonical_id for flag in flags for item in flag[:2]} for flags in settled[:2])
    # A cluster lives on where its canonical item is, unless that is all that left.
    shares = Counter((canonical, after.get(item, item)) for item, canonical in before.items())
    homes = {canonical: after.get(canonical, canonical) for canonical in before.values()}
    for (canonical, home), size in shares.items():
        if shares[canonical, homes[canonical]] == 1 < size and action.kind != ActionKind.DIFFERENT:
            homes[canonical] = home
    return Effect(
        clusters=settled.former,
        moved=sorted(item for item, canonical in before.items() if after.get(item, item) != homes[canonical]),
        weak=[
            flag.item_id
            for flag in settled.new
            if action.kind == ActionKind.CANONICAL
            and flag.canonical_id == action.item_id
            and flag.probability < threshold
        ],
        apart=len({after.get(item, item) for item in (action.item_id, action.other_id) if item}) > 1,
    )
