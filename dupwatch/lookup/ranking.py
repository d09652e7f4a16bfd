"""Ranks a collection's items for a batch of new texts. A text's result depends on no other in the batch.

search -> score -> choose -> describe
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dupwatch.db.queries import clusters, items
from dupwatch.db.store import Store
from dupwatch.lookup.labelled import overruling
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.search.index import NEIGHBOURS
from dupwatch.worker.clusters.flagging import DECIMALS, IDENTICAL
from dupwatch.worker.vectors.arrays import contains, key_set, locate, records
from dupwatch.worker.vectors.indexing import Part
from dupwatch.worker.vectors.keys import join_text, scope_key, text_key

CANDIDATES = 50


class Query(NamedTuple):
    """As an ingest would store it."""

    text: str
    scope: str = ""


class Match(NamedTuple):
    item_id: str
    text: str
    probability: float
    flagged: bool
    reason: str
    cluster_id: int | None


class _Candidates(NamedTuple):
    """Pairs of a query and a stored text, by query and then the nearest first. The corpus starts with the queries."""

    corpus: Corpus
    query: np.ndarray
    stored: np.ndarray
    key: np.ndarray
    identical: np.ndarray


class _Scores(NamedTuple):
    probability: np.ndarray
    flagged: np.ndarray
    standing: np.ndarray  # What a query's candidates are ordered by.
    labelled: dict[int, tuple[bool, str]]


@dataclass(frozen=True)
class Ranker:
    store: Store
    collection_id: int
    model: Model
    threshold: float
    parts: Sequence[Part]
    runtime: Runtime

    def rank(self, queries: Sequence[Query], top: int | None) -> list[list[Match]]:
        """For each query its `top` likeliest duplicates, or with no `top` those that are flagged."""
        candidates = self._search(queries, max(CANDIDATES, top or 0))
        scores = self._score(candidates)
        order = np.lexsort((-scores.standing, candidates.query))
        chosen = order[scores.flagged[order] if top is None else _ranks(candidates.query[order]) < top]
        return [matches[:top] for matches in self._describe(len(queries), candidates, scores, chosen)]

    def _search(self, queries: Sequence[Query], count: int) -> _Candidates:
        vectors, _ = self.model.embed([query.text for query in queries], self.runtime)
        scopes = np.array([scope_key(query.scope) for query in queries], np.int64)
        near = np.concatenate([_nearest(part, vectors, scopes, count, self.runtime) for part in self.parts])
        with self.store.read() as conn:
            texts = items.texts(conn, self.collection_id, key_set(near["key"]))
        near = near[contains(key_set(texts), near["key"])]  # The rest were deleted since the index was read.
        near = near[np.lexsort((-near["similarity"], near["query"]))]
        near = near[_ranks(near["query"]) < count]

        keys, firsts = np.unique(near["key"], return_index=True)
        own_keys = np.array([text_key(query.scope, query.text) for query in queries], np.int64)
        identical = near["key"] == own_keys[near["query"]]
        corpus = Corpus(
            [*(query.text for query in queries), *(texts[key] for key in keys.tolist())],
            np.vstack([vectors, near["vector"][firsts]]),
            None if KINDS[self.model.kind].learns else _neighbourhoods(near[~identical], len(queries) + len(keys)),
        )
        return _Candidates(corpus, near["query"], len(queries) + locate(keys, near["key"]), near["key"], identical)

    def _score(self, candidates: _Candidates) -> _Scores:
        corpus, query, stored = candidates[:3]
        probability = self.model.score(corpus, query, stored, self.runtime).astype(float)
        flagged, standing = probability >= self.threshold, probability.copy()
        texts = np.array(corpus.texts, object)
        with self.store.read() as conn:
            labelled = overruling(conn, self.collection_id, zip(texts[query], texts[stored], strict=True))
        for pair, (same, _) in labelled.items():
            flagged[pair] = same
            standing[pair] += 1 if same else -1
        return _Scores(probability, flagged, standing, labelled)

    def _describe(self, count: int, candidates: _Candidates, scores: _Scores, chosen: np.ndarray) -> list[list[Match]]:
        """A match for each item that has a chosen text."""
        query, keys = candidates.query[chosen], candidates.key[chosen]
        reasons = self.model.explain(candidates.corpus, query, candidates.stored[chosen], scores.flagged[chosen])
        copies = defaultdict(list)
        with self.store.read() as conn:
            found = items.with_keys(conn, self.collection_id, key_set(keys))
            cluster_of = clusters.of_items(conn, [item.id for item in found])
        for item in found:
            copies[item.text_key].append((item.external_id, join_text(item.title, item.body), cluster_of.get(item.id)))

        matches: list[list[Match]] = [[] for _ in range(count)]
        for pair, row, key, reason in zip(chosen.tolist(), query.tolist(), keys.tolist(), reasons, strict=True):
            by_model = bool(scores.flagged[pair]), IDENTICAL if candidates.identical[pair] else reason
            finding = round(float(scores.probability[pair]), DECIMALS), *scores.labelled.get(pair, by_model)
            matches[row] += (Match(item_id, text, *finding, cluster) for item_id, text, cluster in copies[key])
        return matches


def _nearest(part: Part, vectors: np.ndarray, scopes: np.ndarray, count: int, runtime: Runtime) -> np.ndarray:
    found = part.searcher.search(vectors, scopes, count, runtime.threads)
    filled = found.rows >= 0
    rows = found.rows[filled]
    return records(
        query=np.nonzero(filled)[0],
        key=part.keys[rows],
        vector=part.vectors[rows],
        similarity=found.similarities[filled],
    )


def _neighbourhoods(near: np.ndarray, texts: int) -> np.ndarray:
    """The queries' neighbours, so that the judge reads only the nearest, as in a run."""
    similarities = np.full((texts, NEIGHBOURS), np.nan, np.float32)
    ranks = _ranks(near["query"])
    listed = ranks < NEIGHBOURS
    similarities[near["query"][listed], ranks[listed]] = near["similarity"][listed]
    return similarities


def _ranks(queries: np.ndarray) -> np.ndarray:
    """For sorted queries, how many of the same come before each."""
    return np.arange(len(queries)) - np.searchsorted(queries, queries)
