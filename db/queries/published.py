"""Reads what runs have published, a page's worth at a time."""

from collections.abc import Sequence

import sqlalchemy as sa

from dupwatch.db.bulk import among
from dupwatch.db.queries.possibles import IS_LISTED
from dupwatch.db.records import ClusterSummary, PublishedPair, fetch, fetch_one, select
from dupwatch.db.schema import Word, clusters, flags, items, possibles, verdicts
from dupwatch.db.states import Standing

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


def scan_pairs(conn: sa.Connection, collection_id: int, flagged: bool, least: float) -> sa.Result:
    """The two ids, the two text keys and the probability of every flag, or else of possible pairs from `least`."""
    table, other_id = (flags, clusters.c.canonical_id) if flagged else (possibles, possibles.c.other_id)
    joined = (flags.join(clusters) if flagged else possibles).join(items, items.c.id == table.c.item_id)
    query = sa.select(table.c.item_id, other_id, items.c.text_key, _other.c.text_key, table.c.probability)
    query = query.select_from(joined.join(_other, _other.c.id == other_id))
    query = query if flagged else query.where(IS_LISTED, possibles.c.probability >= least)
    # Adding 0 keeps SQLite from starting at the items, of which most are in no pair.
    return _scan(conn, query.where(items.c.collection_id + 0 == collection_id))


_FLAGS = select(
    PublishedPair,
    flags,
    standing=sa.literal(Standing.FLAGGED, Word(Standing)),
    reason=sa.func.coalesce(flags.c.basis + "; ", "").concat(flags.c.reason),
).select_from(_members)
_POSSIBLES = select(
    PublishedPair, possibles, standing=sa.literal(Standing.POSSIBLE, Word(Standing)), confirmed=sa.false()
)


def listing(conn: sa.Connection, item_id: int, other_id: int) -> PublishedPair | None:
    """The pair's flag, or else its row among the possible pairs."""
    flag = _FLAGS.where(flags.c.item_id == item_id, clusters.c.canonical_id == other_id)
    possible = _POSSIBLES.where(possibles.c.item_id == item_id, possibles.c.other_id == other_id)
    return fetch_one(conn, PublishedPair, flag) or fetch_one(conn, PublishedPair, possible)


def scan_clusters(conn: sa.Connection, collection_id: int) -> sa.Result:
    """The cluster, its canonical item and the flagged item of every flag."""
    query = sa.select(clusters.c.id, clusters.c.canonical_id, flags.c.item_id).select_from(_members)
    return _scan(conn, query.where(clusters.c.collection_id == collection_id, _not_rejected))


def scan_openings(conn: sa.Connection, collection_id: int, after: int) -> sa.Result:
    """The row id, the scope, and the id with the opening, of each item that changed after that revision."""
    query = sa.select(items.c.id, items.c.scope, items.c.external_id.concat(" ").concat(_opening(items)))
    return _scan(conn, query.where(items.c.collection_id == collection_id, items.c.revision > after))


def cluster_summaries(conn: sa.Connection, collection_id: int, ids: Sequence[int]) -> list[ClusterSummary]:
    """These clusters, in this order, less those that have no flag left."""
    counts = (
        sa.select(
            flags.c.cluster_id,
            sa.func.count().label("flagged"),
            sa.func.count().filter(flags.c.confirmed).label("confirmed"),
            sa.func.min(flags.c.probability).label("weakest"),
            sa.func.sum(flags.c.item_id).label("id_sum"),
        )
        .select_from(_members)
        .where(among(conn, clusters.c.id, ids), _not_rejected)
        .group_by(flags.c.cluster_id)
        .subquery()
    )
    query = select(ClusterSummary, counts, id=clusters.c.id, canonical_id=clusters.c.canonical_id)
    query = query.join_from(clusters, counts, counts.c.cluster_id == clusters.c.id)
    found = {row.id: row for row in fetch(conn, ClusterSummary, query.where(clusters.c.collection_id == collection_id))}
    return [found[cluster_id] for cluster_id in ids if cluster_id in found]


def members(conn: sa.Connection, cluster_id: int, rows: slice = slice(None)) -> list[PublishedPair]:
    """A cluster's flags, the weakest first."""
    query = _FLAGS.where(flags.c.cluster_id == cluster_id, _not_rejected)
    return fetch(conn, PublishedPair, query.order_by(flags.c.probability, flags.c.item_id).slice(rows.start, rows.stop))


def probabilities(conn: sa.Connection, collection_id: int) -> Sequence[float]:
    """Of the flags and possible duplicates: the pairs that reviewers are given a choice of."""
    own = items.c.collection_id == collection_id
    flagged = sa.select(flags.c.probability).join(items).where(own, flags.c.cluster_id.is_not(None))
    possible = sa.select(possibles.c.probability).join(items, items.c.id == possibles.c.item_id).where(own, IS_LISTED)
    return conn.scalars(sa.union_all(flagged, possible)).all()
