"""The clusters in order of size, searchable by their members' words and ids."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

import sqlalchemy as sa

from dupwatch.db.queries import published
from dupwatch.models.text.folding import fold

MOST_FOUND = 1_000


@dataclass(frozen=True)
class ClusterIndex:
    """Held in memory: that is quicker than LIKE, and unlike a text index it costs an ingest nothing."""

    ids: list[int]
    texts: list[str]

    def search(self, query: str) -> list[int]:
        """The largest clusters that hold every word of the query."""
        words = sorted(set(_searchable(query).split()), key=len, reverse=True)
        if not words:
            return self.ids
        # The longest word is most likely the rarest, and so spares most texts the other words.
        rarest, *others = words
        found = (
            cluster_id
            for cluster_id, text in zip(self.ids, self.texts, strict=True)
            if rarest in text and all(map(text.__contains__, others))
        )
        return list(islice(found, MOST_FOUND))


def index_clusters(conn: sa.Connection, collection_id: int) -> ClusterIndex:
    members: defaultdict[int, list[str]] = defaultdict(list)
    for scan in (published.scan_canonicals, published.scan_members):
        for cluster_id, external_id, opening in scan(conn, collection_id):
            members[cluster_id].append(f"{external_id} {opening}")
    ids = sorted((key for key, texts in members.items() if len(texts) > 1), reverse=True)
    ids.sort(key=lambda key: -len(members[key]))
    return ClusterIndex(ids, [_searchable(" ".join(members.pop(key))) for key in ids])


def _searchable(text: str) -> str:
    return fold(text).casefold()
