"""The kernel of search: int8 matrix products, fed to one heap of best rows per query.

The products are whole numbers, so a cosine does not depend on what else was in the same product.
"""

from collections.abc import Callable, Iterator
from functools import cache

import faiss
import numpy as np
from onnxruntime import InferenceSession

from dupwatch.models.base.graphs import FUSED, UNSIGNED_ZERO, Graph, right_side, unsigned

_MEMBERS_AT_ONCE = 1024
_SCORES_AT_ONCE = 1 << 17  # They stay in the processor's cache between the product and the heaps.
_LAST_ROW = 1 << 62  # Among ties the heaps prefer the highest id, and we the lowest row.


def score_tiles(
    queries: np.ndarray, members: np.ndarray, inverse_norms: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Some queries at a time, their cosines with all members, each times the query's own length."""
    levels, zero = right_side(members)
    feed = {"members": levels, "zero": np.asarray(zero), "inverse_norms": inverse_norms}
    session = _product(levels.dtype.name)
    size = max(128, _SCORES_AT_ONCE // len(members))
    for start in range(0, len(queries), size):
        part = slice(start, start + size)
        yield part, session.run(None, feed | {"queries": unsigned(queries[part])})[0]


class TopK:
    """The k best rows that each query has been shown so far. For one thread."""

    def __init__(self, queries: np.ndarray, k: int) -> None:
        faiss.omp_set_num_threads(1)
        self._queries = queries
        self._heaps = faiss.ResultHeap(len(queries), k, keep_max=True)

    def scan(
        self,
        asking: np.ndarray,
        rows: np.ndarray,
        vectors: np.ndarray,
        inverse_norms: np.ndarray,
        allowed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """Shows vectors[rows] to the queries numbered in `asking`, or only where allowed(queries, rows)."""
        queries = self._queries.take(asking, axis=0)
        for start in range(0, len(rows), _MEMBERS_AT_ONCE):
            shown = rows[start : start + _MEMBERS_AT_ONCE]
            ids = _LAST_ROW - shown
            for part, scores in score_tiles(queries, vectors.take(shown, axis=0), inverse_norms[shown]):
                if allowed is not None:
                    scores[~allowed(asking[part], shown)] = -np.inf
                self._heaps.add_result_subset(asking[part], scores, ids)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows, best first and padded with -1, and their scores, padded with NaN."""
        self._heaps.finalize()
        found = self._heaps.I >= 0
        return np.where(found, _LAST_ROW - self._heaps.I, -1), np.where(found, self._heaps.D, np.nan)


@cache
def _product(member_type: str) -> InferenceSession:
    graph = Graph()
    scores = graph.node(
        "MatMulIntegerToFloat",
        graph.input("queries", np.uint8, ["queries", "dimensions"]),
        graph.node("Transpose", graph.input("members", member_type, ["members", "dimensions"])),
        np.float32(1),
        graph.input("inverse_norms", np.float32, ["members"]),
        UNSIGNED_ZERO,
        graph.input("zero", member_type, []),
        domain=FUSED,
    )
    return graph.session(scores)
