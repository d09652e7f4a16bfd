"""Reads what runs have published, a page's worth at a time."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from db.bulk import among
from db.schema import clusters, flags, items, jobs, possibles, run_reports, verdicts

SCAN_ROWS = 2_000
OPENING_CHARACTERS = 500

_other = items.alias("other")
_verdict = (verdicts.c.item_id == flags.c.item_id) & (verdicts.c.other_id == clusters.c.canonical_id)
_members = flags.join(clusters).outerjoin(verdicts, _verdict)
_not_rejected = sa.func.coalesce(verdicts.c.is_duplicate, True)


def _opening(item: sa.FromClause) -> sa.ColumnElement[str]:
    """The start of the title and of the body."""
    title, body = (sa.func.substr(item.c[part], 1, OPENING_CHARACTERS) for part in ("title", "body"))
    return title.concat(sa.func.coalesce(sa.literal(" ").concat(body), "")).label("opening")


def _pair_columns(table: sa.Table) -> tuple[sa.ColumnElement[Any], ...]:
    return (
        table.c.item_id,
        _other.c.id.label("other_id"),
        items.c.text_key,
        _other.c.text_key.label("other_key"),
        table.c.probability,
        items.c.scope,
    )


def _flag_pairs(collection_id: int) -> sa.Select[Any]:
    joined = _members.join(items, items.c.id == flags.c.item_id)
    joined = joined.join(_other, _other.c.id == clusters.c.canonical_id)
    return (
        sa.select(*_pair_columns(flags)).select_from(joined).where(clusters.c.collection_id == collection_id)
    )


def _possible_pairs(collection_id: int) -> sa.Select[Any]:
    judged = (verdicts.c.item_id == possibles.c.item_id) & (verdicts.c.other_id == possibles.c.other_id)
    joined = possibles.join(items, items.c.id == possibles.c.item_id)
    joined = joined.join(_other, _other.c.id == possibles.c.other_id).outerjoin(verdicts, judged)
    return (
        sa.select(*_pair_columns(possibles))
        .select_from(joined)
        .where(_other.c.collection_id == collection_id)
    )


def _scan(conn: sa.Connection, query: sa.Select[Any]) -> sa.Result[Any]:
    return conn.execute(query.execution_options(yield_per=SCAN_ROWS))


def scan_pairs(conn: sa.Connection, collection_id: int, flagged: bool) -> sa.Result[Any]:
    """The flags, or else the possible pairs, that have no verdict."""
    pairs = _flag_pairs(collection_id) if flagged else _possible_pairs(collection_id)
    return _scan(conn, pairs.where(verdicts.c.is_duplicate.is_(None)))


def unjudged_pair(conn: sa.Connection, collection_id: int, item_id: int, other_id: int) -> sa.Row[Any] | None:
    for table, pairs in ((flags, _flag_pairs(collection_id)), (possibles, _possible_pairs(collection_id))):
        query = pairs.add_columns(
            table.c.reason, table.c.model_version, sa.literal(table is flags).label("flagged")
        )
        query = query.where(
            table.c.item_id == item_id, _other.c.id == other_id, verdicts.c.is_duplicate.is_(None)
        )
        if found := conn.execute(query).first():
            return found
    return None


def scan_members(conn: sa.Connection, collection_id: int) -> sa.Result[Any]:
    """The cluster, id and opening of every flagged item."""
    query = sa.select(clusters.c.id, items.c.external_id, _opening(items))
    query = query.select_from(_members.join(items, items.c.id == flags.c.item_id))
    return _scan(conn, query.where(clusters.c.collection_id == collection_id, _not_rejected))


def _canonicals(collection_id: int) -> sa.Select[Any]:
    query = sa.select(clusters.c.id, items.c.external_id, _opening(items)).join_from(clusters, items)
    return query.where(clusters.c.collection_id == collection_id)


def scan_canonicals(conn: sa.Connection, collection_id: int) -> sa.Result[Any]:
    return _scan(conn, _canonicals(collection_id))


def cluster_summaries(conn: sa.Connection, collection_id: int, ids: Sequence[int]) -> list[sa.Row[Any]]:
    """These clusters, in this order, less those that have no flag left."""
    counts = (
        sa.select(
            flags.c.cluster_id,
            sa.func.count().label("flagged"),
            sa.func.count(verdicts.c.is_duplicate).label("confirmed"),
            sa.func.min(flags.c.probability).label("weakest"),
            sa.func.sum(flags.c.item_id).label("id_sum"),
        )
        .select_from(_members)
        .where(among(conn, clusters.c.id, ids), _not_rejected)
        .group_by(flags.c.cluster_id)
        .subquery()
    )
    query = _canonicals(collection_id).add_columns(counts, items.c.scope, clusters.c.canonical_id)
    found = {row.id: row for row in conn.execute(query.join(counts, counts.c.cluster_id == clusters.c.id))}
    return [found[cluster_id] for cluster_id in ids if cluster_id in found]


def members(
    conn: sa.Connection, cluster_id: int, offset: int = 0, limit: int | None = None
) -> Sequence[sa.Row[Any]]:
    """A cluster's flags, the weakest first."""
    query = sa.select(flags, verdicts.c.is_duplicate.label("confirmed")).select_from(_members)
    query = query.where(flags.c.cluster_id == cluster_id, _not_rejected)
    return conn.execute(
        query.order_by(flags.c.probability, flags.c.item_id).offset(offset).limit(limit)
    ).all()


def items_by_id(conn: sa.Connection, collection_id: int, ids: Sequence[int]) -> dict[int, sa.Row[Any]]:
    rows = conn.execute(items.select().where(among(conn, items.c.id, ids)))
    return {row.id: row for row in rows if row.collection_id == collection_id}


def latest_runs(conn: sa.Connection, collection_id: int, limit: int) -> Sequence[sa.Row[Any]]:
    """The reports of runs that were published, the newest first."""
    query = sa.select(run_reports, jobs.c.started_at, jobs.c.finished_at).join_from(run_reports, jobs)
    query = query.where(jobs.c.collection_id == collection_id, jobs.c.state == "done")
    return conn.execute(query.order_by(jobs.c.finished_at.desc(), jobs.c.id.desc()).limit(limit)).all()
