"""Finds the stored items that a new text would duplicate. It stores nothing."""

import threading
from typing import NamedTuple

import numpy as np

from dupwatch.db.queries import clusters, collections, items, registry
from dupwatch.db.records import CollectionRow
from dupwatch.db.store import Store
from dupwatch.lookup.labelled import overruling
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.search.index import NEIGHBOURS, Index
from dupwatch.worker.clusters.flagging import DECIMALS, IDENTICAL
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.readers.values import BadValue, as_scope, as_text, is_blank
from dupwatch.worker.vectors.arrays import contains, key_set, records
from dupwatch.worker.vectors.graph import embed_texts
from dupwatch.worker.vectors.indexing import Part, read_part, vector_segments
from dupwatch.worker.vectors.keys import join_text, scope_key, text_key
from dupwatch.worker.vectors.segments import Segments
from dupwatch.worker.versions import artifacts, label_free

CANDIDATES = 50
# Of the items that no run has seen yet, the latest so many are encoded here.
MOST_PENDING = 10_000


class Match(NamedTuple):
    item_id: str
    text: str
    probability: float
    flagged: bool
    reason: str
    cluster_id: int | None


class _Snapshot(NamedTuple):
    collection: CollectionRow
    model: Model
    published: Part
    pending: Part
    complete: bool


class Checker:
    """Holds a collection's index in memory. Any number of threads may call it."""

    def __init__(self, store: Store, settings: Settings, collection: str) -> None:
        self._store, self._settings, self._name = store, settings, collection
        self._snapshot: _Snapshot | None = None
        self._refreshing = threading.Lock()

    @property
    def complete(self) -> bool:
        """False while more items wait for a run than are searched without one."""
        return self._snapshot is None or self._snapshot.complete

    def refresh(self) -> None:
        """Follow what has been published or ingested. Checks go on meanwhile, on the older state."""
        with self._refreshing:
            with self._store.read() as conn:
                collection, old = collections.find(conn, self._name), self._snapshot
                if collection is None or (old is not None and old.collection == collection):
                    return
                segments = Segments(conn, self._settings, collection.id)
                segments.tidy_cache()
                changed = items.keys_changed(conn, collection.id, collection.published_revision, MOST_PENDING + 1)
                # The model behind the views, or before the first run the one that it will use.
                version = registry.find(conn, collection.id, collection.published_version)
                known = None
                if version is None:
                    sample = items.sample_texts(conn, collection.id, MOST_PENDING)
                elif old is not None and _same_publication(old.collection, collection):
                    model, published, known = old.model, old.published, old.pending
                else:
                    model = artifacts.load(conn, version)
                    published = read_part(segments, model, vector_segments(segments, model))
            if version is None:  # Outside the transaction, as it may download the encoder.
                model = label_free.unregistered(sample, self._settings)
                published = self._encode_pending(collection.id, model, key_set(), None)
            keys = key_set(changed[:MOST_PENDING])
            pending = self._encode_pending(collection.id, model, keys[~contains(published.keys, keys)], known)
            self._snapshot = _Snapshot(collection, model, published, pending, len(changed) <= MOST_PENDING)

    def check(self, text: str, scope: str = "", limit: int = 10) -> list[Match]:
        """The likeliest duplicates first."""
        text, scope = _checked(text, scope)
        if self._snapshot is None:
            self.refresh()
        if (snapshot := self._snapshot) is None:
            return []
        model, collection, runtime = snapshot.model, snapshot.collection, self._settings.runtime()
        threshold = self._settings.threshold_of(self._name) or collection.published_threshold or model.threshold
        own_key = text_key(scope, text)
        vector, _ = model.embed([text], runtime)
        near = np.concatenate(
            [_nearest(part, vector, scope, max(CANDIDATES, limit)) for part in (snapshot.published, snapshot.pending)]
        )
        near = near[np.argsort(-near["similarity"], kind="stable")]

        with self._store.read() as conn:
            texts = items.texts(conn, collection.id, near["key"])
            near = near[contains(key_set(texts), near["key"])]
            corpus = Corpus(
                [text, *(texts[key] for key in near["key"].tolist())],
                np.vstack([vector, near["vector"]]),
                None if KINDS[model.kind].learns else _neighbourhood(near, own_key),
            )
            rows = np.arange(1, len(corpus))
            probabilities = model.score(corpus, 0 * rows, rows, runtime)
            labelled = overruling(conn, collection.id, ((text, other) for other in corpus.texts[1:]))
            standing = probabilities.copy()
            standing[list(labelled)] += [1 if same else -1 for same, _ in labelled.values()]
            best = np.argsort(-standing, kind="stable")[:limit]
            reasons = model.explain(corpus, 0 * best, rows[best], probabilities[best] >= threshold)
            rank = {key: place for place, key in enumerate(near["key"][best].tolist())}
            found = sorted(items.with_keys(conn, collection.id, rank), key=lambda row: rank[row.text_key])[:limit]
            cluster_of = clusters.of_items(conn, [item.id for item in found])

        matches = []
        for item in found:
            place = rank[item.text_key]
            probability = float(probabilities[best[place]])
            reason = IDENTICAL if item.text_key == own_key else reasons[place]
            flagged, reason = labelled.get(best[place], (probability >= threshold, reason))
            shown = item.external_id, join_text(item.title, item.body), round(probability, DECIMALS)
            matches.append(Match(*shown, flagged, reason, cluster_of.get(item.id)))
        return matches

    def _encode_pending(self, collection_id: int, model: Model, keys: np.ndarray, known: Part | None) -> Part:
        fresh = keys if known is None else keys[~contains(key_set(known.keys), keys)]
        with self._store.read() as conn:
            texts = items.scoped_texts(conn, collection_id, fresh)
        rows, _ = embed_texts(model, texts, self._settings.runtime())
        if known is not None:
            earlier = records(key=known.keys, scope=known.scopes, vector=known.vectors)
            rows = np.concatenate([earlier[contains(keys, known.keys)], rows])
        keys, scopes, vectors = (np.ascontiguousarray(rows[name]) for name in ("key", "scope", "vector"))
        return Part(keys, scopes, vectors, Index(vectors, scopes))


def _neighbourhood(near: np.ndarray, own_key: int) -> np.ndarray:
    """The new text's neighbours, so that the judge reads only the nearest, as in a run."""
    similarities = np.full((len(near) + 1, NEIGHBOURS), np.nan, np.float32)
    nearest = near["similarity"][near["key"] != own_key][:NEIGHBOURS]
    similarities[0, : len(nearest)] = nearest
    return similarities


def _same_publication(old: CollectionRow, new: CollectionRow) -> bool:
    same_run = (old.published_version, old.published_revision) == (new.published_version, new.published_revision)
    return same_run and new.published_version is not None


def _checked(text: str, scope: str) -> tuple[str, str]:
    """As an ingest would store them."""
    try:
        text, scope = as_text(text), as_scope(scope)
    except BadValue as fault:
        raise Refused(f"cannot check this text: {fault}") from None
    if is_blank(text):
        raise Refused("the text to check is blank")
    return text, scope


def _nearest(part: Part, vector: np.ndarray, scope: str, count: int) -> np.ndarray:
    (rows,), (similarities,) = part.searcher.search(vector, np.array([scope_key(scope)]), count, threads=1)
    rows, similarities = rows[rows >= 0], similarities[rows >= 0]
    return records(key=part.keys[rows], vector=part.vectors[rows], similarity=similarities)
