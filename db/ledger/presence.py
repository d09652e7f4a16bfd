"""Which workers and schedulers are alive."""

from datetime import timedelta

import sqlalchemy as sa

from dupwatch.db.records import Process, fetch, select
from dupwatch.db.schema import processes
from dupwatch.db.store import now


def renew(conn: sa.Connection, name: str, role: str, queues: list[str], reaches_broker: bool, seconds: float) -> None:
    values = {
        "role": role,
        "queues": queues,
        "reaches_broker": reaches_broker,
        "alive_until": now(conn) + timedelta(seconds=seconds),
    }
    if not conn.execute(processes.update().where(processes.c.name == name).values(values)).rowcount:
        conn.execute(processes.delete().where(processes.c.alive_until < now(conn) - timedelta(days=1)))
        conn.execute(processes.insert().values(name=name, **values))


def remove(conn: sa.Connection, name: str) -> None:
    conn.execute(processes.delete().where(processes.c.name == name))


def alive(conn: sa.Connection, role: str) -> list[Process]:
    query = select(Process, processes).where(processes.c.role == role, processes.c.alive_until > now(conn))
    return fetch(conn, Process, query.order_by(processes.c.name))
