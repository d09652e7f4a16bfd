"""Finds a shard's nearest neighbours. The first shard also checks the index against an exact search."""

from collections.abc import Iterator

import numpy as np

from dupwatch.models.base import progress
from dupwatch.models.search.index import NEIGHBOURS as LIST_LENGTH
from dupwatch.models.search.index import Before, Index
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import key_set
from dupwatch.worker.vectors.graph import empty_lists, merge_lists, read_vectors
from dupwatch.worker.vectors.indexing import Part, first_part, read_part, vector_segments
from dupwatch.worker.vectors.segments import NEIGHBOURS, NEWER
from dupwatch.worker.vectors.timeline import Timeline


class Queries:
    """Texts whose lists fill up as one part of the collection after another is searched."""

    def __init__(self, run: Run, keys: np.ndarray, timeline: Timeline | None, direction: int = 1) -> None:
        """With a timeline they find only older texts, or with a `direction` of -1 only newer ones."""
        with run.reading() as segments:
            keys, self.scopes, self.vectors = read_vectors(segments, run.model, keys)
        self.threads, self.timeline, self.direction = run.runtime.threads, timeline, direction
        self.lists = empty_lists(keys)

    def search(self, keys: np.ndarray, index: Index) -> None:
        if len(keys) and len(self.lists):
            before = None
            if self.timeline:
                before = Before(*(self.direction * self.timeline.places(some) for some in (keys, self.lists["key"])))
            found = index.search(self.vectors, self.scopes, LIST_LENGTH + 1, self.threads, before)
            merge_lists(self.lists, keys[found.rows], found.similarities)


def search(step: Step) -> None:
    run = Run.of(step)
    with step.store.read() as conn:
        shard = run.shard(conn)
        done, total = 0, max(1, sum(segment.size for segment in vector_segments(run.segments(conn), run.model)))
        sample = run.load(conn, "recall sample") if step.params["shard"] == 0 else key_set()
        timeline = Timeline(conn, step.collection_id) if run.model.ranks_older else None
    queries, approximate, exact = (Queries(run, keys, timeline) for keys in (shard, sample, sample))
    newer = Queries(run, shard if timeline and not run.pin.full else key_set(), timeline, direction=-1)
    for part in _parts(run):
        with progress.part(done / total, (done := done + len(part.keys)) / total):
            queries.search(part.keys, part.searcher)
        newer.search(part.keys, part.searcher)
        if len(sample):
            approximate.search(part.keys, part.searcher)
            exact.search(part.keys, Index(part.vectors, part.scopes))
    with step.finish() as conn:
        run.segments(conn).add(NEIGHBOURS, "", queries.lists, staged=True)
        run.segments(conn).add(NEWER, "", newer.lists, staged=True)
        if (recall := _recall(run, approximate.lists, exact.lists)) is not None:
            run.save(conn, "recall", np.array(recall))


def _parts(run: Run) -> Iterator[Part]:
    """A collection that fits in one part stays in memory for this process's next shard."""
    if "part" in run.step.memo:
        yield run.step.memo["part"]
        return
    searched: set[int] = set()
    while True:
        # Listed anew for each part, since a delete replaces a segment with another.
        with run.reading() as segments:
            stored = vector_segments(segments, run.model)
            waiting = [segment for segment in stored if segment.id not in searched]
            if not waiting:
                return
            chosen = first_part(waiting, run.model)
            part = read_part(segments, run.model, chosen, run.load(segments.conn, "query scopes"))
        searched.update(segment.id for segment in chosen)
        if len(chosen) == len(stored):
            run.step.memo["part"] = part
        yield part


def _recall(run: Run, approximate: np.ndarray, exact: np.ndarray) -> float | None:
    """The share found of the exact neighbours that are near enough to be scored."""
    wanted = run.model.worth_scoring(exact["similarities"].astype(np.float32))
    found = (exact["neighbours"][:, :, None] == approximate["neighbours"][:, None, :]).any(axis=2)
    return float(found[wanted].mean()) if wanted.any() else None
