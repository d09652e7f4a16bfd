"""Scores pairs of stored items that no run has scored, with the model behind the views."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import items, registry
from dupwatch.db.records import CollectionRow, Flag, ModelFlag
from dupwatch.worker.clusters.flagging import DECIMALS, IDENTICAL
from dupwatch.worker.clusters.grouping import Link
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.vectors.arrays import key_set, locate
from dupwatch.worker.vectors.segments import GRAPH, Segments

# Few enough that the transaction is never taken for idle.
PAIRS_AT_ONCE = 2_000


class Score(NamedTuple):
    probability: float
    reason: str


class Rescorer:
    def __init__(
        self, conn: sa.Connection, settings: Settings, collection: CollectionRow, known: Iterable[Flag | ModelFlag]
    ) -> None:
        assert collection.published_version and collection.published_threshold
        self._conn, self._settings, self._collection_id = conn, settings, collection.id
        self.version, self.threshold = collection.published_version, collection.published_threshold
        self._known = {
            (row.item_id, row.canonical_id): Score(row.probability, row.reason)
            for row in known
            if row.model_version == self.version
        }

    def scores(self, links: Sequence[Link]) -> list[Score]:
        self._known |= {(item.id, other.id): Score(1, IDENTICAL) for item, other in links if item[1] == other[1]}
        unknown = [(item, other) for item, other in links if (item.id, other.id) not in self._known]
        for batch in batched(unknown, PAIRS_AT_ONCE, strict=False):
            self._known.update(zip(((item.id, other.id) for item, other in batch), self._score(batch), strict=True))
        return [self._known[item.id, other.id] for item, other in links]

    def matching(self, links: list[Link]) -> list[Link]:
        scored = zip(links, self.scores(links), strict=True)
        return [link for link, score in scored if score.probability >= self.threshold]

    def _score(self, links: Sequence[Link]) -> list[Score]:
        # Most edits and verdicts need no model, and loading one takes a moment.
        from dupwatch.worker.vectors.graph import read_corpus
        from dupwatch.worker.versions import artifacts

        version = registry.find(self._conn, self._collection_id, self.version)
        assert version is not None
        model, runtime = artifacts.load(self._conn, version), self._settings.runtime()
        segments = Segments(self._conn, self._settings, self._collection_id)
        ends = np.array([(item.text_key, other.text_key) for item, other in links])
        keys, _, corpus = read_corpus(segments, model, segments.of(GRAPH), key_set(ends))
        if len(keys) < len(key_set(ends)):  # An item that no run has seen yet.
            keys, texts = key_set(ends), items.texts(self._conn, self._collection_id, key_set(ends))
            corpus = model.corpus([texts[key] for key in keys.tolist()], runtime)
        left, right = locate(keys, ends).T
        probabilities = model.score(corpus, left, right, runtime)
        reasons = model.explain(corpus, left, right, probabilities >= self.threshold)
        return list(map(Score, probabilities.astype(float).round(DECIMALS).tolist(), reasons, strict=True))
