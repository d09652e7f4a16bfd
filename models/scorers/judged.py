"""Scores the undecided pairs again, with what the judge makes of them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dupwatch.models.base.logistic import log_odds
from dupwatch.models.judge import network
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers.builtin import are_tickets, rival_cosines
from dupwatch.models.scorers.features import RIVALS, are_alone, distance_ratio, ranks, rivals
from dupwatch.models.text.cleaning import without_shared_sentences
from dupwatch.models.text.language import ENGLISH

# The judge reads a pair whose quick score reaches this, if one text is among the other's nearest so many.
LEAST_SCORE, NEAREST = 0.25, 3
_LEAST_SCORE_ALONE = 0.01  # With no neighbours known, as in `score`, there are few pairs and much to gain.
_PAIRS_TO_ADAPT_TO = 1_000
_SHIFTS = np.arange(21) / 10  # Never below the strictest collection that was fitted on: a sample is biased that way.
_SHIFT_SPREAD = 0.5  # Of the prior, so that a few pairs hardly move the odds.


class Weights(NamedTuple):
    """Printed by benchmarks/fit_judge.py. Each list ends with the intercepts for a run and for a lone pair."""

    unread: list[float]  # In the order of `quick_terms`.
    read: list[float]  # The same, after the judge's two margins.


FITTED = Weights(
    unread=[0.365, -1.169, 0.844, -1.883, 0.112], read=[0.234, -0.078, 0.409, -0.68, -0.562, -1.112, 0.063]
)


@dataclass(frozen=True)
class Judge:
    unread: list[float] = field(default_factory=lambda: FITTED.unread)
    read: list[float] = field(default_factory=lambda: FITTED.read)
    shift: float = 0  # In log-odds: how much more often than usual this collection's near neighbours are duplicates.

    def asked(self, pairs: Pairs, quick: np.ndarray) -> np.ndarray:
        return are_readable(pairs) & are_undecided(pairs, quick, self.shift)

    def rescore(self, pairs: Pairs, quick: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one batch: the probabilities, and the judge's margins, which are NaN where it was not asked."""
        terms, readable = quick_terms(pairs, quick), are_readable(pairs)
        margins = read_pairs(pairs, self.asked(pairs, quick))
        logits = np.where(
            np.isnan(margins[:, 0]), _logits(terms, self.unread), _logits(np.c_[margins, terms], self.read)
        )
        logits += self.shift * terms[:, -2]
        return np.where(readable, expit(logits), quick), margins

    def adapted(self, pairs: Pairs, quick: np.ndarray) -> Judge:
        """To a collection, from a sample of its candidates.

        Close neighbours are a popular question in one collection and a family of templates in another. How often
        the judge agrees with them tells which: the shift is the likeliest change of the prior odds.
        """
        asked = are_readable(pairs) & are_undecided(pairs, quick)
        asked &= np.cumsum(asked) <= _PAIRS_TO_ADAPT_TO
        terms, margins = quick_terms(pairs, quick)[asked], read_pairs(pairs, asked)[asked]
        before, after = _logits(terms, self.unread), _logits(np.c_[margins, terms], self.read)
        gains = np.logaddexp(0, after + _SHIFTS[:, None]) - np.logaddexp(0, before + _SHIFTS[:, None])
        return replace(self, shift=float(_SHIFTS[np.argmax(gains.sum(axis=1) - (_SHIFTS / _SHIFT_SPREAD) ** 2 / 2)]))


def quick_terms(pairs: Pairs, quick: np.ndarray) -> np.ndarray:
    others = rivals(pairs)[:, :, :RIVALS].mean(axis=2)
    alone = are_alone(pairs)
    crowding = np.where(alone, 0, np.fmin(others[:, 0], others[:, 1]))
    standing_out = distance_ratio(pairs.cosines, rival_cosines(pairs))
    return np.column_stack([log_odds(quick), standing_out, crowding, ~alone, alone])


def are_readable(pairs: Pairs) -> np.ndarray:
    """Short English texts that are not the same words in the same order."""
    words, parsed = pairs.alignment, pairs.parsed
    differ = words.missing_counts.any(axis=(0, 2)) | words.reorderings.any(axis=1)
    english = ((parsed.language[pairs.rows] == ENGLISH) & (parsed.options[pairs.rows] == 0)).all(axis=1)
    return english & differ & ~are_tickets(pairs)


def are_undecided(pairs: Pairs, quick: np.ndarray, shift: float = 0) -> np.ndarray:
    alone = are_alone(pairs)
    likely = log_odds(quick) + shift >= log_odds(np.array(LEAST_SCORE))
    return np.where(alone, quick >= _LEAST_SCORE_ALONE, likely & (ranks(pairs) < NEAREST))


def read_pairs(pairs: Pairs, asked: np.ndarray) -> np.ndarray:
    margins = np.full((len(pairs), 2), np.nan, np.float32)
    margins[asked] = network.margins(as_read(pairs, asked), pairs.corpus.memory, pairs.runtime)
    return margins


def as_read(pairs: Pairs, asked: np.ndarray) -> list[tuple[str, str]]:
    """The shorter text is the premise: a longer one that adds something then does not follow from it."""
    texts = []
    for both in pairs.parsed.cleaned[pairs.rows[asked]]:
        own = (text[:1].upper() + text[1:] for text in without_shared_sentences(*both))
        premise, hypothesis = sorted(own, key=lambda text: (len(text), text))
        texts.append((premise, hypothesis))
    return texts


def _logits(terms: np.ndarray, weights: list[float]) -> np.ndarray:
    return (terms * weights).sum(axis=1)
