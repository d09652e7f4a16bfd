"""`linear` for tickets: learns in what order to list a ticket's older candidates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.model import TicketModel
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.search.index import NEIGHBOURS
from dupwatch.models.tickets.ranker import TERMS, Ranker
from dupwatch.models.training.calibration import wilson_lower_bound
from dupwatch.models.training.linear import FOLDS, CrossValidated, fit_metric
from dupwatch.models.training.mining import MinedPairs
from dupwatch.models.training.record import TRAINING
from dupwatch.models.training.splits import FEWEST_OTHERS

# How firmly each weight keeps to its prior. Nearness in time spans ten times the range of a cosine.
_STIFFNESS = np.where(np.array(TERMS) == "nearness_in_time", 10, 0.1)
_WHOLE, _TITLE, _LEARNT, _BIAS = map(TERMS.index, ("whole", "title", "learnt", "bias"))
_PAIRS_FOR_HALF_THE_METRIC = 100
_OVERRULING_PRECISION = 0.65
_ON_ODDS = np.array([8, 0.3])


class Lists(NamedTuple):
    """[ticket, candidate]"""

    older: np.ndarray
    shown: np.ndarray  # False for padding.
    same: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(cls, ranker: Ranker, corpus: Corpus, tickets: np.ndarray, older: np.ndarray, groups: np.ndarray) -> Lists:
        shown, terms = older >= 0, np.zeros((*older.shape, len(TERMS)), np.float32)
        terms[shown] = ranker.terms(corpus, tickets[np.nonzero(shown)[0]], older[shown])
        return cls(older, shown, shown & (groups[older] == groups[tickets, None]), terms)

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Of each ticket's first duplicate, from 1. Infinite if it is not among the candidates."""
        best = np.where(self.same, scores, -np.inf).max(axis=1, keepdims=True)
        return np.where(self.same.any(axis=1), 1 + (self.shown & ~self.same & (scores >= best)).sum(axis=1), np.inf)


def fit_order(lists: Lists, prior: np.ndarray) -> np.ndarray:
    """The weights under which a draw from each list is likeliest to be a duplicate. It needs no "different" label."""
    _, shown, same, terms = (column[lists.same.any(axis=1)] for column in lists)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(np.where(shown, terms @ weights, -np.inf), axis=1)
        right = (shares * same).sum(axis=1, keepdims=True) + 1e-30
        slope = np.einsum("tc,tcw->w", shares - shares * same / right, terms)
        return _STIFFNESS @ (weights - prior) ** 2 / 2 - np.log(right).sum(), slope + _STIFFNESS * (weights - prior)

    return minimize(loss, prior, jac=True).x


def train_ranker(start: TicketModel, mined: MinedPairs) -> tuple[CrossValidated, np.ndarray]:
    """Also gives `first_duplicates` as held out. The folds are spans of time, and a family is in that of its oldest."""
    corpus, judged = mined.corpus, mined.examples(TRAINING)
    duplicates, judged = judged.take(judged.is_duplicate), judged.take(judged.labelled)
    tickets, older = older_lists(mined)
    lists, meanings = (
        Lists.of(start.ranker, corpus, tickets, older, mined.groups),
        start.ranker.meanings(corpus.vectors),
    )
    fold = _folds(mined)

    def fitted(held: int) -> Ranker:
        weights = fit_order(Lists(*(column[fold[tickets] != held] for column in lists)), start.ranker.weights)
        known = duplicates.take(fold[duplicates.pairs.left] != held)
        # The learnt metric takes over from the encoder's own as the duplicates grow in number.
        share = len(known) / (len(known) + _PAIRS_FOR_HALF_THE_METRIC)
        weights[_LEARNT] = share * weights[[_WHOLE, _TITLE]].sum()
        weights[[_WHOLE, _TITLE]] *= 1 - share
        return replace(start.ranker, weights=weights, metric=fit_metric(meanings, known.pairs, known.weights))

    logits, ranks = np.zeros(len(judged)), np.full(len(mined.labels.texts), np.inf)
    for held in range(FOLDS):
        ranker, own, listed = fitted(held), fold[judged.pairs.left] == held, fold[tickets] == held
        logits[own] = ranker.logits(corpus, judged.pairs.left[own], judged.pairs.right[own])
        tried = Lists.of(ranker, corpus, tickets[listed], older[listed], mined.groups)
        ranks[tickets[listed]] = tried.ranks(tried.terms @ ranker.weights)

    # A history names only tickets that have duplicates, and so says nothing of the odds.
    slope, bias = 1.0, 0.0
    if two_sided := (~judged.is_duplicate).sum() >= FEWEST_OTHERS:
        terms = np.column_stack([logits, np.ones(len(logits))])
        slope, bias = fit_logistic(terms, judged.is_duplicate, terms[:, 1], np.array([1, 0]), _ON_ODDS).coefficients
    ranker = fitted(-1)
    model = replace(start, ranker=replace(ranker, weights=slope * ranker.weights + bias * np.eye(len(TERMS))[_BIAS]))
    lenient = replace(model, ranker=replace(model.ranker, strict=False))
    held_out, unheld = (
        one.from_logits(slope * logits + bias, corpus, judged.pairs.left, judged.pairs.right, mined.runtime)
        for one in (model, lenient)
    )
    freed = judged.is_duplicate[(unheld >= model.threshold) & (held_out < model.threshold)]
    if two_sided and wilson_lower_bound(freed.sum(), np.array(len(freed)), z=1) >= _OVERRULING_PRECISION:
        model, held_out = lenient, unheld
    return CrossValidated(model, judged, held_out), ranks


def first_duplicates(mined: MinedPairs) -> np.ndarray:
    """For each labelled text, the rank of its first older duplicate by the model that the pairs were mined with."""
    tickets, older = older_lists(mined)
    shown, scores = older >= 0, np.zeros(older.shape)
    scores[shown] = mined.model.score(mined.corpus, tickets[np.nonzero(shown)[0]], older[shown], mined.runtime)
    ranks = np.full(len(mined.labels.texts), np.inf)
    ranks[tickets] = Lists(older, shown, shown & (mined.groups[older] == mined.groups[tickets, None]), scores).ranks(
        scores
    )
    return ranks


def older_lists(mined: MinedPairs) -> tuple[np.ndarray, np.ndarray]:
    """The stored tickets that have an older duplicate, and their older candidates, padded with -1."""
    places, size = _places(mined), len(mined.labels.texts)
    oldest = np.full(size, np.inf)
    np.fmin.at(oldest, mined.labels.groups, places[:size])
    tickets = np.flatnonzero(places[:size] > oldest[mined.labels.groups])
    newer = np.where(places[mined.left] > places[mined.right], mined.left, mined.right)
    wanted = np.flatnonzero(np.isin(newer, tickets) & ~np.isnan(places[mined.left] + places[mined.right]))
    wanted = wanted[np.argsort(newer[wanted], kind="stable")]
    columns = np.arange(len(wanted)) - np.searchsorted(newer[wanted], newer[wanted])
    older = np.full((len(tickets), max(NEIGHBOURS, columns.max(initial=0) + 1)), -1)
    older[np.searchsorted(tickets, newer[wanted]), columns] = (mined.left + mined.right - newer)[wanted]
    return tickets, older


def _places(mined: MinedPairs) -> np.ndarray:
    return np.full(len(mined.corpus), np.nan) if mined.corpus.places is None else mined.corpus.places


def _folds(mined: MinedPairs) -> np.ndarray:
    size, family = len(mined.labels.texts), mined.split.family
    began = np.full(size, np.inf)
    np.fmin.at(began, family, _places(mined)[:size])
    order = np.lexsort((family, began[family]))
    fold = np.empty(size, int)
    fold[order] = np.arange(size) * FOLDS // size
    return np.pad(fold[family], (0, len(mined.corpus) - size))
