"""Finds the pairs that a run would meet among labelled texts, so that models learn and are judged on those.

A stored text gets its neighbours from the collection. Completely labelled texts that are not stored are dealt
into make-believe collections of several sizes. Of any other text, the neighbours stay unknown.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.pipeline import candidate_pairs
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.learner import Examples
from dupwatch.models.search.index import (
    NEIGHBOURS,
    Before,
    Index,
    Neighbours,
    assign_cells,
    cell_count,
    fit_centroids,
    nearest_within,
)
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.record import DROPPED, TRAINING
from dupwatch.models.training.splits import NO_TEXTS, Split

# A model outlives the size that its collection has today, so it learns how density bears on a cosine.
_SCOPE_SIZES = (60_000, 30_000, 4_000, 100_000, 12_000, 500)
_FEWEST_FOR_SCOPES = 10_000  # Among fewer texts, every duplicate stands out as it would in no collection.
_EXACT_QUERIES = 5_000
_MOST_UNLABELLED_WEIGHT = 8
_WEIGHT_POWER = 0.75


class StoredTexts(NamedTuple):
    """The collection's distinct texts, as one model sees them."""

    hashes: np.ndarray
    scopes: np.ndarray
    vectors: np.ndarray
    places: np.ndarray  # How many items came before each.
    texts: Callable[[np.ndarray], list[str]]  # Of these rows.


class VectorProvider(Protocol):
    def vectors(self, model: Model, rows: np.ndarray) -> np.ndarray:
        """Of these rows of the labelled texts."""
        ...

    def stored_texts(self, model: Model) -> StoredTexts | None:
        """None if no labelled text is stored."""
        ...

    def all_stored_texts(self, model: Model) -> StoredTexts: ...


@dataclass(frozen=True, eq=False)
class MinedPairs:
    """Its corpus holds the labelled texts, then the unlabelled neighbours of the covered ones."""

    model: Model
    labels: LabelSet
    split: Split
    runtime: Runtime
    corpus: Corpus
    hashes: np.ndarray
    part: np.ndarray
    left: np.ndarray  # The candidates, whose two texts are always in one part.
    right: np.ndarray
    # By part. Neighbours in other parts cannot be used, so each unlabelled one that is left stands for more.
    unlabelled_weights: dict[int, float]

    @property
    def groups(self) -> np.ndarray:
        return np.r_[self.labels.groups, len(self.labels.texts) : len(self.corpus)]

    @property
    def families(self) -> np.ndarray:
        return np.r_[self.split.family, len(self.labels.texts) : len(self.corpus)]

    @property
    def covered(self) -> np.ndarray:
        return np.pad(self.labels.covered, (0, len(self.corpus) - len(self.labels.texts)))

    def candidates(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        inside = self.part[self.left] == part
        return self.left[inside], self.right[inside]

    def examples(self, part: int) -> Examples:
        """The part's labels, and its candidates whose truth follows from them."""
        labels, size, groups, covered = self.labels, len(self.corpus), self.groups, self.covered
        own = self.split.of_labels(labels) == part
        judged = (np.minimum(labels.left, labels.right) * size + np.maximum(labels.left, labels.right))[own]
        ones, others = self.candidates(part)
        known = (groups[ones] == groups[others]) | covered[ones] | covered[others]
        keys = np.union1d(judged, (ones * size + others)[known])
        left, right = np.divmod(keys, size)
        is_duplicate, labelled = groups[left] == groups[right], np.isin(keys, judged)
        is_duplicate[np.searchsorted(keys, judged)] = labels.is_duplicate[own]
        assert self.corpus.similarities is not None
        placed = ~np.isnan(self.corpus.similarities[:, 0])
        candidate = np.isin(keys, ones * size + others) & placed[left] & placed[right]

        # A run is measured by the item, so the many pairs of a crowd each count for less.
        crowd = np.bincount(np.r_[left, right], minlength=size)
        weights = np.minimum(crowd[left], crowd[right]) ** -_WEIGHT_POWER
        weights[self.families[left] != self.families[right]] *= self.unlabelled_weights[part]
        pairs = self.model.pairs(self.corpus, left, right, self.runtime)
        return Examples(pairs, is_duplicate, weights.astype(np.float32), labelled, candidate)


def mine_pairs(
    model: Model,
    labels: LabelSet,
    split: Split,
    parts: Sequence[int],
    provider: VectorProvider,
    runtime: Runtime,
    memory: Memory,
    barred: np.ndarray = NO_TEXTS,
    whole_lists: bool = False,
) -> MinedPairs:
    """Search for the texts of these parts. No unlabelled text whose hash is `barred` is brought in.

    With `whole_lists`, the neighbours of all stored texts come along, and not only those of the covered ones.
    """
    size = len(labels.texts)
    wanted = np.flatnonzero(np.isin(split.part, parts))
    vectors = np.zeros((size, model.dimensions), np.int8)
    vectors[wanted] = provider.vectors(model, wanted)
    found = Neighbours(np.full((size, NEIGHBOURS), -1), np.full((size, NEIGHBOURS), np.nan, np.float32))
    stored_texts = provider.stored_texts(model)
    places = np.full(size, -1) if stored_texts is None else places_in(stored_texts.hashes, labels.hashes)
    stored, loose = wanted[places[wanted] >= 0], wanted[places[wanted] < 0]

    near = nearest_within(vectors[loose], _synthetic_scopes(split, loose), runtime.threads)
    found.rows[loose] = np.where(near.rows >= 0, loose[near.rows], -1)
    found.similarities[loose] = near.similarities
    texts, hashes, part, similarities = labels.texts, labels.hashes, split.part, found.similarities.copy()
    similarities[~labels.covered | (labels.covered.sum() < _FEWEST_FOR_SCOPES)] = np.nan
    weights, times = dict.fromkeys(parts, 1.0), None

    if stored_texts is not None and len(stored):
        search = searcher(model, stored_texts, len(stored), runtime.threads)
        near = search(places[stored])
        similarities[stored] = found.similarities[stored] = near.similarities
        met = model.worth_scoring(near.similarities) & (labels.covered[stored, None] | whole_lists)
        outside = ~np.isin(stored_texts.hashes, np.r_[labels.hashes, barred])
        extra, hosts = _closest_hosts(near, met & outside[near.rows])
        texts, hashes = texts + stored_texts.texts(extra), np.r_[hashes, stored_texts.hashes[extra]]
        part, vectors = np.r_[part, part[stored[hosts]]], np.r_[vectors, stored_texts.vectors[extra]]
        times = np.append(stored_texts.places, np.nan)[np.r_[places, extra]]
        similarities = np.r_[similarities, search(extra).similarities]
        rows = found.rows[stored] = np.where(near.rows >= 0, places_in(hashes, stored_texts.hashes)[near.rows], -1)
        strangers = met & (np.r_[split.family, [-1] * (len(extra) + 1)][rows] != split.family[stored, None])
        usable = strangers & (np.r_[part, DROPPED][rows] == part[stored, None])
        for one in parts:
            own = part[stored] == one
            weights[one] = min((strangers[own].sum() + 1) / (usable[own].sum() + 1), _MOST_UNLABELLED_WEIGHT)

    padding = ((0, len(texts) - size), (0, 0))
    padded = Neighbours(np.pad(found.rows, padding, constant_values=-1), np.pad(found.similarities, padding))
    left, right = candidate_pairs(model, padded)
    inside = part[left] == part[right]
    corpus = Corpus(texts, vectors, similarities, times, memory=memory)
    return MinedPairs(model, labels, split, runtime, corpus, hashes, part, left[inside], right[inside], weights)


def places_in(haystack: np.ndarray, needles: np.ndarray) -> np.ndarray:
    """The first place of each needle, or -1."""
    if not len(haystack):
        return np.full(len(needles), -1)
    order = np.argsort(haystack, kind="stable")
    places = order[np.minimum(np.searchsorted(haystack[order], needles), len(order) - 1)]
    return np.where(haystack[places] == needles, places, -1)


def _synthetic_scopes(split: Split, rows: np.ndarray) -> np.ndarray:
    """A scope for each row: whole families of one part. Only the training part is cut up."""
    _, family, sizes = np.unique(split.family[rows], return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(sizes))
    sizes[family[split.part[rows] != TRAINING]] = 0
    ends = np.cumsum(np.tile(_SCOPE_SIZES, 1 + len(rows) // sum(_SCOPE_SIZES)))
    scope = np.empty(len(sizes), np.int64)
    scope[order] = np.searchsorted(ends, np.cumsum(sizes[order]))
    return np.where(split.part[rows] == TRAINING, scope[family], -1 - split.part[rows])


def searcher(model: Model, stored_texts: StoredTexts, queries: int, threads: int) -> Callable[[np.ndarray], Neighbours]:
    centroids = cells = None
    count = cell_count(int(np.unique(stored_texts.scopes, return_counts=True)[1].max()))
    if count and queries > _EXACT_QUERIES:
        centroids = fit_centroids(stored_texts.vectors, count, threads)
        cells = assign_cells(stored_texts.vectors, centroids, threads)
    index = Index(stored_texts.vectors, stored_texts.scopes, centroids, cells)

    def search(rows: np.ndarray) -> Neighbours:
        before = Before(stored_texts.places, stored_texts.places[rows]) if model.ranks_older else None
        found = index.search(stored_texts.vectors[rows], stored_texts.scopes[rows], NEIGHBOURS + 1, threads, before)
        others = np.argsort(found.rows == rows[:, None], axis=1, kind="stable")[:, :NEIGHBOURS]
        return Neighbours(*(np.take_along_axis(column, others, axis=1) for column in found))

    return search


def _closest_hosts(near: Neighbours, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chosen neighbour once, with the query that it is closest to."""
    order = np.argsort(-near.similarities[chosen], kind="stable")
    neighbours, first = np.unique(near.rows[chosen][order], return_index=True)
    return neighbours, np.nonzero(chosen)[0][order][first]
