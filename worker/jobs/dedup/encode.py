"""Gives texts their vectors. These are kept at once, so that a failed run's encoding is not lost."""

import numpy as np

from dupwatch.db.queries import collections, items
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains, key_set
from dupwatch.worker.vectors.graph import embed_texts
from dupwatch.worker.vectors.indexing import vector_segments
from dupwatch.worker.vectors.segments import SEGMENT_ROWS, VECTORS


def encode(step: Step) -> None:
    run = Run.of(step)
    with run.reading() as segments:
        shard = run.shard(segments.conn)
        keys = shard[~contains(segments.keys(vector_segments(segments, run.model)), shard)]
    for start in range(0, len(keys), SEGMENT_ROWS):
        step.progress(1 - (len(keys) - start) / len(shard))
        _encode_part(run, keys[start : start + SEGMENT_ROWS])
    with step.finish():
        pass


def _encode_part(run: Run, keys: np.ndarray) -> None:
    collection_id = run.step.collection_id
    with run.step.store.read() as conn:
        texts = items.scoped_texts(conn, collection_id, keys)
    rows, versions = embed_texts(run.model, texts, run.runtime)
    with run.step.checkpoint() as conn:
        # A text that was deleted meanwhile must not get its vector back.
        collections.lock(conn, collection_id)
        disturbed = collections.stale_keys(conn, collection_id, after=run.pin.revision)
        live = ~contains(key_set(disturbed - items.live_keys(conn, collection_id, disturbed)), rows["key"])
        run.segments(conn).add_vectors(VECTORS, run.model.vector_versions, rows[live], versions[live])
