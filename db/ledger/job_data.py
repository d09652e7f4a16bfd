"""Bytes that a job's steps hand to one another. Names under `input/` last through a retry."""

import sqlalchemy as sa

from dupwatch.db.bulk import fetch_blob
from dupwatch.db.schema import job_data


def _named(job_id: int, name: str) -> sa.ColumnElement[bool]:
    return (job_data.c.job_id == job_id) & (job_data.c.name == name)


def put(conn: sa.Connection, job_id: int, name: str, data: bytes) -> None:
    if not conn.execute(job_data.update().where(_named(job_id, name)).values(data=data)).rowcount:
        conn.execute(job_data.insert().values(job_id=job_id, name=name, data=data))


def find(conn: sa.Connection, job_id: int, name: str) -> bytes | None:
    return fetch_blob(conn, sa.select(job_data.c.data).where(_named(job_id, name)))


def get(conn: sa.Connection, job_id: int, name: str) -> bytes:
    data = find(conn, job_id, name)
    if data is None:
        raise LookupError(f"job {job_id} no longer has its staged data {name}")
    return data


def names(conn: sa.Connection, job_id: int, prefix: str) -> list[str]:
    query = sa.select(job_data.c.name).where(job_data.c.job_id == job_id, job_data.c.name.startswith(prefix))
    return sorted(conn.scalars(query))
