"""Labelled pairs as lessons for an encoder: how they are batched, and what a batch teaches."""

from typing import NamedTuple

import numpy as np

from dupwatch.models.base.components import components
from dupwatch.models.search.index import assign_cells

_BOUNDARY = 0.8  # Duplicates are taught a cosine above this, and other labelled pairs one below.
_BOUNDARY_SHARPNESS = 20
_RANKING_SHARPNESS = 15
_RANKING_WEIGHT = 0.3
_TOPICS_PER_BATCH = 4
_MOST_TOPICS = 16_384


class LabelledPairs(NamedTuple):
    """`left` and `right` are rows of a list of texts."""

    left: np.ndarray
    right: np.ndarray
    duplicate: np.ndarray

    def take(self, chosen: np.ndarray) -> LabelledPairs:
        return LabelledPairs(*(column[chosen] for column in self))

    def compact(self) -> tuple[np.ndarray, LabelledPairs]:
        """The rows that occur, and the same pairs as places among those rows."""
        rows, places = np.unique(np.concatenate([self.left, self.right]), return_inverse=True)
        left, right = places.reshape(2, -1)
        return rows, LabelledPairs(left, right, self.duplicate.astype(bool))

    def groups(self, texts: int) -> np.ndarray:
        """A number for each text, shared by texts that a chain of duplicates joins."""
        left, right, _ = self.take(self.duplicate)
        return components(texts, left, right)


def hard_batches(vectors: np.ndarray, size: int, random: np.random.Generator, threads: int) -> list[np.ndarray]:
    """Batches of pairs on a few topics each, so that batch mates are hard negatives. An int8 row per pair."""
    order = random.permutation(len(vectors))
    topics = vectors[order[: min(_MOST_TOPICS, 1 + len(order) * _TOPICS_PER_BATCH // size)]]
    order = order[np.argsort(assign_cells(vectors, topics, threads)[order], kind="stable")]
    return [order[start : start + size] for start in random.permutation(np.arange(0, len(order), size))]


def loss_gradient(vectors: np.ndarray, pairs: LabelledPairs, groups: np.ndarray) -> np.ndarray:
    """For the vectors of one batch, of any length: the gradient of two losses, up to a factor each.

    Ranking: a text is nearer to each of its duplicates than to the rest of the batch (a softmax).
    Boundary: one cosine parts the labelled duplicates from the other labelled pairs (a logistic).
    """
    scales = 1 / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    directions = vectors * scales
    cosines = directions @ directions.T
    same = groups[:, None] == groups
    weights = np.exp(_RANKING_SHARPNESS * (cosines - 1))
    rivals = weights * ~same
    rivalry = rivals.sum(axis=1, keepdims=True) + 1e-20

    np.fill_diagonal(same, False)
    texts, mates = np.nonzero(same)
    missed = rivalry[texts, 0] / (rivalry[texts, 0] + weights[texts, mates]) / np.bincount(texts)[texts]
    pull = _RANKING_WEIGHT * np.bincount(texts, missed, len(vectors)).astype(np.float32)
    slopes = rivals * (pull[:, None] / rivalry)
    slopes[texts, mates] = -_RANKING_WEIGHT * missed

    labelled = pairs.left, pairs.right
    slopes[labelled] += 1 / (1 + np.exp(_BOUNDARY_SHARPNESS * (_BOUNDARY - cosines[labelled]))) - pairs.duplicate
    gradient = (slopes + slopes.T) @ directions
    return (gradient - directions * (gradient * directions).sum(axis=1, keepdims=True)) * scales
