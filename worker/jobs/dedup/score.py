"""Scores a shard's texts against their neighbours."""

import numpy as np

from dupwatch.models.base import progress
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import key_set, locate, records
from dupwatch.worker.vectors.graph import read_corpus, read_lists
from dupwatch.worker.vectors.segments import GRAPH, NEIGHBOURS


def score(step: Step) -> None:
    run = Run.of(step)
    with run.reading() as segments:
        lists = read_lists(segments, segments.of(NEIGHBOURS), run.shard(segments.conn))
        owners, places = np.nonzero(run.model.worth_scoring(lists["similarities"].astype(np.float32)))
        ends = np.stack([lists["key"][owners], lists["neighbours"][owners, places]])
        keys, _, corpus = read_corpus(segments, run.model, run.lists(segments), key_set(ends))

    # Two texts that list each other are scored once. A text that was deleted meanwhile is not scored.
    low, high = np.sort(locate(keys, ends), axis=0)
    live = low >= 0
    pairs, pair_of = np.unique(low[live] << 32 | high[live], return_inverse=True)
    probabilities = np.zeros(lists["neighbours"].shape, np.float16)
    with progress.part():
        judged = run.model.score(corpus, pairs >> 32, pairs & 0xFFFFFFFF, run.runtime)
    probabilities[owners[live], places[live]] = judged[pair_of]

    scored = records(
        key=lists["key"],
        neighbours=lists["neighbours"],
        similarities=lists["similarities"],
        probabilities=probabilities,
    )
    with step.finish() as conn:
        run.segments(conn).add(GRAPH, "", scored, staged=True)
        run.keep_readings(conn, corpus.memory)
