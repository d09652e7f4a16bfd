"""Reads what runs have published, a page's worth at a time."""

from collections.abc import Sequence

import sqlalchemy as sa

from dupwatch.db.bulk import among
from dupwatch.db.schema import clusters, flags, items, possibles, verdicts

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


def _scan(conn: sa.Connection, query: sa.Select) -> sa.Result:
    return conn.execute(query.execution_options(yield_per=SCAN_ROWS))


def scan_pairs(conn: sa.Connection, collection_id: int, flagged: bool) -> sa.Result:
    """The two ids, the two text keys and the probability of every flag, or else of every possible pair."""
    table, other_id = (flags, clusters.c.canonical_id) if flagged else (possibles, possibles.c.other_id)
    joined = (flags.join(clusters) if flagged else possibles).join(items, items.c.id == table.c.item_id)
    query = sa.select(table.c.item_id, other_id, items.c.text_key, _other.c.text_key, table.c.probability)
    query = query.select_from(joined.join(_other, _other.c.id == other_id))
    # Adding 0 keeps SQLite from starting at the items, of which most are in no pair.
    return _scan(conn, query.where(items.c.collection_id + 0 == collection_id))


def listing(conn: sa.Connection, item_id: int, other_id: int) -> sa.Row | None:
    """The pair's flag, or else its row among the possible pairs."""

    def described(table: sa.Table, standing: str) -> sa.Select:
        scores = (table.c.probability, table.c.reason, table.c.model_version)
        return sa.select(sa.literal(standing).label("standing"), *scores).where(table.c.item_id == item_id)

    flag = described(flags, "flagged").join_from(flags, clusters).where(clusters.c.canonical_id == other_id)
    possible = described(possibles, "possible").where(possibles.c.other_id == other_id)
    return conn.execute(flag).first() or conn.execute(possible).first()


def scan_members(conn: sa.Connection, collection_id: int) -> sa.Result:
    """The cluster, id and opening of every flagged item."""
    query = sa.select(clusters.c.id, items.c.external_id, _opening(items))
    query = query.select_from(_members.join(items, items.c.id == flags.c.item_id))
    return _scan(conn, query.where(clusters.c.collection_id == collection_id, _not_rejected))


def _canonicals(collection_id: int) -> sa.Select:
    query = sa.select(clusters.c.id, items.c.external_id, _opening(items)).join_from(clusters, items)
    return query.where(clusters.c.collection_id == collection_id)


def scan_canonicals(conn: sa.Connection, collection_id: int) -> sa.Result:
    return _scan(conn, _canonicals(collection_id))


def cluster_summaries(conn: sa.Connection, collection_id: int, ids: Sequence[int]) -> list[sa.Row]:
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
) -> Sequence[sa.Row]:
    """A cluster's flags, the weakest first."""
    query = sa.select(flags, verdicts.c.is_duplicate.label("confirmed")).select_from(_members)
    query = query.where(flags.c.cluster_id == cluster_id, _not_rejected)
    return conn.execute(
        query.order_by(flags.c.probability, flags.c.item_id).offset(offset).limit(limit)
    ).all()


def probabilities(conn: sa.Connection, collection_id: int) -> Sequence[float]:
    """Of the flags and possible duplicates: the pairs that reviewers are given a choice of."""
    own = items.c.collection_id == collection_id
    flagged = sa.select(flags.c.probability).join(items).where(own, flags.c.cluster_id.is_not(None))
    possible = sa.select(possibles.c.probability).join(items, items.c.id == possibles.c.item_id).where(own)
    return conn.scalars(sa.union_all(flagged, possible)).all()
