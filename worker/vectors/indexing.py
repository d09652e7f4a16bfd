"""Builds search indexes from stored vectors, centroids and cells."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from dupwatch.models.model import Model
from dupwatch.models.search.index import Index, assign_cells
from dupwatch.worker.vectors.arrays import contains
from dupwatch.worker.vectors.segments import CELLS, CENTROIDS, VECTORS, Segment, Segments

# The most vectors that a search step holds at once. Past it, every shard must read and search each part.
PART_BYTES = 2 * 2**30


class Layout(NamedTuple):
    """How vectors are split into cells. Its version names both its centroids and its cells."""

    version: str
    centroids: np.ndarray


class Part(NamedTuple):
    keys: np.ndarray
    scopes: np.ndarray
    vectors: np.ndarray
    searcher: Index


def layout_version(model: Model, cells: int) -> str:
    return f"{'+'.join(model.vector_versions)}/{cells}"


def read_layout(segments: Segments, model: Model) -> Layout | None:
    stored = segments.of(CENTROIDS)
    version = stored[-1].version if stored else ""
    centroids = [segments.rows(segment)["vector"] for segment in stored if segment.version == version]
    if not stored or version != layout_version(model, sum(map(len, centroids))):
        return None
    return Layout(version, np.concatenate(centroids))


def read_cells(segments: Segments, layout: Layout | None, keys: np.ndarray) -> np.ndarray:
    """The cell of each sorted key, or -1."""
    cells = np.full(len(keys), -1, np.int32)
    if layout is not None:
        segments.look_up(segments.of(CELLS, [layout.version]), keys, cell=cells)
    return cells


def first_part(stored: Sequence[Segment], model: Model) -> Sequence[Segment]:
    """The leading segments, when all are cut into the fewest equal parts that fit in memory."""
    ends = np.cumsum([segment.size for segment in stored])
    return stored[: np.searchsorted(ends, ends[-1] / ceil(ends[-1] * model.dimensions / PART_BYTES)) + 1]


def vector_segments(segments: Segments, model: Model) -> list[Segment]:
    return segments.of(VECTORS, model.vector_versions)


def read_part(
    segments: Segments, model: Model, chosen: Sequence[Segment], only_scopes: np.ndarray | None = None
) -> Part:
    """Rows are in the order of their keys, so that ties fall alike however the segments are cut."""
    keys = segments.keys(chosen)
    scopes = np.zeros(len(keys), np.int64)
    vectors = np.zeros((len(keys), model.dimensions), np.int8)
    segments.look_up(chosen, keys, scope=scopes, vector=vectors)
    if only_scopes is not None and not (wanted := contains(only_scopes, scopes)).all():
        keys, scopes, vectors = keys[wanted], scopes[wanted], vectors[wanted]
    layout = read_layout(segments, model)
    if layout is None:
        return Part(keys, scopes, vectors, Index(vectors, scopes))
    cells = read_cells(segments, layout, keys)
    cells[cells < 0] = assign_cells(vectors[cells < 0], layout.centroids, 1)
    return Part(keys, scopes, vectors, Index(vectors, scopes, layout.centroids, cells))
