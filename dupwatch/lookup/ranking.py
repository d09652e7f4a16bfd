"""Ranks a collection's items for a batch of new texts. A text's result depends on no other in the batch.

search -> score -> order -> describe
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
from dupwatch.models.rules.lookalikes import POSSIBLE_SHARE
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.search.index import NEIGHBOURS
from dupwatch.worker.clusters.flagging import DECIMALS, IDENTICAL
from dupwatch.worker.vectors.arrays import contains, key_set, locate, records
from dupwatch.worker.vectors.indexing import Part
from dupwatch.worker.vectors.keys import join_text, scope_key, text_key
from dupwatch.worker.vectors.timeline import Timeline

CANDIDATES = 50
_SPARE_CANDIDATES = 10  # So many more are scored than were asked for. Beyond them, only what a run would score.
_SPELLING_WEIGHT = 0.2  # Beside the cosine. Chosen on the Quora, Stack Exchange and medical sets.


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
    weak: np.ndarray  # These stand by their likeness, not by their probability.
    labelled: dict[int, tuple[bool, str]]


@dataclass(frozen=True)
class Ranker:
    store: Store
    collection_id: int
    model: Model
    threshold: float
    parts: Sequence[Part]
    timeline: Timeline | None
    runtime: Runtime

    def rank(self, queries: Sequence[Query], top: int | None) -> list[list[Match]]:
        """For each query its `top` likeliest duplicates, or with no `top` those that are flagged."""
        candidates = self._search(queries, top or 0)
        scores = self._score(candidates, with_weak=top is not None)
        order = np.lexsort((-scores.standing, candidates.query))
        chosen = order[scores.flagged[order] if top is None else _ranks(candidates.query[order]) < top]
        return [matches[:top] for matches in self._describe(len(queries), candidates, scores, chosen)]

    def _search(self, queries: Sequence[Query], wanted: int) -> _Candidates:
        vectors, _ = self.model.embed([query.text for query in queries], self.runtime)
        scopes = np.array([scope_key(query.scope) for query in queries], np.int64)
        own_keys = np.array([text_key(query.scope, query.text) for query in queries], np.int64)
        count = max(CANDIDATES, wanted + _SPARE_CANDIDATES)
        near = np.concatenate([_nearest(part, vectors, scopes, count, self.runtime) for part in self.parts])
        near = near[np.lexsort((-near["similarity"], near["query"]))]
        with self.store.read() as conn:
            # Some were edited or deleted since the index was made.
            near = near[contains(key_set(items.live_keys(conn, self.collection_id, key_set(near["key"]))), near["key"])]
            neighbours = _cosines(near[near["key"] != own_keys[near["query"]]], len(queries), NEIGHBOURS)
            worth = self.model.worth_scoring(_cosines(near, len(queries), count))
            worth[:, : wanted + _SPARE_CANDIDATES] = True
            near = near[_ranks(near["query"]) < count]
            near = near[worth[near["query"], _ranks(near["query"])]]
            keys, firsts = np.unique(near["key"], return_index=True)
            texts = items.texts(conn, self.collection_id, keys)

        # With the queries' neighbours the judge reads only the nearest, as in a run.
        similarities = np.pad(neighbours, ((0, len(keys)), (0, 0)), constant_values=np.nan)
        corpus = Corpus(
            [*(query.text for query in queries), *(texts[key] for key in keys.tolist())],
            np.vstack([vectors, near["vector"][firsts]]),
            None if KINDS[self.model.scorer.kind].learns else similarities,
            np.r_[np.full(len(queries), self.timeline.end), self.timeline.places(keys)] if self.timeline else None,
        )
        stored, identical = len(queries) + locate(keys, near["key"]), near["key"] == own_keys[near["query"]]
        return _Candidates(corpus, near["query"], stored, near["key"], identical)

    def _score(self, candidates: _Candidates, with_weak: bool) -> _Scores:
        corpus, query, stored = candidates[:3]
        probability = self.model.score(corpus, query, stored, self.runtime).astype(float)
        flagged, standing = probability >= self.threshold, probability.copy()
        # Label-free probabilities this low rank worse than the cosine: a long text's are on another scale.
        by_likeness = with_weak and not KINDS[self.model.scorer.kind].learns and not self.model.ranks_older
        weak = (probability < self.threshold * POSSIBLE_SHARE) & by_likeness
        pairs = self.model.pairs(corpus, query[weak], stored[weak], self.runtime)
        standing[weak] = pairs.cosines + _SPELLING_WEIGHT * pairs.ngram_cosines - 2
        texts = np.array(corpus.texts, object)
        with self.store.read() as conn:
            labelled = overruling(conn, self.collection_id, zip(texts[query], texts[stored], strict=True))
        for pair, (same, _) in labelled.items():
            flagged[pair], weak[pair] = same, False
            standing[pair] = probability[pair] + (2 if same else -5)
        return _Scores(probability, flagged, standing, weak, labelled)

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
        ceilings = [1.0] * count  # A weak match is shown as no likelier than one above it.
        for pair, row, key, reason in zip(chosen.tolist(), query.tolist(), keys.tolist(), reasons, strict=True):
            probability = round(float(scores.probability[pair]), DECIMALS)
            if scores.weak[pair]:
                probability = ceilings[row] = min(probability, ceilings[row])
            by_model = bool(scores.flagged[pair]), IDENTICAL if candidates.identical[pair] else reason
            finding = probability, *scores.labelled.get(pair, by_model)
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


def _cosines(near: np.ndarray, queries: int, most: int) -> np.ndarray:
    """A row for each query, padded with NaN."""
    similarities = np.full((queries, most), np.nan, np.float32)
    ranks = _ranks(near["query"])
    listed = ranks < most
    similarities[near["query"][listed], ranks[listed]] = near["similarity"][listed]
    return similarities


def _ranks(queries: np.ndarray) -> np.ndarray:
    """For sorted queries, how many of the same come before each."""
    return np.arange(len(queries)) - np.searchsorted(queries, queries)
