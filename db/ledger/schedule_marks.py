"""The moment up to which each schedule has been served."""

from datetime import datetime

import sqlalchemy as sa

from dupwatch.db.bulk import insert_unless_present
from dupwatch.db.schema import schedule_marks


def every(conn: sa.Connection) -> dict[str, datetime]:
    return {row.name: row.served_until for row in conn.execute(schedule_marks.select())}


def advance(conn: sa.Connection, name: str, moment: datetime) -> None:
    behind = (schedule_marks.c.name == name) & (schedule_marks.c.served_until < moment)
    if not conn.execute(schedule_marks.update().where(behind).values(served_until=moment)).rowcount:
        insert_unless_present(conn, schedule_marks, name=name, served_until=moment)
