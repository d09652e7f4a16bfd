"""Reads stored texts with their vectors and neighbour lists, as a model needs them."""

from collections.abc import Sequence

import numpy as np

from dupwatch.db.queries import items
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.search.index import NEIGHBOURS as LIST_LENGTH
from dupwatch.worker.vectors.arrays import contains, key_set, records
from dupwatch.worker.vectors.keys import scope_key
from dupwatch.worker.vectors.segments import READINGS, VECTORS, Segment, Segments
from dupwatch.worker.vectors.timeline import Timeline


def empty_lists(keys: np.ndarray) -> np.ndarray:
    """A neighbour list for each key. A place is empty while its similarity is NaN."""
    shape = (len(keys), LIST_LENGTH)
    return records(key=keys, neighbours=np.zeros(shape, np.int64), similarities=np.full(shape, np.nan, np.float16))


def read_lists(segments: Segments, chosen: Sequence[Segment], keys: np.ndarray) -> np.ndarray:
    lists = empty_lists(keys)
    segments.look_up(chosen, keys, neighbours=lists["neighbours"], similarities=lists["similarities"])
    return lists


def read_links(segments: Segments, graph: Sequence[Segment], keys: np.ndarray) -> np.ndarray:
    """A row for each scored neighbour of these sorted keys: key, other, probability."""
    neighbours = np.zeros((len(keys), LIST_LENGTH), np.int64)
    probabilities = np.zeros(neighbours.shape, np.float16)
    segments.look_up(graph, keys, neighbours=neighbours, probabilities=probabilities)
    owners, places = np.nonzero(probabilities)
    return records(
        key=keys[owners], other=neighbours[owners, places], probability=probabilities[owners, places].astype(np.float32)
    )


def read_vectors(segments: Segments, model: Model, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of the sorted keys that have a vector, with their scopes and vectors."""
    scopes = np.zeros(len(keys), np.int64)
    vectors = np.zeros((len(keys), model.dimensions), np.int8)
    found = segments.look_up(segments.of(VECTORS, model.vector_versions), keys, scope=scopes, vector=vectors)
    return (keys, scopes, vectors) if found.all() else (keys[found], scopes[found], vectors[found])


def read_corpus(
    segments: Segments, model: Model, lists: Sequence[Segment], keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Corpus]:
    """Those of the sorted keys whose texts still exist, their scopes, and a corpus in the same order."""
    texts = items.texts(segments.conn, segments.collection_id, keys)
    keys, scopes, vectors = read_vectors(segments, model, keys[contains(key_set(texts), keys)])
    similarities = np.full((len(keys), LIST_LENGTH), np.nan, np.float32)
    segments.look_up(lists, keys, similarities=similarities)
    memory = Memory([segments.rows(part) for part in segments.of(READINGS)] if model.judge else ())
    places = Timeline(segments.conn, segments.collection_id).places(keys) if model.ranks_older else None
    return keys, scopes, Corpus([texts[key] for key in keys.tolist()], vectors, similarities, places, memory=memory)


def merge_lists(lists: np.ndarray, neighbours: np.ndarray, similarities: np.ndarray) -> None:
    """Offer each list a row of candidates, and keep the nearest. A text is not its own neighbour."""
    offered = np.where(neighbours == lists["key"][:, None], np.nan, similarities).astype(np.float16)
    listed = np.flatnonzero(~np.isnan(lists["similarities"][:, 0]))
    for column in lists["neighbours"][listed].T:
        offered[listed] = np.where(neighbours[listed] == column[:, None], np.nan, offered[listed])
    keys = np.hstack([lists["neighbours"], neighbours])
    values = np.hstack([lists["similarities"], offered], dtype=np.float32)
    best = np.argsort(-values, axis=1, kind="stable")[:, :LIST_LENGTH]  # NaN sorts last
    lists["similarities"] = np.take_along_axis(values, best, axis=1)
    lists["neighbours"] = np.take_along_axis(keys, best, axis=1) * ~np.isnan(lists["similarities"])


def embed_texts(model: Model, texts: dict[int, tuple[str, str]], runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    """From `items.scoped_texts` to rows as VECTORS has them, and each one's place in `vector_versions`."""
    vectors, versions = model.embed([text for _, text in texts.values()], runtime)
    scopes = np.fromiter((scope_key(scope) for scope, _ in texts.values()), np.int64)
    return records(key=np.fromiter(texts, np.int64), scope=scopes, vector=vectors), versions
