"""Deletes what belongs to a collection or a source. The tables are found from the schema, so none is missed."""

import sqlalchemy as sa

from dupwatch.db.records import CollectionRow
from dupwatch.db.schema import collections, items, jobs, metadata, schedule_marks
from dupwatch.db.states import JobState


def drop_collection(conn: sa.Connection, collection: CollectionRow) -> None:
    """Children first. A cascade goes row by row, and trips over the references that do not cascade."""
    for table in reversed(metadata.sorted_tables):
        if (own := _belongs(table, collection.id)) is not None:
            conn.execute(table.delete().where(own))
    marks = conn.scalars(sa.select(schedule_marks.c.name))
    named = [name for name in marks if name.split("/", 2)[-1] == collection.name]
    conn.execute(schedule_marks.delete().where(schedule_marks.c.name.in_(named)))


def forget_source(conn: sa.Connection, collection_id: int, source: str) -> None:
    """All but its items. Its ingests that went well stay in the history, and the others go with their input."""
    for table in metadata.sorted_tables:
        if table is not items and "source" in table.c and "collection_id" in table.c:
            own = (table.c.collection_id == collection_id) & (table.c.source == source)
            if table is jobs:
                conn.execute(jobs.update().where(own, jobs.c.state == JobState.DONE).values(source=None))
            conn.execute(table.delete().where(own))


def _belongs(table: sa.Table, collection_id: int) -> sa.ColumnElement[bool] | None:
    if table is collections:
        return collections.c.id == collection_id
    if "collection_id" in table.c:
        return table.c.collection_id == collection_id
    for key in (key for column in table.c for key in column.foreign_keys if not column.nullable):
        if key.ondelete == "CASCADE" and (own := _belongs(key.column.table, collection_id)) is not None:
            return key.parent.in_(sa.select(key.column).where(own))
    return None
