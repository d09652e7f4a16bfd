"""A label on the very texts that are asked about outranks the model."""

from collections.abc import Iterable
from functools import cache

import sqlalchemy as sa

from dupwatch.db.queries import labels
from dupwatch.worker.vectors.keys import text_hash


def overruling(conn: sa.Connection, collection_id: int, pairs: Iterable[Iterable[str]]) -> dict[int, tuple[bool, str]]:
    """By the place of each labelled pair of texts: whether it is a duplicate, and the reason to give."""
    hashed = cache(text_hash)  # A text is in many pairs.
    hashes = [(hashed(one), hashed(other)) for one, other in pairs]
    return {
        place: (same, "labelled as duplicates" if same else "labelled as different")
        for place, same in enumerate(labels.on_pairs(conn, collection_id, hashes))
        if same is not None
    }
