"""How likely two tickets are to be duplicates, from their vectors and their places in time."""

from dataclasses import dataclass, field, replace

import numpy as np

from dupwatch.models.base.archive import Archived, nothing
from dupwatch.models.base.vectors import quantise, unit
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.search.index import fit_centroids
from dupwatch.models.tickets.siblings import count_chores
from dupwatch.models.tickets.vectors import Views

TERMS = ("whole", "title", "words", "spelling", "nearness_in_time", "near_everything", "learnt", "bias")
# Printed by benchmarks/fit_tickets.py, in the order of TERMS.
FITTED = (6.7, 1.75, 1.25, 1.78, 0.38, -3.97, 0, -6.11)

_PAIRS_AT_ONCE = 8192
_FAITH_IN_NO_MEAN = 50  # Tickets. The mean of a few is mostly their own content.
_TOPICS, _TICKETS_A_TOPIC, _NEAREST_TOPICS = 128, 16, 4
_HEAD_START = 100  # Places, or the first tickets would all seem far apart.
_USUAL_NEARNESS = 2.0  # Of a likely pair. It stands in where time is unknown, or says nothing.
_CHORES_OF_PLANNED_WORK = 0.25
_CLEARLY = 4  # Standard errors.


@dataclass(frozen=True, eq=False)
class Ranker(Archived):
    term_counts: np.ndarray
    weights: np.ndarray = field(default_factory=lambda: np.array(FITTED))
    # From a sample of the collection:
    means: np.ndarray = field(default_factory=nothing)  # Of the wholes, and of the titles.
    topics: np.ndarray = field(default_factory=nothing)
    usual_commonness: float = 0
    timed: bool = False
    plans_work: bool = False  # There a ticket that reads like an older one is more often its follow-up.
    # From labels:
    metric: np.ndarray = field(default_factory=nothing)
    strict: bool = True  # False once labels have shown that the tracker's chores are duplicates too.

    def logits(self, corpus: Corpus, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (self.terms(corpus, left, right) * self.weights).sum(axis=1)

    def terms(self, corpus: Corpus, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        terms = np.ones((len(left), len(TERMS)), np.float32)
        for start in range(0, len(left), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            rows, sides = np.unique([left[part], right[part]], return_inverse=True)
            views, (one, other) = self._centred(corpus.vectors[rows]), sides
            learnt = unit(self.meanings(corpus.vectors[rows]) @ self.metric.astype(float)) if len(self.metric) else None
            cosines = [
                0 if view is None else np.einsum("ij,ij->i", view[one], view[other]) for view in (*views, learnt)
            ]
            commonness = self._commonness(views.whole) - self.usual_commonness
            nearness = _nearness(corpus, left[part], right[part]) if self.timed else 0
            for place, term in enumerate([*cosines[:4], nearness, commonness[one] + commonness[other], cosines[4]]):
                terms[part, place] = term
        return terms

    def meanings(self, vectors: np.ndarray) -> np.ndarray:
        """What a metric is learnt on."""
        views = self._centred(vectors)
        return unit(views.whole + views.title / 2)

    def adapted(self, sample: Corpus, nearest: np.ndarray, threads: int) -> Ranker:
        """`nearest` has each ticket's nearest other row, or -1."""
        views = Views.of(sample.vectors)
        sums = np.stack([views.whole.sum(axis=0), views.title.sum(axis=0)])
        ranker = replace(self, means=sums / (len(sample) + _FAITH_IN_NO_MEAN), timed=_is_timed(sample, nearest))
        chores = count_chores(sample.texts) / (len(sample) + _FAITH_IN_NO_MEAN)
        ranker = replace(ranker, plans_work=chores >= _CHORES_OF_PLANNED_WORK)
        if (topics := min(len(sample) // _TICKETS_A_TOPIC, _TOPICS)) < 2 * _NEAREST_TOPICS:
            return ranker
        wholes = ranker._centred(sample.vectors).whole
        ranker = replace(ranker, topics=unit(fit_centroids(quantise(wholes), topics, threads)).astype(np.float16))
        return replace(ranker, usual_commonness=float(ranker._commonness(wholes).mean()))

    def _centred(self, vectors: np.ndarray) -> Views:
        """What all of a tracker's tickets share counts for nothing."""
        views = Views.of(vectors)
        if not len(self.means):
            return views
        return views._replace(whole=unit(views.whole - self.means[0]), title=unit(views.title - self.means[1]))

    def _commonness(self, wholes: np.ndarray) -> np.ndarray:
        """High for a ticket that is near many others."""
        if not len(self.topics):
            return np.zeros(len(wholes))
        # In float64, so that no digit depends on the other rows of the product.
        return np.sort(wholes @ self.topics.T.astype(float), axis=1)[:, -_NEAREST_TOPICS:].mean(axis=1)


def _nearness(corpus: Corpus, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By the share of the earlier tickets that came between the two."""
    if corpus.places is None:
        return np.zeros(len(left))
    one, other = corpus.places[left], corpus.places[right]
    return np.nan_to_num(np.log((np.maximum(one, other) + _HEAD_START) / (np.abs(one - other) + 1)) - _USUAL_NEARNESS)


def _is_timed(sample: Corpus, nearest: np.ndarray) -> bool:
    """Whether alike tickets come closer together than chance has it. In a file of no order they do not."""
    rows = np.flatnonzero(nearest >= 0)
    if len(rows) < 2:
        return False
    shuffled = np.random.default_rng(0).permutation(nearest[rows])
    gains = _nearness(sample, rows, nearest[rows]) - _nearness(sample, rows, shuffled)
    return bool(gains.mean() * len(rows) ** 0.5 > _CLEARLY * gains.std())
