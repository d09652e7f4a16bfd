"""Finds the region that must be clustered again, and shards it so that no likely cluster is cut."""

import numpy as np

from dupwatch.db.queries import items, model_flags
from dupwatch.models.base.components import components
from dupwatch.models.search.index import NEIGHBOURS as LIST_LENGTH
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains, key_set, locate
from dupwatch.worker.vectors.graph import read_links
from dupwatch.worker.vectors.segments import Segments


def link(step: Step) -> None:
    run = Run.of(step)
    with run.reading() as segments:
        conn = segments.conn
        region = key_set(run.load(conn, "scored"), run.load(conn, "touched"))
        if not run.pin.full:
            region = _widen(run, segments, region)
        strong, likely = _links(run, segments, region)
        copied = items.keys_with_copies(conn, step.collection_id, None if run.pin.full else region)

    edges = strong[contains(region, strong).all(axis=1)]
    keys = key_set(edges, likely, copied)
    with step.finish() as conn:
        run.save(conn, "region", region)
        run.fan_out(conn, "dedup.cluster", _shards(run, keys, key_components(keys, edges)))
        step.then(conn, "dedup.publish")


def key_components(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A number for each sorted key, shared by the keys that pairs of keys connect."""
    return components(len(keys), *locate(keys, edges).T)


def _links(run: Run, segments: Segments, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that reach the threshold, and the keys that have at least a possible duplicate."""
    strong, likely = [np.empty((0, 2), np.int64)], []
    for part in run.split(keys):
        links = read_links(segments, run.graph(segments), part)
        likely.append(key_set(links["key"][links["probability"] >= run.possible_threshold]))
        links = links[links["probability"] >= run.pin.threshold]
        strong.append(np.column_stack([links["key"], links["other"]]))
    return np.concatenate(strong), key_set(*likely)


def _widen(run: Run, segments: Segments, changed: np.ndarray) -> np.ndarray:
    """The changed texts, their likely duplicates, and the model's whole clusters of both."""
    region = key_set(changed, _links(run, segments, changed)[0])
    members = model_flags.around_texts(segments.conn, segments.collection_id, region)
    return key_set(region, (key for row in members for key in (row.text_key, row.canonical_key)))


def _shards(run: Run, keys: np.ndarray, component: np.ndarray) -> list[np.ndarray]:
    # A group larger than a neighbour list can fall into islands, which must meet in one shard.
    component = np.where(np.bincount(component)[component] > LIST_LENGTH, -1, component)
    order = np.argsort(component, kind="stable")
    shard_of = np.searchsorted(component[order], component[order]) // run.shard_size(len(keys))
    return np.split(keys[order], np.flatnonzero(np.diff(shard_of)) + 1) if len(keys) else []
