"""Moves models in and out of the registry."""

import sqlalchemy as sa

from dupwatch.db.queries import collections, items, registry
from dupwatch.db.records import ModelVersion
from dupwatch.models.encoders.names import DEFAULT_ENCODER
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.training.record import Details
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.step import Step

FIT_SAMPLE = 100_000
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
        details=details,
    )


def unregistered(texts: list[str], settings: Settings) -> Model:
    """The label-free model, for reading commands in a collection that has no version yet."""
    return fit_builtin(texts, pretrained(DEFAULT_ENCODER, settings.runtime()), settings.runtime())


def ensure_active(step: Step) -> ModelVersion:
    """The active version. The label-free one is fitted on first use, and as the collection doubles."""
    runtime = step.settings.runtime()
    with step.store.read() as conn:
        active = registry.find(conn, step.collection_id)
        if active is not None and not _outgrown(conn, active):
            return active
        texts = items.sample_texts(conn, step.collection_id, FIT_SAMPLE)
        encoder = load(conn, active).encoder if active else None
    model = fit_builtin(texts, encoder or pretrained(DEFAULT_ENCODER, runtime), runtime)
    return replace_label_free(step, active, model, len(texts), by=f"job {step.job.id}")


def replace_label_free(step: Step, old: ModelVersion | None, model: Model, texts: int, by: str) -> ModelVersion:
    """The active version afterwards: this model's, unless `old` was replaced meanwhile."""
    with step.checkpoint() as conn:
        collections.lock(conn, step.collection_id)
        current = registry.find(conn, step.collection_id)
        if current is not None and current != old:
            return current
        gate_note = "refitted because the collection has doubled" if old else "the first model: it needs no labels"
        version = register(conn, step.collection_id, model, gate_note, {"texts": texts})
        registry.activate(conn, version, by)
        return version


def _outgrown(conn: sa.Connection, version: ModelVersion) -> bool:
    if KINDS[version.kind].learns or collections.get(conn, version.collection_id).model_held:
        return False
    return items.count(conn, version.collection_id) >= max(2 * version.fitted_on, 1)
