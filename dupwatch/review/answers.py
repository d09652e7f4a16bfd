"""What a reviewer's answers do. Each is one action, whose id is given unless it changed nothing."""

import sqlalchemy as sa

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import actions, clusters, collections, items, labels, published, reviews, verdicts
from dupwatch.db.records import ClusterSummary, Item, Label, PublishedPair, Review
from dupwatch.db.states import REVIEWED, ActionKind, JobKind, Origin
from dupwatch.review.pool import Candidate, Pair
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.labels.actions import acting, undo
from dupwatch.worker.labels.labelling import label_items
from dupwatch.worker.vectors.keys import hash_of_item


class Outdated(Refused):
    """The reviewer answered about something that has changed since it was shown."""


def candidate_of(item: Item, other: Item, scored: PublishedPair | None = None) -> Candidate:
    """A pair that a person picked, and so one that the queue's statistics leave out."""
    score = (scored.probability, scored.model_version) if scored else (0, 0)
    return Candidate(Pair(item.id, other.id), Origin.CLUSTER, item.text_key ^ other.text_key, *score)


def label_on(conn: sa.Connection, item: Item, other: Item) -> Label | None:
    return labels.on_pair(conn, item.collection_id, hash_of_item(item), hash_of_item(other))


def unchanged(found: dict[int, Item], pair: Pair, texts: int) -> list[Item]:
    """The pair's two items if both are among `found` and still have those texts, or else none."""
    both = [found[item_id] for item_id in set(pair) & found.keys()]
    if len(both) < 2 or both[0].text_key ^ both[1].text_key != texts:
        return []
    return [found[item_id] for item_id in pair]


def copies_of(conn: sa.Connection, item: Item, other: Item) -> list[int]:
    """An answer is about two texts. It goes for the first item, and its copies that nothing has set apart from it."""
    if item.text_key == other.text_key:
        return [item.id]
    copies = verdicts.copies_with(conn, item, other.id, verdicts.on_pair(conn, item.id, other.id))
    cluster_of = clusters.of_items(conn, copies)
    return [copy for copy in copies if cluster_of.get(copy, -copy) == cluster_of.get(item.id, -item.id)]


class Answers:
    """Holds the collection's lock until the transaction ends."""

    def __init__(self, conn: sa.Connection, settings: Settings, collection_id: int, reviewer: str) -> None:
        self._conn, self._settings, self._collection_id, self._reviewer = conn, settings, collection_id, reviewer
        collections.lock(conn, collection_id)

    def judge(self, candidate: Candidate, is_duplicate: bool, overrule: bool = False) -> int | None:
        """The first verdict on a pair stands, except against a reviewer who has seen it and means to `overrule` it."""
        item, other = self._as_shown(candidate)
        earlier = verdicts.on_pair(self._conn, item.id, other.id)
        if earlier == is_duplicate:
            return None
        if earlier is not None and not overrule:
            raise Outdated("this pair was judged the other way meanwhile, and that verdict stands.")
        if item.scope != other.scope:
            raise Refused("these two items are in different scopes, and so never match.")
        copies = copies_of(self._conn, item, other)
        leaves = not is_duplicate and self._together(item, other)
        ties = self._ties(copies) if leaves and overrule else []
        kind = ActionKind.SAME if is_duplicate else ActionKind.DIFFERENT
        with acting(self._conn, self._settings, self._collection_id, kind, self._reviewer, item.id, other.id) as draft:
            pairs = {(one, two, is_duplicate) for one, two in [(item, other), *ties]}
            label_items(draft, pairs, candidate.origin)
            judged = [*((copy, other.id) for copy in copies), *((one.id, two.id) for one, two in ties)]
            draft.judge(((*pair, is_duplicate) for pair in judged), removed=copies if leaves else ())
            draft.effect["copies"] = len(copies) - 1
            if candidate.origin != Origin.CLUSTER:
                _, origin, texts, probability, version = candidate
                review = Review(item.id, other.id, is_duplicate, origin, version, probability, texts)
                owner = {"collection_id": self._collection_id, "reviewer": self._reviewer, "action_id": draft.action.id}
                reviews.add(self._conn, review, **owner)
        return draft.action.id

    def confirm(self, cluster: ClusterSummary) -> int | None:
        members = [flag.item_id for flag in published.members(self._conn, cluster.id) if not flag.confirmed]
        found = items.rows_by_id(self._conn, self._collection_id, [cluster.canonical_id, *members])
        canonical, kind = found.pop(cluster.canonical_id), ActionKind.CONFIRM
        with acting(self._conn, self._settings, self._collection_id, kind, self._reviewer, canonical.id) as draft:
            label_items(draft, ((item, canonical, True) for item in found.values()), Origin.CLUSTER)
            draft.judge((item, canonical.id, True) for item in found)
        return draft.action.id if members else None

    def make_canonical(self, candidate: Candidate) -> int:
        item, other = self._as_shown(candidate)
        if not self._together(item, other):
            raise Outdated(f"{item.external_id} has left this cluster meanwhile, so nothing has changed.")
        with acting(
            self._conn, self._settings, self._collection_id, ActionKind.CANONICAL, self._reviewer, item.id
        ) as draft:
            draft.choose([item.id])
        return draft.action.id

    def undo(self, action_id: int) -> Candidate | None:
        """Take back one of the reviewer's own actions. Gives its pair if the queue had asked about that."""
        action = actions.find(self._conn, self._collection_id, action_id)
        if action is None or action.made_by != self._reviewer:
            raise Outdated("only the browser that made an action can undo it.")
        if action.undone:
            raise Outdated("that action has been undone already.")
        undo(self._conn, self._settings, action)
        if (review := reviews.undo(self._conn, action_id)) is None:
            return None
        pair = Pair(review.item_id, review.other_id)
        return Candidate(pair, review.origin, review.texts, review.probability, review.model_version)

    def _as_shown(self, candidate: Candidate) -> list[Item]:
        found = items.rows_by_id(self._conn, self._collection_id, candidate.pair)
        if not (shown := unchanged(found, candidate.pair, candidate.texts)):
            raise Outdated("one of the two items was edited or deleted meanwhile, so nothing has changed.")
        return shown

    def _together(self, item: Item, other: Item) -> bool:
        cluster_of = clusters.of_items(self._conn, [item.id, other.id])
        return cluster_of.get(item.id, -1) == cluster_of.get(other.id)

    def _ties(self, leaving: list[int]) -> list[tuple[Item, Item]]:
        """The "same" verdicts that would hold these items in their cluster."""
        tying = [
            row for row in verdicts.of_items(self._conn, leaving) if row.is_duplicate and row.other_id not in leaving
        ]
        found = items.rows_by_id(self._conn, self._collection_id, {item for row in tying for item in row[:2]})
        return [(found[row.item_id], found[row.other_id]) for row in tying]


def verdicts_since_retrain(conn: sa.Connection, collection_id: int) -> int:
    """Counted from the last attempt, so that a retrain which gains nothing is not queued again at once."""
    attempts = jobs.recent(conn, collection_id, JobKind.RETRAIN)
    since = next((job.queued_at for job in attempts if not job.refused), None)
    return labels.count_since(conn, collection_id, REVIEWED, since)
