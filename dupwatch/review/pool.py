"""The pairs that are open for review, in the two orders in which they are asked."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import collections, items, labels, published, registry, reviews
from dupwatch.db.states import Origin
from dupwatch.models.rules.lookalikes import POSSIBLE_SHARE
from dupwatch.models.training.active_learning import expected_log_odds, sampling_order
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.jobs.retrain.state import record_of
from dupwatch.worker.vectors.graph import read_links
from dupwatch.worker.vectors.segments import GRAPH, Segments

POOL_SIZE = 10_000
MOST_UNLIKELY = 5_000
# `texts` is the XOR of the two keys: it names the pair of texts in either order, and in any scope.
_ROW = np.dtype([("item", "i8"), ("other", "i8"), ("texts", "i8"), ("probability", "f8")])


class Pair(NamedTuple):
    item_id: int
    other_id: int


class Candidate(NamedTuple):
    """A pair as a run scored it."""

    pair: Pair
    origin: Origin
    texts: int
    probability: float
    model_version: int


# Candidates by origin. They leave as they turn out to have been judged.
type ReviewPool = dict[str, dict[Pair, Candidate]]


def build_pool(conn: sa.Connection, collection_id: int, settings: Settings, random: np.random.Generator) -> ReviewPool:
    """Reads every flag and possible pair, so a server keeps the result."""
    collection = collections.get(conn, collection_id)
    version, threshold = collection.published_version, collection.published_threshold
    if version is None or threshold is None:
        return {Origin.AUDIT: {}, Origin.UNCERTAIN: {}}
    flags, possibles = (
        np.fromiter(
            (
                (a, b, x ^ y, p)
                for a, b, x, y, p in published.scan_pairs(conn, collection_id, flagged, threshold * POSSIBLE_SHARE)
            ),
            _ROW,
        )
        for flagged in (True, False)
    )
    unlikely, weight = _sample_unlikely(Segments(conn, settings, collection_id), threshold, random)
    added, disagreements = _disagreements(conn, collection_id)
    pairs = np.concatenate([flags, possibles, added, unlikely])
    places, unlabelled = _open_places(conn, collection_id, pairs["texts"], len(flags))

    answered = np.array(reviews.answers(conn, collection_id, (Origin.AUDIT, Origin.UNCERTAIN), version), float).reshape(
        -1, 2
    )
    log_odds = expected_log_odds(pairs["probability"][places], threshold, *answered.T)
    weights = np.where(places < len(pairs) - len(unlikely), 1, weight)
    order = sampling_order(log_odds, weights, pairs["other"][places], random)
    disputed = np.isin(pairs["texts"][places[order]], disagreements)
    # Every other question, for as long as they last.
    turns = np.where(disputed, np.cumsum(disputed) - 0.5, np.cumsum(~disputed))
    orders = {
        # Flags that a label disputes would bias the audit, as those that a label confirms are not asked.
        Origin.AUDIT: random.permutation(places[unlabelled & (places < len(flags))]),
        Origin.UNCERTAIN: places[order[np.argsort(turns)]],
    }
    return {
        origin: {
            Pair(item, other): Candidate(Pair(item, other), origin, texts, probability, version)
            for item, other, texts, probability in pairs[order[:POOL_SIZE]].tolist()
        }
        for origin, order in orders.items()
    }


def _disagreements(conn: sa.Connection, collection_id: int) -> tuple[np.ndarray, np.ndarray]:
    """If the newest version is not the active one: the flags that it would add, and the `texts` of all that differ.

    An added flag may join two texts that no search has paired, and then nothing else lists it.
    """
    newest = registry.every(conn, collection_id)[-1]
    if newest.active or (record := record_of(conn, newest)) is None:
        return np.empty(0, _ROW), np.empty(0, np.int64)
    added = _as_rows(conn, collection_id, record.added, record.added_probabilities)
    return added, np.bitwise_xor(*np.concatenate([record.added, record.removed]).T)


def _open_places(
    conn: sa.Connection, collection_id: int, texts: np.ndarray, flags: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first place of each open pair of different texts, and which of them have no label.

    The others are flagged against their label.
    """
    rows = ((one ^ other, same) for one, other, same in labels.scan(conn, collection_id))
    labelled = np.fromiter(rows, [("texts", "i8"), ("same", "?")])
    distinct, places = np.unique(texts, return_index=True)
    disputed = (places < flags) & np.isin(distinct, labelled["texts"][~labelled["same"]])
    unlabelled = ~np.isin(distinct, labelled["texts"])
    is_open = (distinct != 0) & (disputed | unlabelled)
    return places[is_open], unlabelled[is_open]


def _sample_unlikely(segments: Segments, threshold: float, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """Scored pairs that no view lists, and how many each stands for.

    Nearly all that a cautious model lists are duplicates, and one trained on those alone flags everything.
    """
    graph = segments.of(GRAPH)
    if not graph:
        return np.empty(0, _ROW), 1
    sizes = np.array([segment.size for segment in graph])
    chosen = graph[random.choice(len(graph), p=sizes / sizes.sum())]
    links = read_links(segments, graph, segments.keys([chosen]))
    links = links[links["probability"] < threshold * POSSIBLE_SHARE]
    drawn = random.permutation(links)[:MOST_UNLIKELY]
    keys = np.column_stack([drawn["key"], drawn["other"]])
    rows = _as_rows(segments.conn, segments.collection_id, keys, drawn["probability"])
    return rows, sizes.sum() / chosen.size * max(len(links) / MOST_UNLIKELY, 1)


def _as_rows(conn: sa.Connection, collection_id: int, keys: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """From pairs of text keys, less those whose items are gone."""
    ids = {key: item_id for item_id, key in reversed(items.by_keys(conn, collection_id, keys.ravel()))}
    rows = [
        (max(ids[key], ids[other]), min(ids[key], ids[other]), key ^ other, probability)
        for (key, other), probability in zip(keys.tolist(), probabilities.tolist(), strict=False)
        if key in ids and other in ids
    ]
    return np.array(rows, _ROW)
