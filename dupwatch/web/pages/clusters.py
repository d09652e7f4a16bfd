"""The list of clusters, and the page of one."""

from math import ceil
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Form, Query
from fastapi.responses import Response

from dupwatch.db.queries import collections, items, published
from dupwatch.db.records import ClusterSummary, Item, PublishedPair
from dupwatch.db.states import Origin
from dupwatch.review import answers
from dupwatch.review.cluster_index import MOST_FOUND
from dupwatch.terminal import shorten
from dupwatch.web.differences import mark_differences
from dupwatch.web.pages.review import SHOWN_CHARACTERS, ShownCandidate, after_verdicts
from dupwatch.web.visits import WRITES, NotFound, PageNumber, RowId, TheVisit, Visit
from dupwatch.worker.clusters import verdicts
from dupwatch.worker.vectors.keys import join_text

PAGE_SIZE = 25
MEMBER_CHARACTERS = 600

router = APIRouter()


class ShownMember(ShownCandidate):
    confirmed: bool


@router.get("/clusters")
def search(visit: TheVisit, q: Annotated[str, Query(max_length=200)] = "", page: PageNumber = 1) -> Response:
    index = visit.cache.clusters.get()
    ids = (index if index.ids else visit.cache.clusters.get(fresh=True)).search(q)
    page, pages = _within(page, len(ids))
    with visit.site.store.read() as conn:
        shown = ids[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        clusters = published.cluster_summaries(conn, visit.collection.id, shown)
    return visit.page(
        "clusters.html",
        clusters=clusters,
        total=len(ids) - len(shown) + len(clusters),
        has_more=bool(q) and len(ids) == MOST_FOUND,
        q=q,
        page=page,
        pages=pages,
    )


@router.get("/clusters/{cluster_id}")
def show(visit: TheVisit, cluster_id: RowId, page: PageNumber = 1) -> Response:
    with visit.site.store.read() as conn:
        cluster = _existing(conn, visit, cluster_id)
        page, pages = _within(page, cluster.flagged)
        flags = published.members(conn, cluster_id, (page - 1) * PAGE_SIZE, PAGE_SIZE)
        ids = [cluster.canonical_id, *(flag.item_id for flag in flags)]
        found = items.rows_by_id(conn, visit.collection.id, ids)
    canonical = found[cluster.canonical_id]
    return visit.page(
        "cluster.html",
        cluster=cluster,
        fingerprint=_membership(cluster),
        canonical=canonical,
        canonical_text=join_text(canonical.title, canonical.body)[:SHOWN_CHARACTERS],
        members=[_member(flag, found[flag.item_id], canonical) for flag in flags],
        page=page,
        pages=pages,
    )


@router.post("/clusters/{cluster_id}/confirm", dependencies=WRITES)
def confirm(visit: TheVisit, cluster_id: RowId, members: Annotated[str, Form()]) -> Response:
    with visit.site.store.write() as conn:
        collections.lock(conn, visit.collection.id)
        cluster = _existing(conn, visit, cluster_id)
        if _membership(cluster) != members:
            raise answers.Outdated("the cluster has changed meanwhile, so nothing was confirmed.")
        answers.confirm_cluster(conn, visit.collection.id, cluster, visit.reviewer)
    after_verdicts(visit)
    return visit.go_to(f"/clusters/{cluster_id}")


@router.post("/clusters/{cluster_id}/remove", dependencies=WRITES)
def remove(visit: TheVisit, cluster_id: RowId, form: Annotated[ShownMember, Form()]) -> Response:
    with visit.site.store.write() as conn:
        if form.confirmed:
            answers.clear_verdict(conn, visit.collection.id, form.candidate)
        answers.judge(conn, visit.collection.id, form.candidate, False, visit.reviewer)
    after_verdicts(visit)
    return _back_to(visit, cluster_id)


@router.post("/clusters/{cluster_id}/canonical", dependencies=WRITES)
def make_canonical(visit: TheVisit, cluster_id: RowId, form: Annotated[ShownCandidate, Form()]) -> Response:
    with visit.site.store.write() as conn:
        item, _ = answers.items_as_shown(conn, visit.collection.id, form.candidate)
        verdicts.choose_canonical(conn, visit.site.settings, visit.collection.id, item.id)
    return _back_to(visit, cluster_id)


def _within(page: int, rows: int) -> tuple[int, int]:
    pages = max(ceil(rows / PAGE_SIZE), 1)
    return min(page, pages), pages


def _existing(conn: sa.Connection, visit: Visit, cluster_id: int) -> ClusterSummary:
    found = published.cluster_summaries(conn, visit.collection.id, [cluster_id])
    if not found:
        raise NotFound(f"there is no cluster {cluster_id}. It may have been merged or dissolved.")
    return found[0]


def _back_to(visit: Visit, cluster_id: int) -> Response:
    with visit.site.store.read() as conn:
        remains = published.cluster_summaries(conn, visit.collection.id, [cluster_id])
    return visit.go_to(f"/clusters/{cluster_id}" if remains else "/clusters")


def _membership(cluster: ClusterSummary) -> str:
    return f"{cluster.canonical_id}:{cluster.flagged}:{cluster.id_sum}"


def _member(flag: PublishedPair, item: Item, canonical: Item) -> dict[str, Any]:
    texts = (shorten(join_text(row.title, row.body)[:SHOWN_CHARACTERS], MEMBER_CHARACTERS) for row in (canonical, item))
    _, parts = mark_differences(*texts)
    return {
        "flag": flag,
        "item": item,
        "parts": parts,
        "candidate": answers.candidate_of(item, canonical, Origin.CLUSTER, flag),
    }
