"""Gives stored texts their vectors. These are kept at once, so that a failed job's encoding is not lost."""

import numpy as np

from dupwatch.db.queries import collections, items
from dupwatch.models.model import Model
from dupwatch.worker.engine.step import Step
from dupwatch.worker.vectors.arrays import contains, key_set
from dupwatch.worker.vectors.graph import embed_texts
from dupwatch.worker.vectors.segments import VECTORS, Segments


def encode_and_store(step: Step, model: Model, keys: np.ndarray) -> np.ndarray:
    """Gives rows as VECTORS has them, less those of texts that are gone."""
    with step.store.read() as conn:
        revision = collections.get(conn, step.collection_id).revision
        texts = items.scoped_texts(conn, step.collection_id, keys)
    rows, versions = embed_texts(model, texts, step.settings.runtime())
    with step.checkpoint() as conn:
        # A text that was deleted meanwhile must not get its vector back.
        if collections.lock(conn, step.collection_id).revision != revision:
            live = contains(key_set(items.live_keys(conn, step.collection_id, keys)), rows["key"])
            rows, versions = rows[live], versions[live]
        Segments(conn, step.settings, step.collection_id).add_vectors(VECTORS, model.vector_versions, rows, versions)
    return rows
