"""The list of clusters, and the search among all items."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query
from fastapi.responses import Response

from dupwatch.db.queries import clusters, items, published
from dupwatch.db.records import ClusterSummary, Item
from dupwatch.web.paging import Page
from dupwatch.web.visits import PageNumber, RowId, TheVisit, Visit

MOST_FOUND = 1_000

router = APIRouter()
Words = Annotated[str, Query(max_length=500)]
type Row = tuple[Item, ClusterSummary | None]


@router.get("/clusters")
def show(visit: TheVisit, q: Words = "", scope: Words = "", page: PageNumber = 1, picked: RowId = 0) -> Response:
    """`picked` is an item that the reviewer wants to compare with another."""
    q = q.replace("\0", "?").strip()
    with visit.site.store.read() as conn:
        visit.cache.items.update(conn)
        rows, total, shown = (_found if q or scope else _largest)(conn, visit, q, scope, page)
        return visit.page(
            "clusters.html",
            rows=rows,
            total=total,
            has_more=bool(q or scope) and total == MOST_FOUND,
            q=q,
            scope=scope,
            scopes=visit.cache.items.scopes,
            page=shown,
            picked=items.rows_by_id(conn, visit.collection.id, [picked]).get(picked),
            last_action=visit.last_action(conn),
        )


def _largest(conn: sa.Connection, visit: Visit, q: str, scope: str, page: int) -> tuple[list[Row], int, Page]:
    ids = visit.cache.clusters.get().ids or visit.cache.clusters.get(fresh=True).ids
    shown = Page.of(page, len(ids))
    summaries = published.cluster_summaries(conn, visit.collection.id, ids[shown.rows])
    canonicals = items.rows_by_id(conn, visit.collection.id, (row.canonical_id for row in summaries))
    total = len(ids) - len(ids[shown.rows]) + len(summaries)
    return [(canonicals[row.canonical_id], row) for row in summaries], total, shown


def _found(conn: sa.Connection, visit: Visit, q: str, scope: str, page: int) -> tuple[list[Row], int, Page]:
    """An exact id, then one item of each cluster, then those in none. With no words, only clusters."""
    collection_id = visit.collection.id
    exact = [item.id for item in items.by_external_ids(conn, collection_id, [q]) if scope in ("", item.scope)]
    hits = [*exact, *visit.cache.clusters.get().one_of_each(visit.cache.items.search(q, scope))[:MOST_FOUND].tolist()]
    # The order of clusters may lag, and the index keeps deleted items.
    cluster_of, live = clusters.of_items(conn, hits), items.external_ids(conn, hits)
    firsts: dict[int, int] = {}
    for item in hits:
        if item in cluster_of or (q and item in live):
            firsts.setdefault(cluster_of.get(item, -item), item)
    listed = list(firsts.values())[:MOST_FOUND]
    shown = Page.of(page, len(listed))
    found = items.rows_by_id(conn, collection_id, listed[shown.rows])
    summaries = published.cluster_summaries(conn, collection_id, [cluster_of.get(item, 0) for item in found])
    by_id = {row.id: row for row in summaries}
    return [(found[item], by_id.get(cluster_of.get(item, 0))) for item in listed[shown.rows]], len(listed), shown
