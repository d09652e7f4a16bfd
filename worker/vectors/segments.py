"""Per-text arrays kept in the database: vectors, their cells, and the neighbour graph.

A segment is an array of rows with a `key` field, sorted by it. A later segment's row hides an earlier one's.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import collections, segments
from dupwatch.db.records import Segment
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.vectors.arrays import contains, from_bytes, key_set, locate, shared, to_bytes
from dupwatch.worker.vectors.cache import Cache

VECTORS = "vectors"  # key, scope, vector. Only live texts have one.
CENTROIDS = "centroids"  # key (the cell's number), vector
CELLS = "cells"  # key, cell
NEIGHBOURS = "neighbours"  # key, neighbours, similarities. Only staged, until they are scored.
NEWER = "newer"  # The same, of the newer tickets whose lists a changed one may belong in.
GRAPH = "graph"  # key, neighbours, similarities, probabilities
READINGS = "readings"  # key (of a pair), margins: what the judge has said

# Small, since erasing one row rewrites its segment.
SEGMENT_ROWS = 8192
MOST_SMALL_SEGMENTS = 8


class Segments:
    """A collection's segments as one transaction sees them, with those that the job has staged."""

    def __init__(self, conn: sa.Connection, settings: Settings, collection_id: int, job_id: int | None = None) -> None:
        self.conn = conn
        self.collection_id = collection_id
        self.job_id = job_id
        self._cache = None
        # SQLite's file is as near as a cached copy would be.
        if conn.dialect.name != "sqlite":
            self._cache = Cache(settings.cache_folder / "segments" / collections.get(conn, collection_id).cache_key)

    def of(self, kind: str, versions: Collection[str] | None = None) -> list[Segment]:
        return [
            segment
            for segment in segments.every(self.conn, self.collection_id)
            if segment.kind == kind
            and segment.job_id in (None, self.job_id)
            and (versions is None or segment.version in versions)
        ]

    def keys(self, chosen: Sequence[Segment]) -> np.ndarray:
        return key_set(*(own for _, own in self._with_keys(chosen)))

    def rows(self, segment: Segment) -> np.ndarray:
        if self._cache is not None and (copy := self._cache.get(segment.stamp)) is not None:
            return from_bytes(copy)
        data = segments.data(self.conn, segment.id)
        if self._cache is not None:
            self._cache.put(segment.stamp, data)
        return from_bytes(data)

    def look_up(self, chosen: Sequence[Segment], keys: np.ndarray, **columns: np.ndarray) -> np.ndarray:
        """Fill each column from the field of its name, for sorted keys. Gives which keys were found."""
        found = np.zeros(len(keys), dtype=bool)
        for segment, own in self._with_keys(chosen[::-1]):
            places, wanted = shared(keys, own)
            places, wanted = places[~found[places]], wanted[~found[places]]
            if len(wanted):
                rows = self.rows(segment)
                found[places] = True
                for name, column in columns.items():
                    column[places] = rows[name][wanted]
        return found

    def add(self, kind: str, version: str, rows: np.ndarray, staged: bool = False) -> None:
        order = np.argsort(rows["key"], kind="stable")
        for start in range(0, len(rows), SEGMENT_ROWS):
            part = rows[order[start : start + SEGMENT_ROWS]]
            segments.add(
                self.conn,
                part["key"].tobytes(),
                to_bytes(part),
                collection_id=self.collection_id,
                kind=kind,
                version=version,
                size=len(part),
                job_id=self.job_id if staged else None,
            )

    def add_vectors(self, kind: str, versions: Sequence[str], rows: np.ndarray, places: np.ndarray) -> None:
        """`places` holds each row's place in `versions`."""
        for place, version in enumerate(versions):
            self.add(kind, version, rows[places == place])

    def remove(self, chosen: Sequence[Segment]) -> None:
        segments.remove(self.conn, [segment.id for segment in chosen])

    def erase(self, kind: str, keys: np.ndarray) -> None:
        """Take these sorted keys out of every segment of a kind whose rows hide none of one another."""
        for segment, own in self._with_keys(self.of(kind)):
            doomed = contains(keys, own)
            if doomed.any():
                self.add(kind, segment.version, self.rows(segment)[~doomed])
                self.remove([segment])
        self.tidy_cache()

    def compact(self, kind: str, version: str, live: np.ndarray) -> None:
        """Rewrite the segments in which a third of the rows are hidden or dead, and join small ones."""
        chosen = self.of(kind, [version])
        small = [segment for segment in chosen if segment.size < SEGMENT_ROWS / 2]
        unseen = np.ones(len(live), dtype=bool)
        carried: list[np.ndarray] = []
        for segment, own in self._with_keys(chosen[::-1]):
            places = locate(live, own)
            kept = np.flatnonzero(places >= 0)
            kept = kept[unseen[places[kept]]]
            unseen[places[kept]] = False
            if len(kept) < segment.size * 2 / 3 or (len(small) > MOST_SMALL_SEGMENTS and segment in small):
                carried.append(self.rows(segment)[kept])
                self.remove([segment])
            if carried and (segment is chosen[0] or sum(map(len, carried)) >= 4 * SEGMENT_ROWS):
                self.add(kind, version, np.concatenate(carried))
                carried = []

    def tidy_cache(self) -> None:
        """Drop cached copies of segments that are gone, as they may hold a deleted text's vector."""
        if self._cache is not None:
            self._cache.keep_only({segment.stamp for segment in segments.every(self.conn, self.collection_id)})

    def _with_keys(self, chosen: Sequence[Segment]) -> Iterator[tuple[Segment, np.ndarray]]:
        for segment, keys in zip(chosen, segments.text_keys(self.conn, [one.id for one in chosen]), strict=True):
            yield segment, np.frombuffer(keys, np.int64)
