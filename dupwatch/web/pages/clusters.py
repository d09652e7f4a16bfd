"""The page of one cluster, and that of two items which a reviewer picked."""

from collections.abc import Collection
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Form
from fastapi.responses import Response

from dupwatch.db.queries import actions, clusters, items, published, verdicts
from dupwatch.db.records import ClusterSummary, Item, PublishedPair
from dupwatch.review.answers import Answers, Outdated, candidate_of, copies_of
from dupwatch.web.differences import mark_items
from dupwatch.web.forms import Answer, ShownCandidate
from dupwatch.web.pages.review import after_verdicts
from dupwatch.web.paging import Page
from dupwatch.web.visits import WRITES, NotFound, PageNumber, RowId, TheVisit, Visit

router = APIRouter()


@router.get("/clusters/compare")
def compare(visit: TheVisit, one: RowId, other: RowId) -> Response:
    with visit.site.store.read() as conn:
        found = list(items.rows_by_id(conn, visit.collection.id, [one, other]).values())
        if len(found) < 2:
            raise NotFound("there are no two such items. One may have been deleted.")
        cluster_of = clusters.of_items(conn, [one, other])
        summaries = published.cluster_summaries(conn, visit.collection.id, sorted(set(cluster_of.values())))
        # As in a flag, the first is the one that "different" would remove.
        second, first = sorted(found, key=lambda item: all(item.id != row.canonical_id for row in summaries))
        return visit.page(
            "compare.html",
            candidate=candidate_of(first, second),
            sides=mark_items(first, second),
            clusters=summaries,
            together=cluster_of.get(one, -1) == cluster_of.get(other),
            verdict=verdicts.on_pair(conn, one, other),
        )


@router.post("/clusters/compare", dependencies=WRITES)
def judge(visit: TheVisit, form: Annotated[Answer, Form()]) -> Response:
    with visit.answering() as answers:
        done = answers.judge(form.candidate, form.answer == "same", form.overrule)
    after_verdicts(visit)
    return _go_to_cluster_of(visit, [form.other_id, form.item_id], done)


@router.post("/clusters/canonical", dependencies=WRITES)
def make_canonical(visit: TheVisit, form: Annotated[ShownCandidate, Form()]) -> Response:
    with visit.answering() as answers:
        done = answers.make_canonical(form.candidate)
    return _go_to_cluster_of(visit, [form.item_id], done)


@router.post("/clusters/undo", dependencies=WRITES)
def undo(visit: TheVisit, action_id: Annotated[RowId, Form()]) -> Response:
    with visit.answering() as answers:
        answers.undo(action_id)
    with visit.site.store.read() as conn:
        action = actions.find(conn, visit.collection.id, action_id)
    assert action is not None
    return _go_to_cluster_of(visit, [item for item in (action.other_id, action.item_id) if item], action_id)


@router.get("/clusters/{cluster_id}")
def show(visit: TheVisit, cluster_id: RowId, page: PageNumber = 1) -> Response:
    with visit.site.store.read() as conn:
        cluster = _existing(conn, visit, cluster_id)
        shown = Page.of(page, cluster.flagged)
        flags = published.members(conn, cluster_id, shown.rows)
        found = items.rows_by_id(conn, visit.collection.id, [cluster.canonical_id, *(flag.item_id for flag in flags)])
        canonical = found[cluster.canonical_id]
        return visit.page(
            "cluster.html",
            cluster=cluster,
            fingerprint=_membership(cluster),
            canonical=canonical,
            members=[_member(conn, flag, found[flag.item_id], canonical) for flag in flags],
            verdicts=_verdicts(conn, visit, cluster, found.keys()),
            page=shown,
            last_action=visit.last_action(conn),
        )


@router.post("/clusters/{cluster_id}/confirm", dependencies=WRITES)
def confirm(visit: TheVisit, cluster_id: RowId, members: Annotated[str, Form()]) -> Response:
    with visit.site.store.write() as conn:
        answers = Answers(conn, visit.site.settings, visit.collection.id, visit.reviewer)
        cluster = _existing(conn, visit, cluster_id)
        if _membership(cluster) != members:
            raise Outdated("the cluster has changed meanwhile, so nothing was confirmed.")
        done = answers.confirm(cluster)
    after_verdicts(visit)
    return visit.go_to(f"/clusters/{cluster_id}", done)


def _existing(conn: sa.Connection, visit: Visit, cluster_id: int) -> ClusterSummary:
    found = published.cluster_summaries(conn, visit.collection.id, [cluster_id])
    if not found:
        raise NotFound(f"there is no cluster {cluster_id}. It may have been merged or dissolved.")
    return found[0]


def _go_to_cluster_of(visit: Visit, item_ids: list[int], done: int | None) -> Response:
    with visit.site.store.read() as conn:
        cluster_of = clusters.of_items(conn, item_ids)
    paths = (f"/clusters/{cluster_of[item]}" for item in item_ids if item in cluster_of)
    return visit.go_to(next(paths, "/clusters"), done)


def _membership(cluster: ClusterSummary) -> str:
    return f"{cluster.canonical_id}:{cluster.flagged}:{cluster.id_sum}"


def _member(conn: sa.Connection, flag: PublishedPair, item: Item, canonical: Item) -> dict[str, Any]:
    return {
        "flag": flag,
        "side": mark_items(item, canonical)[0],
        "copies": len(copies_of(conn, item, canonical)) - 1,
        "candidate": candidate_of(item, canonical, flag),
    }


def _verdicts(
    conn: sa.Connection, visit: Visit, cluster: ClusterSummary, shown: Collection[int]
) -> list[dict[str, Any]]:
    """Those on the members of this page. The canonical item's are with its members, or else on every page."""
    judged = verdicts.of_items(conn, shown)
    cluster_of = clusters.of_items(conn, (row.other_id for row in judged))
    rows = {
        frozenset(row[:2]): row
        for row in judged
        if row.item_id != cluster.canonical_id or cluster_of.get(row.other_id) != cluster.id
    }.values()
    found = items.rows_by_id(conn, visit.collection.id, {item for row in rows for item in row[:2]})
    made = {key: actions.find(conn, visit.collection.id, key) for key in {row.action_id for row in rows} if key}
    own = {key for key, action in made.items() if action and action.made_by == visit.reviewer}
    return [
        {
            "word": "same" if row.is_duplicate else "different",
            "pair": (found[row.item_id], found[row.other_id]),
            "own_action": row.action_id if row.action_id in own else None,
        }
        for row in sorted(rows, key=lambda row: (-(row.action_id or 0), row))
    ]
