"""From scored pairs to clusters, each member of which duplicates the cluster's canonical row directly."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dupwatch.models.base.components import components
from dupwatch.models.clustering.linkage import Links, average_linkage
from dupwatch.models.search.index import NEIGHBOURS, nearest_within

__all__ = ["Clusters", "Links", "cluster"]

type ScorePairs = Callable[[np.ndarray, np.ndarray], np.ndarray]

_NO_PAIRS = np.empty((0, 2), np.int64)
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
    together: np.ndarray = _NO_PAIRS,
    apart: np.ndarray = _NO_PAIRS,
) -> Clusters:
    """Rows come in order of preference: a cluster's lowest row is its canonical.

    `apart` pairs never share a cluster, even through a third row. A `together` pair joins its rows' whole clusters.
    Where that would join an `apart` pair, the two rows still meet, and the members in the way stay behind.
    """
    rows = np.arange(size)
    scopes = np.zeros(size, np.int64) if scopes is None else scopes
    together, apart = (np.asarray(pairs, np.int64).reshape(-1, 2) for pairs in (together, apart))
    score = _CachedScores(score, size, links)
    canonical, unsettled = rows.copy(), np.ones(size, bool)
    for _ in range(_MOST_ROUNDS):
        links = links.take(unsettled[links.left] & unsettled[links.right])
        heads = average_linkage(rows, links, threshold, apart)
        heads = _join_crowds(heads, links, threshold, score, vectors, scopes, apart)
        joined = np.flatnonzero(heads != rows)
        leavers = joined[score(heads[joined], joined) < threshold]
        unsettled = np.isin(rows, leavers)
        stayers = joined[~unsettled[joined]]
        canonical[stayers] = heads[stayers]
        if not len(leavers):
            break
    if len(together):
        canonical = _bind(size, np.concatenate([together, _memberships(canonical, together)]), apart)
    probability = np.ones(size, np.float32)
    members = np.flatnonzero(canonical != rows)
    probability[members] = score(canonical[members], members)
    return Clusters(canonical, probability)


def _memberships(canonical: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Pairs that hold each cluster together. Its unjudged rows come first, so that they are never parted."""
    rows = np.arange(len(canonical))
    judged = np.isin(rows, together)
    anchors, free = rows.copy(), rows[~judged]
    heads, firsts = np.unique(canonical[free], return_index=True)
    anchors[heads] = free[firsts]
    pairs = np.column_stack([anchors[canonical], rows])[np.argsort(judged, kind="stable")]
    return pairs[pairs[:, 0] != pairs[:, 1]]


class _CachedScores:
    """A judge that is asked only about pairs that have no score yet."""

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


def _bind(size: int, together: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Each row's lowest row by `together` pairs. One that would join an `apart` pair is skipped."""
    heads = components(size, together[:, 0], together[:, 1])
    conflicts = apart[heads[apart[:, 0]] == heads[apart[:, 1]]]
    if not len(conflicts):
        return heads
    disputed = np.isin(heads[together[:, 0]], heads[conflicts[:, 0]])
    enemies = defaultdict(set)
    for one, other in conflicts.tolist():
        enemies[one].add(other)
        enemies[other].add(one)
    groups: dict[int, set[int]] = {}
    accepted = ~disputed
    for place in np.flatnonzero(disputed):
        small, large = sorted((groups.setdefault(row, {row}) for row in together[place].tolist()), key=len)
        if small is not large and all(enemies[row].isdisjoint(large) for row in small):
            large |= small
            groups.update(dict.fromkeys(small, large))
            accepted[place] = True
    return components(size, together[accepted, 0], together[accepted, 1])


def _join_crowds(
    heads: np.ndarray,
    links: Links,
    threshold: float,
    score: ScorePairs,
    vectors: np.ndarray,
    scopes: np.ndarray,
    apart: np.ndarray,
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
        joins = np.column_stack([leaders[fits], waiting[fits]])
        joined = _bind(size, joins, heads[apart])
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
