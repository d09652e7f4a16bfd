"""The pairs that are open for review, in the two orders in which they are asked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from db import collections, published, reviews
from models.teaching import teaching_order
from worker.keys import scope_key

AUDIT, UNCERTAIN = "audit", "uncertain"
PILE_SIZE = 20_000
_ROW = np.dtype([("item", "i8"), ("other", "i8"), ("texts", "i8"), ("probability", "f8")])


class Pair(NamedTuple):
    item_id: int
    other_id: int


@dataclass(frozen=True)
class Deck:
    # By origin. A pile is an ordered set: pairs leave it as they turn out to have been judged.
    piles: dict[str, dict[Pair, None]]


def shuffle_deck(conn: sa.Connection, collection_id: int, random: np.random.Generator) -> Deck:
    """Reads every flag and possible pair, so a server keeps the result."""
    labelled = np.fromiter(
        (left ^ right for left, right in reviews.labelled_hashes(conn, collection_id)), "i8"
    )
    flags = _open_pairs(conn, collection_id, labelled, flagged=True)
    pairs = np.concatenate([flags, _open_pairs(conn, collection_id, labelled, flagged=False)])
    threshold = collections.get(conn, collection_id).published_threshold or 0.5
    teaching = teaching_order(pairs["probability"], threshold, pairs["other"], random)
    return Deck({AUDIT: _pile(flags, random.permutation(len(flags))), UNCERTAIN: _pile(pairs, teaching)})


def hashes_of(pair: sa.Row) -> tuple[int, int]:
    return pair.text_key ^ scope_key(pair.scope), pair.other_key ^ scope_key(pair.scope)


def _open_pairs(conn: sa.Connection, collection_id: int, labelled: np.ndarray, flagged: bool) -> np.ndarray:
    """One pair of items for each pair of different texts that has no label."""
    # XOR names a pair of texts in either order, and cancels the scope that both keys hold.
    rows = published.scan_pairs(conn, collection_id, flagged)
    pairs = np.fromiter(((item, other, a ^ b, p) for item, other, a, b, p, _ in rows), _ROW)
    pairs = pairs[np.unique(pairs["texts"], return_index=True)[1]]
    return pairs[(pairs["texts"] != 0) & ~np.isin(pairs["texts"], labelled)]


def _pile(pairs: np.ndarray, order: np.ndarray) -> dict[Pair, None]:
    return dict.fromkeys(Pair(item, other) for item, other, *_ in pairs[order[:PILE_SIZE]].tolist())
