"""The clusters in order of size, searchable by their members' words and ids."""

from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from db import published
from models.text import fold

MAX_WORDS = 12


@dataclass(frozen=True)
class ClusterIndex:
    """Held in memory: that is quicker than LIKE, and unlike a text index it costs an ingest nothing."""

    ids: list[int]
    texts: list[bytes]

    def search(self, query: str) -> list[int]:
        """The clusters that hold every word of the query, the largest first."""
        places: range | list[int] = range(len(self.ids))
        for word in sorted(_searchable(query).split(), key=len, reverse=True)[:MAX_WORDS]:
            places = [place for place in places if word in self.texts[place]]
        return [self.ids[place] for place in places]


def index_clusters(conn: sa.Connection, collection_id: int) -> ClusterIndex:
    members: defaultdict[int, list[str]] = defaultdict(list)
    for scan in (published.scan_canonicals, published.scan_members):
        for cluster_id, external_id, opening in scan(conn, collection_id):
            members[cluster_id].append(f"{external_id} {opening}")
    ids = sorted((key for key, texts in members.items() if len(texts) > 1), reverse=True)
    ids.sort(key=lambda key: -len(members[key]))
    return ClusterIndex(ids, [_searchable(" ".join(members.pop(key))) for key in ids])


def _searchable(text: str) -> bytes:
    return fold(text).casefold().encode()
