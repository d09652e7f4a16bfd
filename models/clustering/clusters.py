"""From scored pairs to clusters, each member of which duplicates the cluster's canonical row directly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dupwatch.models.base.components import components
from dupwatch.models.clustering.linkage import Links, average_linkage
from dupwatch.models.search.index import NEIGHBOURS, nearest_within

__all__ = ["CachedScores", "Clusters", "Links", "cluster"]

type ScorePairs = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CROWDED = NEIGHBOURS // 4  # With this many strong links, a row may have duplicates that its list had no room for.
_BRIDGES = 3
_MOST_ROUNDS = 8


class Clusters(NamedTuple):
    canonical: np.ndarray  # A row's own number if it is a canonical or alone.
    probability: np.ndarray  # Of each row against its canonical.


def cluster(
    size: int,
    links: Links,
    threshold: float,
    score: ScorePairs,
    vectors: np.ndarray,
    scopes: np.ndarray | None = None,
) -> Clusters:
    """Rows come in order of age: a cluster's lowest row is its canonical."""
    rows = np.arange(size)
    scopes = np.zeros(size, np.int64) if scopes is None else scopes
    score = CachedScores(score, size, links)
    canonical, unsettled = rows.copy(), np.ones(size, bool)
    for _ in range(_MOST_ROUNDS):
        links = links.take(unsettled[links.left] & unsettled[links.right])
        heads = average_linkage(rows, links, threshold)
        heads = _join_crowds(heads, links, threshold, score, vectors, scopes)
        joined = np.flatnonzero(heads != rows)
        leavers = joined[score(heads[joined], joined) < threshold]
        unsettled = np.isin(rows, leavers)
        stayers = joined[~unsettled[joined]]
        canonical[stayers] = heads[stayers]
        if not len(leavers):
            break
    probability = np.ones(size, np.float32)
    members = np.flatnonzero(canonical != rows)
    probability[members] = score(canonical[members], members)
    return Clusters(canonical, probability)


class CachedScores:
    """A scorer that is asked only about pairs that have no score yet."""

    def __init__(self, score: ScorePairs, size: int, links: Links) -> None:
        self._score, self._size = score, size
        self._keys, self._probabilities = np.array([size * size]), np.zeros(1, np.float32)
        self._remember(self._key(links.left, links.right), links.probability)

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        keys = self._key(left, right)
        places = np.searchsorted(self._keys, keys)
        probabilities, new = self._probabilities[places], self._keys[places] != keys
        if new.any():
            probabilities[new] = self._score(left[new], right[new])
            self._remember(keys[new], probabilities[new])
        return probabilities

    def _key(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.minimum(left, right).astype(np.int64) * self._size + np.maximum(left, right)

    def _remember(self, keys: np.ndarray, probabilities: np.ndarray) -> None:
        keys = np.concatenate([self._keys, keys])
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._probabilities = np.concatenate([self._probabilities, probabilities], dtype=np.float32)[order]


def _join_crowds(
    heads: np.ndarray,
    links: Links,
    threshold: float,
    score: ScorePairs,
    vectors: np.ndarray,
    scopes: np.ndarray,
) -> np.ndarray:
    """Rejoin groups that are larger than a neighbour list, where an absent link says nothing.

    In each crowded region, the clusters whose heads duplicate the region's lowest head join it.
    """
    size = len(heads)
    strong = links.take(links.probability >= threshold)
    degrees = np.bincount(np.concatenate([strong.left, strong.right]), minlength=size)
    crowded = degrees >= _CROWDED
    if not crowded.any():
        return heads
    strong = strong.take(crowded[strong.left] | crowded[strong.right])
    regions = components(size, heads[strong.left], heads[strong.right])
    waiting = np.unique(heads[np.concatenate([strong.left, strong.right])])
    best_linked_first = waiting[np.argsort(-degrees[waiting], kind="stable")]
    regions = _bridge_islands(regions, best_linked_first, threshold, score, vectors, scopes)
    for _ in range(_MOST_ROUNDS):
        _, first, region = np.unique(regions[waiting], return_index=True, return_inverse=True)
        leaders = waiting[first][region]
        waiting, leaders = waiting[waiting != leaders], leaders[waiting != leaders]
        if not len(waiting):
            break
        fits = score(leaders, waiting) >= threshold
        joined = components(size, leaders[fits], waiting[fits])
        heads, waiting = joined[heads], waiting[joined[waiting] == waiting]
    return heads


def _bridge_islands(
    regions: np.ndarray, heads: np.ndarray, threshold: float, score: ScorePairs, vectors: np.ndarray, scopes: np.ndarray
) -> np.ndarray:
    """Variants that fill each other's lists have no link to the rest of their group: search for it."""
    while len(representatives := heads[np.sort(np.unique(regions[heads], return_index=True)[1])]) > 1:
        found = nearest_within(vectors[representatives], scopes[representatives]).rows[:, :_BRIDGES]
        places, ranks = np.nonzero(found >= 0)
        left, right = representatives[places], representatives[found[places, ranks]]
        strong = score(left, right) >= threshold
        if not strong.any():
            break
        regions = components(len(regions), regions[left[strong]], regions[right[strong]])[regions]
        heads = representatives[np.isin(regions[representatives], regions[left[strong]])]
    return regions
