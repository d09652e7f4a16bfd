"""Model versions, their files, and which one is active."""

import hashlib
from typing import Any

import sqlalchemy as sa

from dupwatch.db.bulk import fetch_blob
from dupwatch.db.queries import collections
from dupwatch.db.records import Activation, ModelVersion, fetch, fetch_one, select
from dupwatch.db.schema import activations, model_files, models
from dupwatch.db.store import StoreError, now

ARTIFACT = "artifact"


def register(
    conn: sa.Connection, collection_id: int, artifact: bytes, files: dict[str, bytes], **columns: Any
) -> ModelVersion:
    """Store the collection's next version, not yet active."""
    collections.lock(conn, collection_id)
    last = conn.scalar(sa.select(sa.func.max(models.c.version)).where(models.c.collection_id == collection_id))
    insert = models.insert().values(
        collection_id=collection_id,
        version=(last or 0) + 1,
        artifact_hash=hashlib.sha256(artifact).hexdigest(),
        created_at=now(conn),
        **columns,
    )
    row = fetch(conn, ModelVersion, insert.returning(*models.c[ModelVersion._fields]))[0]
    for name, data in {ARTIFACT: artifact, **files}.items():
        conn.execute(model_files.insert().values(model_id=row.id, name=name, data=data))
    return row


def activate(conn: sa.Connection, model: ModelVersion, by: str, rollback: bool = False) -> None:
    collections.lock(conn, model.collection_id)
    conn.execute(models.update().where(models.c.collection_id == model.collection_id).values(active=False))
    conn.execute(models.update().where(models.c.id == model.id).values(active=True))
    conn.execute(
        activations.insert().values(model_id=model.id, activated_by=by, activated_at=now(conn), rollback=rollback)
    )


def find(conn: sa.Connection, collection_id: int, version: int | None = None) -> ModelVersion | None:
    """That version, or else the active one."""
    chosen = models.c.active if version is None else models.c.version == version
    return fetch_one(
        conn, ModelVersion, select(ModelVersion, models).where(models.c.collection_id == collection_id, chosen)
    )


def every(conn: sa.Connection, collection_id: int) -> list[ModelVersion]:
    query = select(ModelVersion, models).where(models.c.collection_id == collection_id)
    return fetch(conn, ModelVersion, query.order_by(models.c.version))


def file(conn: sa.Connection, model_id: int, name: str) -> bytes | None:
    named = (model_files.c.model_id == model_id) & (model_files.c.name == name)
    return fetch_blob(conn, sa.select(model_files.c.data).where(named))


def artifact(conn: sa.Connection, model: ModelVersion) -> bytes:
    data = file(conn, model.id, ARTIFACT) or b""
    if hashlib.sha256(data).hexdigest() != model.artifact_hash:
        raise StoreError(f"model version {model.version} does not match its hash: activate another version")
    return data


def history(conn: sa.Connection, collection_id: int) -> list[Activation]:
    """Every activation with its version and encoder, oldest first."""
    query = select(Activation, activations, version=models.c.version, encoder=models.c.encoder)
    query = query.join_from(activations, models).where(models.c.collection_id == collection_id)
    return fetch(conn, Activation, query.order_by(activations.c.id))
