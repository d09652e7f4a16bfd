"""Vectors for a retrain. They are kept as they are made: for the next step, retrain or run."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import collections, items, labels
from dupwatch.models.base import progress
from dupwatch.models.encoders.names import is_static
from dupwatch.models.model import Model
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.mining import StoredTexts, places_in
from dupwatch.worker.engine.step import Step
from dupwatch.worker.vectors.arrays import contains, key_set, locate, records
from dupwatch.worker.vectors.encoding import encode_and_store
from dupwatch.worker.vectors.keys import scope_key
from dupwatch.worker.vectors.segments import SEGMENT_ROWS, VECTORS, Segments

# A larger collection that has no vectors yet is sampled: a challenger may well be turned down.
_MOST_UNLABELLED_TO_ENCODE = 100_000


class StoredVectors:
    def __init__(self, step: Step, label_set: LabelSet, sampled: bool) -> None:
        """`sampled` leaves out even stored vectors beyond the sample, so that two encoders meet one crowd."""
        self._sampled = sampled
        self._step, self._labels, self._runtime = step, label_set, step.settings.runtime()
        self._stored: dict[tuple[str, ...], StoredTexts] = {}

    def vectors(self, model: Model, rows: np.ndarray) -> np.ndarray:
        """`rows` ascend, and so do their hashes."""
        hashes = self._labels.hashes[rows]
        vectors, found = self._look_up(labels.VECTORS, model, hashes)
        if (stored_texts := self.stored_texts(model)) is not None:
            places = places_in(stored_texts.hashes, hashes)
            vectors[places >= 0] = stored_texts.vectors[places[places >= 0]]
            found |= places >= 0
        for part in self._in_parts(np.flatnonzero(~found)):
            vectors[part], versions = model.embed([self._labels.texts[row] for row in rows[part]], self._runtime)
            if not is_static(model.encoder.name):  # It is quicker than the database.
                with self._step.checkpoint() as conn:
                    # A text that was purged meanwhile must not get its vector back.
                    collections.lock(conn, self._step.collection_id)
                    span = hashes[part[[0, -1]]].tolist()
                    live = contains(key_set(labels.text_hashes(conn, self._step.collection_id, *span)), hashes[part])
                    made = records(key=hashes[part], vector=vectors[part])
                    self._segments(conn).add_vectors(labels.VECTORS, model.vector_versions, made[live], versions[live])
        return vectors

    def stored_texts(self, model: Model) -> StoredTexts | None:
        keys, scopes, _ = self._scanned
        return self.all_stored_texts(model) if contains(self._labels.hashes, keys ^ scopes).any() else None

    def all_stored_texts(self, model: Model) -> StoredTexts:
        if model.vector_versions not in self._stored:
            self._stored[model.vector_versions] = self._load_stored(model)
        return self._stored[model.vector_versions]

    def tidy(self, conn: sa.Connection, versions: Collection[str]) -> None:
        """Keep only these versions' label vectors, and none of a text whose labels have been purged."""
        segments = self._segments(conn)
        segments.remove([segment for segment in segments.of(labels.VECTORS) if segment.version not in versions])
        live = key_set(labels.text_hashes(conn, self._step.collection_id))
        kept = segments.keys(segments.of(labels.VECTORS))
        segments.erase(labels.VECTORS, kept[~contains(live, kept)])

    @cached_property
    def _scanned(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored texts' keys, scopes and places in time."""
        with self._step.store.read() as conn:
            stored = items.scan(conn, self._step.collection_id)
        keys, first = np.unique(np.array([row[1] for row in stored], np.int64), return_index=True)
        return keys, np.array([scope_key(row[2]) for row in stored], np.int64)[first], first

    def _load_stored(self, model: Model) -> StoredTexts:
        keys, scopes, places = self._scanned
        labelled = contains(self._labels.hashes, keys ^ scopes)
        vectors, found = self._look_up(VECTORS, model, keys)
        # Keys are hashes, so the lowest are a fair sample.
        wanted = labelled | (np.cumsum(~labelled) <= _MOST_UNLABELLED_TO_ENCODE)
        for part in self._in_parts(np.flatnonzero(wanted & ~found)):
            rows = encode_and_store(self._step, model, keys[part])
            vectors[locate(keys, rows["key"])] = rows["vector"]
        keys, scopes, vectors, places = (
            column[wanted if self._sampled else wanted | found] for column in (keys, scopes, vectors, places)
        )
        return StoredTexts(keys ^ scopes, scopes, vectors, places, lambda rows: self._texts(keys[rows]))

    def _texts(self, keys: np.ndarray) -> list[str]:
        """A deleted text is blank, and so matches nothing."""
        with self._step.store.read() as conn:
            texts = items.texts(conn, self._step.collection_id, keys)
        return [texts.get(key, "") for key in keys.tolist()]

    def _look_up(self, kind: str, model: Model, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors = np.zeros((len(keys), model.dimensions), np.int8)
        with self._step.store.read() as conn:
            segments = self._segments(conn)
            return vectors, segments.look_up(segments.of(kind, model.vector_versions), keys, vector=vectors)

    def _in_parts(self, places: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(places), SEGMENT_ROWS):
            self._step.progress(start / len(places))
            with progress.part(start / len(places), min((start + SEGMENT_ROWS) / len(places), 1)):
                yield places[start : start + SEGMENT_ROWS]

    def _segments(self, conn: sa.Connection) -> Segments:
        return Segments(conn, self._step.settings, self._step.collection_id)
