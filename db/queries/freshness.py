"""How each source stands, read from the view that analysts use."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.records import fetch
from dupwatch.db.schema import UtcTime


class Source(NamedTuple):
    collection: str
    source: str
    items: int
    loaded_at: datetime | None
    last_status: str | None
    last_finished_at: datetime | None
    last_job_id: int | None
    last_error: str | None


_VIEW = sa.table(
    "source_freshness", *(sa.column(name, UtcTime if name.endswith("_at") else None) for name in Source._fields)
)


def sources(conn: sa.Connection, collection: str | None = None) -> list[Source]:
    query = _VIEW.select().order_by(_VIEW.c.collection, _VIEW.c.source)
    return fetch(conn, Source, query if collection is None else query.where(_VIEW.c.collection == collection))
