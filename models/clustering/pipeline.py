"""The whole job in memory, with the kernels of the stored run: for the gate, benchmarks and tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.clusters import Clusters, Links, cluster
from dupwatch.models.model import Model, TicketModel
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.search.index import Neighbours, nearest_within
from dupwatch.models.text.folding import fold

TEXTS_TO_ADAPT_TO = 8_192


def candidate_pairs(model: Model, neighbours: Neighbours) -> tuple[np.ndarray, np.ndarray]:
    """The pairs worth scoring, each once, lower row first."""
    rows, ranks = np.nonzero(model.worth_scoring(neighbours.similarities) & (neighbours.rows >= 0))
    others, size = neighbours.rows[rows, ranks], len(neighbours.rows)
    keys = np.sort(np.minimum(rows, others) * size + np.maximum(rows, others))
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(size, 1))


def adapted(model: Model, sample: Corpus, runtime: Runtime, scopes: np.ndarray | None = None) -> Model:
    """With its judge or its ranker adapted to the collection that the texts are drawn from."""
    if not model.adapts or not len(sample):
        return model
    rows = np.random.default_rng(0).permutation(len(sample))[:TEXTS_TO_ADAPT_TO]
    neighbours = nearest_within(sample.vectors[rows], None if scopes is None else scopes[rows], threads=runtime.threads)
    places = None if sample.places is None else sample.places[rows]
    corpus = Corpus(
        [sample.texts[row] for row in rows], sample.vectors[rows], neighbours.similarities, places, memory=sample.memory
    )
    if isinstance(model, TicketModel):
        return replace(model, ranker=model.ranker.adapted(corpus, neighbours.rows[:, 0], runtime.threads))
    assert model.judge is not None
    pairs = model.pairs(corpus, *candidate_pairs(model, neighbours), runtime)
    return replace(model, judge=model.judge.adapted(pairs, model.scorer.predict(pairs))) if len(pairs) else model


def candidate_links(model: Model, corpus: Corpus, neighbours: Neighbours, runtime: Runtime) -> Links:
    left, right = candidate_pairs(model, neighbours)
    return Links(left, right, model.score(corpus, left, right, runtime))


def cluster_links(
    model: Model, corpus: Corpus, links: Links, runtime: Runtime, threshold: float | None = None
) -> Clusters:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return model.score(corpus, left, right, runtime)

    return cluster(len(corpus), links, model.threshold if threshold is None else threshold, score, corpus.vectors)


def find_duplicates(
    model: Model, texts: Sequence[str], runtime: Runtime, vectors: np.ndarray | None = None
) -> Clusters:
    """One entry for each of `texts`. Identical texts are collapsed first, and blank ones stay alone."""
    seen: dict[str | int, int] = {}
    firsts = np.array([seen.setdefault(fold(text) or row, row) for row, text in enumerate(texts)], np.int64)
    rows, places = np.unique(firsts, return_inverse=True)
    distinct = [texts[row] for row in rows.tolist()]
    vectors = model.embed(distinct, runtime)[0] if vectors is None else vectors[rows]
    neighbours = nearest_within(vectors, threads=runtime.threads)
    corpus = Corpus(distinct, vectors, neighbours.similarities)
    clusters = cluster_links(model, corpus, candidate_links(model, corpus, neighbours, runtime), runtime)
    return Clusters(rows[clusters.canonical][places], clusters.probability[places])
