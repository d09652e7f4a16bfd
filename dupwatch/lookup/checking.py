"""Finds the stored items that new texts would duplicate. It stores nothing."""

import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np

from dupwatch.db.queries import collections, items, registry
from dupwatch.db.records import CollectionRow
from dupwatch.db.store import Store
from dupwatch.lookup.ranking import CANDIDATES, Match, Query, Ranker
from dupwatch.models.clustering import pipeline
from dupwatch.models.judge import network
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.search.index import Index, assign_cells, cell_count, fit_centroids
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.readers.values import BadValue, as_scope, as_text, is_blank
from dupwatch.worker.vectors.arrays import contains, key_set, locate, records
from dupwatch.worker.vectors.graph import embed_texts
from dupwatch.worker.vectors.indexing import Part, read_part, vector_segments
from dupwatch.worker.vectors.segments import SEGMENT_ROWS, Segments
from dupwatch.worker.vectors.timeline import Timeline
from dupwatch.worker.versions import artifacts, label_free

# Of the items that no run has seen yet, the latest so many are encoded for someone who waits for one answer.
MOST_PENDING = 10_000
FEW_NEW_ITEMS = 100
PAIRS_AT_ONCE = 100_000


class _Snapshot(NamedTuple):
    collection: CollectionRow
    model: Model
    published: Part
    pending: Part
    complete: bool
    timeline: Timeline | None  # Of tickets that have dates. A new one comes at its end.


class Checker:
    """Holds a collection's index in memory. Any number of threads may call it."""

    def __init__(self, store: Store, settings: Settings, collection: str, thorough: bool = False) -> None:
        """`thorough`: it searches every item that no run has seen, however long that takes."""
        self._store, self._settings, self._name = store, settings, collection
        self._most_pending = None if thorough else MOST_PENDING
        self._snapshot: _Snapshot | None = None
        self._refreshing = threading.Lock()

    @property
    def complete(self) -> bool:
        """False while more items wait for a run than are searched without one."""
        return self._snapshot is None or self._snapshot.complete

    def catch_up(self) -> bool:
        """Take in new items if they are few. False if a check would still miss some."""
        if self._snapshot is None or 0 < self._unseen(self._snapshot) <= FEW_NEW_ITEMS:
            self.refresh()
        return self.complete and not (self._snapshot and self._unseen(self._snapshot))

    def _unseen(self, snapshot: _Snapshot) -> int:
        with self._store.read() as conn:
            return len(
                items.keys_changed(conn, snapshot.collection.id, snapshot.collection.revision, FEW_NEW_ITEMS + 1)
            )

    def warm_up(self) -> None:
        self.check("warm up")
        if self._snapshot and self._snapshot.model.judge:
            network.load(self._settings.runtime())

    def refresh(self, progress: Callable[[float], None] = lambda _: None) -> None:
        """Follow what has been published or ingested. Checks go on meanwhile, on the older state."""
        most = self._most_pending
        with self._refreshing:
            with self._store.read() as conn:
                collection, old = collections.find(conn, self._name), self._snapshot
                if collection is None or (old is not None and old.collection == collection):
                    return
                segments = Segments(conn, self._settings, collection.id)
                segments.tidy_cache()
                changed = items.keys_changed(conn, collection.id, collection.published_revision, most and most + 1)
                # The model behind the views, or before the first run the one that it will use.
                version = registry.find(conn, collection.id, collection.published_version)
                known = None
                if version is None:
                    sample = items.sample_texts(conn, collection.id, most or label_free.FIT_SAMPLE)
                elif old is not None and _same_publication(old.collection, collection):
                    model, published, known = old.model, old.published, old.pending
                else:
                    model = artifacts.load(conn, version)
                    published = read_part(segments, model, vector_segments(segments, model))
            if version is None:  # Outside the transaction, as it may download the encoder.
                model = label_free.unregistered(sample, self._settings, self._name)
                published = self._encode_pending(collection.id, model, key_set(), None, lambda _: None)
            keys = key_set(changed[:most])
            pending = self._encode_pending(collection.id, model, keys[~contains(published.keys, keys)], known, progress)
            with self._store.read() as conn:
                dated = model.ranks_older and items.are_dated(conn, collection.id)
                timeline = Timeline(conn, collection.id) if dated else None
            if version is None:
                model = self._adapted(collection.id, model, pending, timeline)
            complete = most is None or len(changed) <= most
            self._snapshot = _Snapshot(collection, model, published, pending, complete, timeline)

    def check(self, text: str, scope: str = "", limit: int = 10) -> list[Match]:
        """The likeliest duplicates first."""
        return next(self.match([_checked(text, scope)], limit))

    def match(self, queries: Iterable[Query], top: int | None = None) -> Iterator[list[Match]]:
        """For each query its `top` likeliest duplicates, or with no `top` those that are flagged."""
        if self._snapshot is None:
            self.refresh()
        if (snapshot := self._snapshot) is None:
            yield from ([] for _ in queries)
            return
        collection, model = snapshot.collection, snapshot.model
        threshold = self._settings.threshold_of(self._name) or collection.published_threshold or model.threshold
        parts = snapshot.published, snapshot.pending
        ranker = Ranker(
            self._store, collection.id, model, threshold, parts, snapshot.timeline, self._settings.runtime()
        )
        for batch in batched(queries, max(PAIRS_AT_ONCE // max(CANDIDATES, top or 0), 1), strict=False):
            yield from ranker.rank(batch, top)

    def _encode_pending(
        self, collection_id: int, model: Model, keys: np.ndarray, known: Part | None, progress: Callable[[float], None]
    ) -> Part:
        """Its rows are in the order of their keys."""
        runtime, found = self._settings.runtime(), []
        if known is not None:
            earlier = records(key=known.keys, scope=known.scopes, vector=known.vectors)
            found, keys = [earlier[contains(keys, known.keys)]], keys[~contains(known.keys, keys)]
        for start in range(0, len(keys) or 1, SEGMENT_ROWS):
            if len(keys):
                progress(start / len(keys))
            with self._store.read() as conn:
                texts = items.scoped_texts(conn, collection_id, keys[start : start + SEGMENT_ROWS])
            found.append(embed_texts(model, texts, runtime)[0])
        rows = np.concatenate(found)
        order = np.argsort(rows["key"])
        keys, scopes, vectors = (rows[name][order] for name in ("key", "scope", "vector"))
        return Part(keys, scopes, vectors, _index(vectors, scopes, runtime.threads))

    def _adapted(self, collection_id: int, model: Model, part: Part, timeline: Timeline | None) -> Model:
        """On the sample that the first run will take."""
        if not model.adapts:
            return model
        with self._store.read() as conn:
            texts = items.texts(conn, collection_id, part.keys[: pipeline.TEXTS_TO_ADAPT_TO])
        rows = locate(part.keys, key_set(texts))
        sample = Corpus(
            [texts[key] for key in sorted(texts)],
            part.vectors[rows],
            places=timeline.places(part.keys[rows]) if timeline else None,
        )
        return pipeline.adapted(model, sample, self._settings.runtime(), part.scopes[rows])


def _index(vectors: np.ndarray, scopes: np.ndarray, threads: int) -> Index:
    if not (cells := cell_count(int(np.unique(scopes, return_counts=True)[1].max(initial=0)))):
        return Index(vectors, scopes)
    centroids = fit_centroids(vectors, cells, threads)
    return Index(vectors, scopes, centroids, assign_cells(vectors, centroids, threads))


def _same_publication(old: CollectionRow, new: CollectionRow) -> bool:
    same_run = (old.published_version, old.published_revision) == (new.published_version, new.published_revision)
    return same_run and new.published_version is not None


def _checked(text: str, scope: str) -> Query:
    try:
        text, scope = as_text(text), as_scope(scope)
    except BadValue as fault:
        raise Refused(f"cannot check this text: {fault}") from None
    if is_blank(text):
        raise Refused("the text to check is blank")
    return Query(text, scope)
