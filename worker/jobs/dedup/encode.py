"""Encodes a shard's texts."""

from dupwatch.models.base import progress
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains
from dupwatch.worker.vectors.encoding import encode_and_store
from dupwatch.worker.vectors.indexing import vector_segments
from dupwatch.worker.vectors.segments import SEGMENT_ROWS


def encode(step: Step) -> None:
    run = Run.of(step)
    with run.reading() as segments:
        shard = run.shard(segments.conn)
        keys = shard[~contains(segments.keys(vector_segments(segments, run.model)), shard)]
    for start in range(0, len(keys), SEGMENT_ROWS):
        batch = keys[start : start + SEGMENT_ROWS]
        step.progress(done := 1 - (len(keys) - start) / len(shard))
        with progress.part(done, done + len(batch) / len(shard)):
            encode_and_store(step, run.model, batch)
    with step.finish():
        pass
