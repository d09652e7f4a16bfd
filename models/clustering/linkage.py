"""Average linkage on a sparse graph. A link that is absent counts as 0, so clusters never chain."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Links(NamedTuple):
    """Scored pairs of rows, each pair once."""

    left: np.ndarray
    right: np.ndarray
    probability: np.ndarray

    def take(self, which: np.ndarray) -> Links:
        return Links(self.left[which], self.right[which], self.probability[which])


def average_linkage(heads: np.ndarray, links: Links, threshold: float) -> np.ndarray:
    """Merge clusters while the mean probability between them reaches the threshold.

    `heads` gives each row's cluster by its lowest row, and so does the result. Each round merges all the
    clusters that are each other's best choice, which gives the same tree as merging one pair at a time.
    """
    size = len(heads)
    sizes = np.bincount(heads, minlength=size)
    left, right, sums = heads[links.left], heads[links.right], links.probability.astype(np.float64)
    parent = heads.copy()
    while True:
        left, right, sums = _summed(size, left, right, sums)
        means = sums / (sizes[left] * sizes[right])
        strong = np.flatnonzero(means >= np.float32(threshold))
        if not len(strong):
            break
        # A mean never rises above its parts, so a cluster with no strong link is finished.
        active = np.zeros(size, bool)
        active[left[strong]] = active[right[strong]] = True
        keep = active[left] & active[right]
        lower, higher = _mutual_choices(size, left[strong], right[strong], means[strong])
        parent[higher] = lower
        sizes[lower] += sizes[higher]
        left, right, sums = parent[left[keep]], parent[right[keep]], sums[keep]
    while not np.array_equal(parent[parent], parent):
        parent = parent[parent]
    return parent


def _summed(
    size: int, left: np.ndarray, right: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One link for each two clusters, lower first."""
    between = left != right
    ends = np.minimum(left, right)[between], np.maximum(left, right)[between]
    graph = coo_array((values[between], ends), shape=(size, size)).tocsr().tocoo()
    return graph.row.astype(np.int64), graph.col.astype(np.int64), graph.data


def _mutual_choices(size: int, left: np.ndarray, right: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Ties are broken by a hash: breaking them by row would merge one pair a round.
    hashes = (left * size + right).astype(np.uint64) * _MIXER
    hashes = (hashes ^ (hashes >> np.uint64(31))) * _MIXER >> np.uint64(32)
    rank = means.astype(np.float32).view(np.uint32).astype(np.uint64) << np.uint64(32) | hashes
    best = np.zeros(size, np.uint64)
    np.maximum.at(best, left, rank)
    np.maximum.at(best, right, rank)
    chosen = np.flatnonzero((rank == best[left]) & (rank == best[right]))
    # Even hashes can tie, and no cluster may merge twice in a round.
    first = np.full(size, len(rank))
    np.minimum.at(first, left[chosen], chosen)
    np.minimum.at(first, right[chosen], chosen)
    chosen = chosen[(first[left[chosen]] == chosen) & (first[right[chosen]] == chosen)]
    return left[chosen], right[chosen]
