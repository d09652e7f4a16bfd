"""A collection's totals, from the tables: the views would join every flag to its texts."""

import sqlalchemy as sa

from dupwatch.db.queries.possibles import IS_LISTED
from dupwatch.db.schema import clusters, collections, flags, items, possibles, rejects, verdicts


def totals(conn: sa.Connection, collection_id: int) -> dict[str, int]:
    def count(source: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> int:
        return conn.execute(sa.select(sa.func.count()).select_from(source).where(*conditions)).scalar_one()

    def own(table: sa.Table, joined: sa.FromClause, owner: sa.Table, *only: sa.ColumnElement[bool]) -> int:
        # Counting a whole table is many times quicker.
        return count(table, *only) if is_alone else count(joined, owner.c.collection_id == collection_id, *only)

    is_alone = list(conn.scalars(sa.select(collections.c.id).limit(2))) == [collection_id]
    denied = (verdicts.c.collection_id == collection_id) & ~verdicts.c.is_duplicate
    # As in the views, a pair that a reviewer has denied no longer counts.
    denied_flags = verdicts.join(flags, flags.c.item_id == verdicts.c.item_id).join(
        clusters, (clusters.c.id == flags.c.cluster_id) & (clusters.c.canonical_id == verdicts.c.other_id)
    )
    return {
        "items": own(items, items, items),
        "flagged": own(flags, flags.join(clusters), clusters, flags.c.cluster_id.is_not(None))
        - count(denied_flags, denied),
        "possible": own(possibles, possibles.join(items, items.c.id == possibles.c.item_id), items, IS_LISTED),
        "rejected": count(rejects, rejects.c.collection_id == collection_id),
    }
