"""Which of the present problems the webhook has heard of."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from dupwatch.db.bulk import insert_unless_present
from dupwatch.db.schema.ledger import problem_reports as reports
from dupwatch.db.store import now


def answered(conn: sa.Connection) -> dict[str, bool]:
    return {row.name: row.announce_at is None for row in conn.execute(reports.select())}


def keep_only(conn: sa.Connection, names: Collection[str]) -> None:
    """A problem that ends and comes back is a new one."""
    conn.execute(reports.delete().where(reports.c.name.not_in(names)))


def claim(conn: sa.Connection, name: str, pause: timedelta) -> datetime | None:
    """When the problem was first noticed, if it is due to be posted. Its next try is put off."""
    moment = now(conn)
    insert_unless_present(conn, reports, name=name, noticed_at=moment, announce_at=moment)
    due = reports.update().where(reports.c.name == name, reports.c.announce_at <= moment)
    return conn.scalar(due.values(announce_at=moment + pause).returning(reports.c.noticed_at))


def mark_announced(conn: sa.Connection, name: str) -> None:
    conn.execute(reports.update().where(reports.c.name == name).values(announce_at=None))
