"""Keeps the index fit for the collection's size, and decides which texts need a search."""

import numpy as np

from dupwatch.models.search.index import SAMPLE_PER_CELL, assign_cells, cell_count, fit_centroids
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains, key_set, locate, records
from dupwatch.worker.vectors.graph import read_vectors
from dupwatch.worker.vectors.indexing import Layout, layout_version, read_cells, read_layout, vector_segments
from dupwatch.worker.vectors.segments import CELLS, CENTROIDS, Segments

RECALL_SAMPLE = 200
REFIT_GROWTH = 1.5


def index(step: Step) -> None:
    run = Run.of(step)
    with run.reading() as segments:
        stored = vector_segments(segments, run.model)
        keys = segments.keys(stored)
        scopes = np.zeros(len(keys), np.int64)
        segments.look_up(stored, keys, scope=scopes)
        layout = read_layout(segments, run.model)
        queries = keys if run.pin.full else _queries(run, segments, keys)

    wanted = cell_count(int(np.unique(scopes, return_counts=True)[1].max(initial=0)))
    refitted = wanted > REFIT_GROWTH * (len(layout.centroids) if layout else 0)
    if refitted:
        layout = _fit_layout(run, keys, wanted)
    with run.reading() as segments:
        cells = read_cells(segments, layout, keys)
    unplaced = cells < 0
    if layout is not None:
        cells[unplaced] = _place(run, layout, keys[unplaced])

    # Near texts share a shard: they scan the same cells, and later are scored against the same texts.
    places = locate(keys, queries)
    queries_in_order = queries[np.lexsort((cells[places], scopes[places]))]
    with step.finish() as conn:
        if layout is not None:
            segments = run.segments(conn)
            if refitted:
                rows = records(key=np.arange(len(layout.centroids)), vector=layout.centroids)
                segments.add(CENTROIDS, layout.version, rows, staged=True)
            segments.add(CELLS, layout.version, records(key=keys, cell=cells)[unplaced], staged=True)
        run.save(conn, "queries", queries_in_order)
        run.save(conn, "query scopes", key_set(scopes[places]))
        run.save(conn, "recall sample", queries[:RECALL_SAMPLE])  # keys are hashes, so these are random
        run.fan_out(conn, "dedup.search", run.split(queries_in_order), threaded=True)
        step.then(conn, "dedup.gather")


def _queries(run: Run, segments: Segments, live: np.ndarray) -> np.ndarray:
    """The texts that changed, and those that had a neighbour which is now gone."""
    touched = run.load(segments.conn, "touched")
    gone = touched[~contains(live, touched)]
    orphaned = []
    for segment in run.graph(segments) if len(gone) else ():
        rows = segments.rows(segment)
        orphaned.append(rows["key"][contains(gone, rows["neighbours"]).any(axis=1)])
    queries = key_set(touched, *orphaned)
    return queries[contains(live, queries)]


def _fit_layout(run: Run, keys: np.ndarray, cells: int) -> Layout:
    with run.reading() as segments:
        *_, sample = read_vectors(segments, run.model, keys[: cells * SAMPLE_PER_CELL])
    centroids = fit_centroids(sample, cells, run.runtime.threads)
    return Layout(layout_version(run.model, len(centroids)), centroids)


def _place(run: Run, layout: Layout, keys: np.ndarray) -> np.ndarray:
    cells = np.zeros(len(keys), np.int32)
    for part in run.split(keys):
        with run.reading() as segments:
            found, _, vectors = read_vectors(segments, run.model, part)
        places = locate(keys, found)
        cells[places] = assign_cells(vectors, layout.centroids, run.runtime.threads)
        run.step.progress(places.max(initial=0) / len(keys))
    return cells
