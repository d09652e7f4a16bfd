"""Finds the region that must be clustered again, and shards it so that no likely cluster is cut."""

import numpy as np

from dupwatch.db.queries import clusters, items, verdicts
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
        bound = np.array([tuple(row) for row in verdicts.between_texts(conn, step.collection_id)], np.int64).reshape(
            -1, 2
        )
        region = key_set(run.load(conn, "scored"), run.load(conn, "touched"))
        if not run.pin.full:
            region = _widen(run, segments, region, bound)
        strong, likely = _links(run, segments, region)
        copied = items.keys_with_copies(conn, step.collection_id, None if run.pin.full else region)

    edges = np.concatenate([strong, bound])
    edges = edges[contains(region, edges).all(axis=1)]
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


def _widen(run: Run, segments: Segments, changed: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """The changed texts, their likely duplicates, and the whole clusters of both."""
    region = key_set(changed, _links(run, segments, changed)[0])
    fresh = region
    # It repeats because verdicts chain, and can put the copies of one text in different clusters.
    while len(fresh):
        members = clusters.members(segments.conn, clusters.of_texts(segments.conn, segments.collection_id, fresh))
        mates = key_set(
            (key for row in members for key in (row.text_key, row.canonical_key)),
            bound[contains(fresh, bound[:, 0]), 1],
        )
        fresh = mates[~contains(region, mates)]
        region = key_set(region, fresh)
    return region


def _shards(run: Run, keys: np.ndarray, component: np.ndarray) -> list[np.ndarray]:
    # A group larger than a neighbour list can fall into islands, which must meet in one shard.
    component = np.where(np.bincount(component)[component] > LIST_LENGTH, -1, component)
    order = np.argsort(component, kind="stable")
    shard_of = np.searchsorted(component[order], component[order]) // run.shard_size(len(keys))
    return np.split(keys[order], np.flatnonzero(np.diff(shard_of)) + 1) if len(keys) else []
