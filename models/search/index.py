"""Nearest neighbours by cosine, within scopes.

A small scope is scanned whole. A large one is split into cells around centroids, and a query scans only the
cells nearest to it. Either way the cosines are exact, and a query's result ignores the other queries.
"""

from collections.abc import Iterator
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dupwatch.models.base.runtime import map_in_threads
from dupwatch.models.base.vectors import inverse_norms, quantise, unit

NEIGHBOURS = 20
SAMPLE_PER_CELL = 48  # `fit_centroids` has no use for a larger sample.

_LARGEST_EXACT_SCOPE = 30_000
_ROWS_TO_SCAN = 10_000  # A query probes about as many cells as hold this many rows of its scope,
_FEWEST_PROBES, _MOST_PROBES = 8, 96  # within these limits.
# Vectors of n-grams form no tight cells. A query that many centroids suit about equally probes more of them.
_UNDECIDED, _PROBES_IF_UNDECIDED = 0.08, 3
_TINY_SCOPE = 64  # Scopes up to this size share a block, as a call would cost more than their products.
_QUERIES_AT_ONCE = 262_144  # Each batch gathers nearly every cell anew.
_FITTING_ROUNDS = 8


class Neighbours(NamedTuple):
    """Best first. Rows are padded with -1, and similarities with NaN."""

    rows: np.ndarray
    similarities: np.ndarray


class Before(NamedTuple):
    """Limits each query to the rows with a lower number than its own."""

    rows: np.ndarray
    queries: np.ndarray


def cell_count(largest_scope: int) -> int:
    """0 while exact search is quicker."""
    return 2 * isqrt(largest_scope) if largest_scope > _LARGEST_EXACT_SCOPE else 0


def fit_centroids(sample: np.ndarray, cells: int, threads: int) -> np.ndarray:
    """Spherical k-means. The centroids are int8 vectors, at most one for each row of the sample."""
    sample = sample[np.random.default_rng(0).permutation(len(sample))[: cells * SAMPLE_PER_CELL]]
    directions = unit(sample)
    centroids = sample[:cells].copy()
    for _ in range(_FITTING_ROUNDS if len(centroids) else 0):
        homes = assign_cells(sample, centroids, threads)
        membership = (np.ones(len(sample), dtype=np.float32), (homes, np.arange(len(sample))))
        sums = csr_array(membership, shape=(len(centroids), len(sample))) @ directions
        occupied = np.unique(homes)
        centroids[occupied] = quantise(sums[occupied])
    return centroids


def assign_cells(vectors: np.ndarray, centroids: np.ndarray, threads: int) -> np.ndarray:
    from dupwatch.models.search.scanning import score_tiles

    cells = np.empty(len(vectors), dtype=np.int32)
    scales = inverse_norms(centroids)

    def assign(part: slice) -> None:
        for tile, scores in score_tiles(vectors[part], centroids, scales):
            cells[part][tile] = scores.argmax(axis=1)

    map_in_threads(assign, _shares(len(vectors), threads), threads)
    return cells


class Index:
    """Rows in blocks: a block is a cell of a large scope, a whole small scope, or several tiny ones.

    It keeps the vectors that it is given, uncopied, and any number of threads may search it at once.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        scopes: np.ndarray,
        centroids: np.ndarray | None = None,
        cells: np.ndarray | None = None,
    ) -> None:
        self._vectors, self._scopes = vectors, scopes
        self._inverse_norms = inverse_norms(vectors)
        self._scope_ids, scope_of_row, sizes = np.unique(scopes, return_inverse=True, return_counts=True)
        self._scope_sizes = sizes
        self._in_cells = np.zeros(len(sizes), dtype=bool)
        cell_of_row = np.zeros(len(vectors), dtype=np.int64)
        if centroids is not None and len(centroids):
            self._centroids, self._centroid_scales = centroids, inverse_norms(centroids)
            self._in_cells = sizes > _LARGEST_EXACT_SCOPE
            cells = assign_cells(vectors, centroids, 1) if cells is None else cells
            cell_of_row += cells * self._in_cells[scope_of_row]

        self._rows = np.argsort(scope_of_row << 32 | cell_of_row, kind="stable")
        scope_starts = np.cumsum(sizes) - sizes
        joins_previous = (sizes <= _TINY_SCOPE) & (np.diff(scope_starts // _TINY_SCOPE, prepend=-1) == 0)
        opens_block = np.diff(cell_of_row[self._rows], prepend=0) != 0
        opens_block[scope_starts] = ~joins_previous
        self._block_starts = np.append(np.flatnonzero(opens_block), len(vectors))
        self._block_cells = cell_of_row[self._rows[self._block_starts[:-1]]]
        self._first_blocks = np.append(np.cumsum(opens_block)[scope_starts] - 1, len(self._block_cells))

    def search(
        self, vectors: np.ndarray, scopes: np.ndarray, k: int, threads: int, before: Before | None = None
    ) -> Neighbours:
        """The k nearest rows in each query's scope. Quickest when the queries are sorted by cell."""
        return self._search_in_order(np.argsort(scopes, kind="stable"), vectors, scopes, k, threads, before)

    def search_itself(self, k: int, threads: int) -> Neighbours:
        return self._search_in_order(self._rows, self._vectors, self._scopes, k, threads, None)

    def _search_in_order(
        self, order: np.ndarray, vectors: np.ndarray, scopes: np.ndarray, k: int, threads: int, before: Before | None
    ) -> Neighbours:
        rows = np.full((len(vectors), k), -1, dtype=np.int64)
        similarities = np.full((len(vectors), k), np.nan, dtype=np.float32)

        def search_share(share: slice) -> None:
            queries = order[share]
            rows[queries], similarities[queries] = self._search_sorted(
                vectors[queries], scopes[queries], k, before and Before(before.rows, before.queries[queries])
            )

        if len(self._rows) and k:
            map_in_threads(search_share, _shares(len(order), threads), threads)
        return Neighbours(rows, similarities)

    def _search_sorted(self, vectors: np.ndarray, scopes: np.ndarray, k: int, before: Before | None) -> Neighbours:
        from dupwatch.models.search.scanning import TopK

        def allowed(asking: np.ndarray, rows: np.ndarray) -> np.ndarray:
            in_scope = scopes[asking, None] == self._scopes[rows]
            return in_scope & (before.rows[rows] < before.queries[asking, None]) if before else in_scope

        best = TopK(vectors, k)
        visits = self._plan_visits(vectors, scopes)
        blocks, queries = visits >> 32, visits & 0xFFFFFFFF
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        for block, asking in zip(blocks[starts], np.split(queries, starts)[1:], strict=True):
            rows = self._rows[self._block_starts[block] : self._block_starts[block + 1]]
            shared = self._scopes[rows[0]] != self._scopes[rows[-1]]
            best.scan(asking, rows, self._vectors, self._inverse_norms, allowed if shared or before else None)
        rows, scores = best.result()
        return Neighbours(rows, np.clip(scores * inverse_norms(vectors)[:, None], -1, 1))

    def _plan_visits(self, vectors: np.ndarray, scopes: np.ndarray) -> np.ndarray:
        """Which queries scan which blocks, as sorted block << 32 | query."""
        places = np.minimum(np.searchsorted(self._scope_ids, scopes), len(self._scope_ids) - 1)
        known = self._scope_ids[places] == scopes
        in_cells = known & self._in_cells[places] & vectors.any(axis=1)  # Zeros would tie with every cell.
        whole = np.flatnonzero(known & ~in_cells)
        visits = [self._first_blocks[places[whole]] << 32 | whole]
        for place in np.unique(places[in_cells]):
            queries = np.flatnonzero(in_cells & (places == place))
            visits += [blocks << 32 | queries[asking] for asking, blocks in self._probe(vectors[queries], place)]
        return np.sort(np.concatenate(visits))

    def _probe(self, vectors: np.ndarray, place: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Queries and blocks. Only cells with rows of this scope count, and more of them if they hold few."""
        from dupwatch.models.search.scanning import score_tiles

        first, end = self._first_blocks[place : place + 2]
        cells = self._block_cells[first:end]
        wanted = ceil(_ROWS_TO_SCAN * len(cells) / self._scope_sizes[place])
        usual = min(len(cells), _MOST_PROBES, max(_FEWEST_PROBES, wanted))
        most = min(len(cells), usual * _PROBES_IF_UNDECIDED)
        margins = _UNDECIDED / inverse_norms(vectors)
        for part, scores in score_tiles(vectors, self._centroids[cells], self._centroid_scales[cells]):
            top = np.sort(np.partition(scores, -most, axis=1)[:, -most:], axis=1)
            floor = np.clip(top[:, -1] - margins[part], top[:, 0], top[:, -usual])
            asking, blocks = np.divmod(np.flatnonzero(scores >= floor[:, None]), len(cells))
            yield part.start + asking, first + blocks


def nearest_within(vectors: np.ndarray, scopes: np.ndarray | None = None, threads: int = 1) -> Neighbours:
    """The whole job in memory: each row's nearest other rows."""
    if scopes is None:
        scopes = np.zeros(len(vectors), dtype=np.int64)
    centroids = cells = None
    if count := cell_count(int(np.unique(scopes, return_counts=True)[1].max(initial=0))):
        centroids = fit_centroids(vectors, count, threads)
        cells = assign_cells(vectors, centroids, threads)
    found = Index(vectors, scopes, centroids, cells).search_itself(NEIGHBOURS + 1, threads)
    others = found.rows != np.arange(len(vectors))[:, None]
    others[others.all(axis=1), -1] = False  # Rows equal to this one have crowded it out of its own list.
    return Neighbours(*(column[others].reshape(-1, NEIGHBOURS) for column in found))


def _shares(count: int, threads: int) -> list[slice]:
    """Equal parts of bounded size, the same number for each thread."""
    parts = threads * max(1, ceil(count / (threads * _QUERIES_AT_ONCE)))
    size = max(256, ceil(count / parts))
    return [slice(start, start + size) for start in range(0, count, size)]
