"""Nearest neighbours by cosine, within scopes."""

from typing import NamedTuple

import numpy as np

from models.vectors import unit

NEIGHBOURS = 20


class Neighbours(NamedTuple):
    rows: np.ndarray
    similarities: np.ndarray


def cell_count(largest_scope: int) -> int:
    return 0


def fit_centroids(sample: np.ndarray, cells: int, threads: int) -> np.ndarray:
    return sample[:cells]


def assign_cells(vectors: np.ndarray, centroids: np.ndarray, threads: int) -> np.ndarray:
    return (unit(vectors) @ unit(centroids).T).argmax(axis=1).astype(np.int32)


class Index:
    def __init__(
        self,
        vectors: np.ndarray,
        scopes: np.ndarray,
        centroids: np.ndarray | None = None,
        cells: np.ndarray | None = None,
    ) -> None:
        self._vectors, self._scopes = vectors, scopes

    def search(self, vectors: np.ndarray, scopes: np.ndarray, k: int, threads: int) -> Neighbours:
        import faiss

        faiss.omp_set_num_threads(threads)
        rows = np.full((len(vectors), k), -1, dtype=np.int64)
        similarities = np.full((len(vectors), k), np.nan, dtype=np.float32)
        for scope in np.intersect1d(scopes, self._scopes):
            members, queries = np.flatnonzero(self._scopes == scope), np.flatnonzero(scopes == scope)
            count = min(k, len(members))
            found, places = faiss.knn(
                unit(vectors[queries]), unit(self._vectors[members]), count, faiss.METRIC_INNER_PRODUCT
            )
            rows[queries, :count], similarities[queries, :count] = members[places], found
        return Neighbours(rows, similarities)


def nearest_within(vectors: np.ndarray, scopes: np.ndarray | None = None, threads: int = 1) -> Neighbours:
    if scopes is None:
        scopes = np.zeros(len(vectors), dtype=np.int64)
    found = Index(vectors, scopes).search(vectors, scopes, NEIGHBOURS + 1, threads)
    others = np.argsort(found.rows == np.arange(len(vectors))[:, None], axis=1, kind="stable")[:, :NEIGHBOURS]
    return Neighbours(*(np.take_along_axis(column, others, axis=1) for column in found))
