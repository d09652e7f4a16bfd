"""Finds items by their words. It works in memory: quicker than LIKE, and unlike a text index free for an ingest."""

import re
import threading
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from dupwatch.db.queries import collections, published
from dupwatch.worker.readers.arrays import arrow_array
from dupwatch.worker.vectors.arrays import locate

_ROWS = pa.schema({"id": pa.int64(), "scope": pa.string(), "text": pa.string()})
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class ClusterOrder:
    """The clusters' ids, the largest first, and the place in that order of each of their items."""

    ids: list[int]
    items: np.ndarray
    places: np.ndarray

    def one_of_each(self, item_ids: np.ndarray) -> np.ndarray:
        """One of these items for each of their clusters, in order, and then those that are in none."""
        rows = locate(self.items, item_ids)
        firsts = np.unique(self.places[rows[rows >= 0]], return_index=True)[1]
        return np.concatenate([item_ids[rows >= 0][firsts], item_ids[rows < 0]])


def order_clusters(conn: sa.Connection, collection_id: int) -> ClusterOrder:
    cluster_of = {item: cluster for cluster, *both in published.scan_clusters(conn, collection_id) for item in both}
    sizes = Counter(cluster_of.values())
    ids = sorted(sizes, key=lambda cluster: (-sizes[cluster], -cluster))
    place = {cluster: place for place, cluster in enumerate(ids)}
    members = sorted(cluster_of)
    return ClusterOrder(ids, np.array(members, np.int64), np.array([place[cluster_of[item]] for item in members], int))


class ItemIndex:
    """It may still hold deleted items, which the caller then does not find."""

    def __init__(self, collection_id: int) -> None:
        self._collection_id, self._revision, self._rows = collection_id, -1, _ROWS.empty_table()
        self._lock = threading.Lock()
        self.scopes: list[str] = []

    def update(self, conn: sa.Connection) -> None:
        with self._lock:
            if (revision := collections.get(conn, self._collection_id).revision) <= self._revision:
                return
            changed = published.scan_openings(conn, self._collection_id, self._revision).partitions(_ROWS_AT_ONCE)
            if tables := [_table(*zip(*rows, strict=True)) for rows in changed]:
                new = pa.concat_tables(tables)
                kept = self._rows.filter(pc.invert(pc.is_in(self._rows["id"], new["id"].combine_chunks())))
                self._rows = pa.concat_tables([kept, new])
                self.scopes = sorted(filter(None, pc.unique(self._rows["scope"]).to_pylist()))
            self._revision = revision

    def search(self, query: str, scope: str) -> np.ndarray:
        """The row ids of the items that hold every word, the newest first. A blank scope is any."""
        words = _plain(arrow_array([query], pa.string()), " ")[0].as_py().split()
        if query.strip() and not words:
            return np.empty(0, np.int64)
        rows = self._rows.filter(pc.field("scope") == scope) if scope else self._rows
        # The longest word is most likely the rarest, and so spares most texts the other words.
        for word in sorted(set(words), key=len, reverse=True):
            rows = rows.filter(pc.match_substring_regex(rows["text"], re.escape(word)))
        return np.sort(rows["id"].to_numpy())[::-1]


def _table(ids: tuple[int], scopes: tuple[str], texts: tuple[str]) -> pa.Table:
    columns = [arrow_array(list(values), field.type) for values, field in zip((ids, scopes, texts), _ROWS, strict=True)]
    return pa.table([*columns[:2], _plain(columns[2], "")], schema=_ROWS)


def _plain(texts: pa.Array, for_punctuation: str) -> pa.Array:
    """Texts lose their punctuation, and a query is split at it. So "e-mail" finds "email", and the other way round."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKC")), r"\pP+", for_punctuation)
