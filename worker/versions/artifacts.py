"""Moves models in and out of the registry."""

import sqlalchemy as sa

from dupwatch.db.queries import items, registry
from dupwatch.db.records import ModelVersion
from dupwatch.models.model import Model
from dupwatch.models.training.record import Details

KEPT_IN_MEMORY = 2

_loaded: dict[str, Model] = {}


def load(conn: sa.Connection, version: ModelVersion) -> Model:
    model = _loaded.pop(version.artifact_hash, None) or Model.from_bytes(registry.artifact(conn, version))
    _loaded[version.artifact_hash] = model
    for unused in list(_loaded)[:-KEPT_IN_MEMORY]:
        _loaded.pop(unused, None)
    return model


def register(
    conn: sa.Connection,
    collection_id: int,
    model: Model,
    gate_note: str,
    details: Details,
    files: dict[str, bytes] | None = None,
) -> ModelVersion:
    return registry.register(
        conn,
        collection_id,
        model.to_bytes(),
        files or {},
        kind=model.kind,
        encoder=model.encoder.name,
        threshold=float(model.threshold),
        fitted_on=items.count(conn, collection_id),
        gate_note=gate_note,
        details=details
        | {"recipe": model.tables.recipe, "judge": model.judge is not None, "tickets": model.ranks_older},
    )
