"""What a reviewer's answers do: they become labels and verdicts, which can be taken back."""

import sqlalchemy as sa

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections, items, labels, published, reviews
from dupwatch.db.queries import verdicts as stored_verdicts
from dupwatch.db.records import ClusterSummary, Item, Label, PublishedPair, Review
from dupwatch.db.states import REVIEWED, JobKind, Origin
from dupwatch.review.pool import Candidate, Pair
from dupwatch.worker.clusters import verdicts
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.labels import labelling
from dupwatch.worker.vectors.keys import hash_of_item

_HISTORY_SEARCHED = 50


class Outdated(Refused):
    """The reviewer answered about something that has changed since it was shown."""


def candidate_of(item: Item, other: Item, origin: Origin, scored: PublishedPair) -> Candidate:
    texts = item.text_key ^ other.text_key
    return Candidate(Pair(item.id, other.id), origin, texts, scored.probability, scored.model_version)


def label_on(conn: sa.Connection, item: Item, other: Item) -> Label | None:
    return labels.on_pair(conn, item.collection_id, hash_of_item(item), hash_of_item(other))


def unchanged(found: dict[int, Item], pair: Pair, texts: int) -> list[Item]:
    """The pair's two items if both are among `found` and still have those texts, or else none."""
    both = [found[item_id] for item_id in set(pair) & found.keys()]
    if len(both) < 2 or both[0].text_key ^ both[1].text_key != texts:
        return []
    return [found[item_id] for item_id in pair]


def items_as_shown(conn: sa.Connection, collection_id: int, candidate: Candidate) -> list[Item]:
    """Take the collection's lock, and give the two items if they still have the texts that were shown."""
    collections.lock(conn, collection_id)
    shown = unchanged(items.rows_by_id(conn, collection_id, candidate.pair), candidate.pair, candidate.texts)
    if not shown:
        raise Outdated("one of the two items was edited or deleted meanwhile, so nothing has changed.")
    return shown


def judge(conn: sa.Connection, collection_id: int, candidate: Candidate, is_duplicate: bool, reviewer: str) -> None:
    """The first verdict on a pair stands."""
    item, other = items_as_shown(conn, collection_id, candidate)
    earlier = stored_verdicts.on_pair(conn, *candidate.pair)
    if earlier == is_duplicate:
        return
    if earlier is not None:
        raise Outdated("this pair was judged the other way meanwhile, and that verdict stands.")
    label = label_on(conn, item, other)
    if label is not None and label.is_duplicate != is_duplicate:  # It has outlived its verdict.
        labels.remove(conn, [label.id])
    _record(conn, {candidate: item}, other, is_duplicate, candidate.origin, reviewer)
    copies = _copies_of(conn, item, other, verdict=None)
    verdicts.bind(conn, collection_id, [(copy, other.id, is_duplicate) for copy in copies])


def clear_verdict(conn: sa.Connection, collection_id: int, candidate: Candidate) -> None:
    """For a reviewer who has seen the verdict, whoever gave it, and means to replace it."""
    item, other = items_as_shown(conn, collection_id, candidate)
    label = label_on(conn, item, other)
    reviews.forget(conn, collection_id, *candidate.pair)
    _withdraw(conn, item, other, label.labelled_by if label else "")


def confirm_cluster(conn: sa.Connection, collection_id: int, cluster: ClusterSummary, reviewer: str) -> None:
    flags = {flag.item_id: flag for flag in published.members(conn, cluster.id) if not flag.confirmed}
    found = items.rows_by_id(conn, collection_id, [cluster.canonical_id, *flags])
    canonical = found.pop(cluster.canonical_id)
    members = {candidate_of(item, canonical, Origin.CLUSTER, flags[item.id]): item for item in found.values()}
    _record(conn, members, canonical, True, Origin.CLUSTER, reviewer)


def undoable(conn: sa.Connection, collection_id: int, reviewer: str, limit: int) -> list[tuple[Review, Item, Item]]:
    """The reviewer's last verdicts, each with its two items, less those whose texts have changed since."""
    latest = reviews.latest(conn, collection_id, reviewer, _HISTORY_SEARCHED)
    ends = {end for row in latest for end in (row.item_id, row.other_id)}
    found, standing = items.rows_by_id(conn, collection_id, ends), []
    for row in latest:
        if both := unchanged(found, Pair(row.item_id, row.other_id), row.texts):
            standing.append((row, both[0], both[1]))
    return standing[:limit]


def undo(conn: sa.Connection, collection_id: int, reviewer: str, review_id: int) -> Candidate | None:
    """Take back one of the reviewer's own verdicts."""
    collections.lock(conn, collection_id)
    review = reviews.take_back(conn, collection_id, reviewer, review_id)
    if review is None:
        return None
    candidate = Candidate(
        Pair(review.item_id, review.other_id), review.origin, review.texts, review.probability, review.model_version
    )
    item, other = items_as_shown(conn, collection_id, candidate)
    _withdraw(conn, item, other, reviewer)
    return candidate


def verdicts_since_retrain(conn: sa.Connection, collection_id: int) -> int:
    """Counted from the last attempt, so that a retrain which gains nothing is not queued again at once."""
    attempts = jobs.recent(conn, collection_id, JobKind.RETRAIN)
    since = next((job.queued_at for job in attempts if not job.refused), None)
    return labels.count_since(conn, collection_id, REVIEWED, since)


def _record(
    conn: sa.Connection, members: dict[Candidate, Item], other: Item, is_duplicate: bool, origin: Origin, reviewer: str
) -> None:
    """Judge these items against one other."""
    pairs = [(item.external_id, other.external_id, is_duplicate) for item in members.values()]
    overruled = labelling.label_items(conn, other.collection_id, pairs, origin, reviewer).overruled
    rows = [
        {**pair._asdict(), "texts": texts, "probability": probability, "model_version": version}
        for pair, _, texts, probability, version in members
        if not overruled or stored_verdicts.on_pair(conn, *pair) == is_duplicate
    ]
    if rows:
        reviews.add(
            conn, rows, collection_id=other.collection_id, is_duplicate=is_duplicate, origin=origin, reviewer=reviewer
        )


def _withdraw(conn: sa.Connection, item: Item, other: Item, by: str) -> None:
    verdict = stored_verdicts.on_pair(conn, item.id, other.id)
    lifted = [item.id]
    # The label on these two texts may be someone else's. Then only this one verdict is ours to lift.
    if labelling.withdraw(conn, item.collection_id, item.external_id, other.external_id, by):
        lifted += _copies_of(conn, item, other, verdict)
    verdicts.unbind(conn, item.collection_id, [(item_id, other.id) for item_id in lifted])


def _copies_of(conn: sa.Connection, item: Item, other: Item, verdict: bool | None) -> list[int]:
    """The queue asks once about two texts, so the answer goes for the copies of the one that is flagged."""
    return [] if item.text_key == other.text_key else stored_verdicts.copies_with(conn, item, other.id, verdict)
