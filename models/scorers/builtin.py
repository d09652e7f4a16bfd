"""The quick score, which needs no labels: small logistic models over cosines and words."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.names import is_static
from dupwatch.models.encoders.table import is_untrained
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import (
    POSSIBLE_SHARE,
    Difference,
    hold_back,
    missing_words,
    weights_of_words,
    word_differences,
)
from dupwatch.models.scorers.features import RIVALS, are_alone, comparable_cosines, distance_ratio, rivals
from dupwatch.models.text.language import FOREIGN, SYLLABIC
from dupwatch.models.text.tables import Tables
from dupwatch.models.text.words import Role

THRESHOLD = 0.5
_POSSIBLE = THRESHOLD * POSSIBLE_SHARE
_FILE = "weights.json"

# Printed by benchmarks/fit_builtin.py, in the order of `meaning_terms` and `spelling_terms`.
_MEANING = {
    "accurate": [-13.05, 12.54, -0.57, 0.64, -0.09, -0.3],
    "fast": [-7.16, 5.48, -0.92, 0.6, -0.33, -0.2],
    "untrained": [-5.9, 11.68, 0.72, 0.34, -0.64, -0.16],
    "multilingual": [-15.51, 14.07, -0.6, 0.95, -0.1, 0.14],
}
_WORDING = [-7.62, 0.79, -1.57, 0.94, -0.88]  # The rest of the line for "untrained", in the order of `wording_terms`.
_ALPHABETIC = [-0.93, 2.48, 0.01, -2.69]
_SYLLABIC = [-3.52, 13.15, -2.14, -3.87]
# Printed by benchmarks/fit_languages.py, in the order of `mixed_terms`.
_MIXED = {"plain": [-1.35, 3.06, -0.66, -2.3, 4.34], "whitened": [-6.59, 1.24, -0.38, -2.43, 12.62]}
# Added to their log-odds. They are fitted on sets in which half of the pairs are duplicates and few are near misses.
_ALONE, _IN_A_RUN = -1, -2

_USUAL_RIVAL = 0.6  # Stands in where a text's neighbours are unknown.
_RIVAL_RANGE = (0.55, 0.9)
_VARIANTS = 0.9  # When even the last neighbour is this close, the neighbours are variants and not rivals.

_SAME_WORDS, _SAME_KEY_WORDS = 0.9, THRESHOLD + 0.01
# Tickets rarely repeat each other word for word. From the mean of meaning and spelling to a probability:
_TICKET_CURVE = ((0, 0.45, 0.7, 0.75, 1), (0, _POSSIBLE, 0.3, THRESHOLD, 0.95))
_TICKET_CHARACTERS = 300


@dataclass(frozen=True)
class BuiltinScorer:
    meaning: list[float]
    alphabetic: list[float]
    syllabic: list[float]
    mixed: list[float] | None = None  # For other languages, with a multilingual encoder.
    wording: list[float] | None = None  # Added to `meaning`, where the cosine says little.
    kind = "builtin"
    trusted_from: ClassVar[Mapping[str, float]] = {}

    def predict(self, pairs: Pairs) -> np.ndarray:
        return pairs.in_batches(self._predict_batch)

    def as_feature(self, pairs: Pairs) -> np.ndarray:
        """As trained scorers take it: low for any look-alike."""
        return pairs.in_batches(lambda batch: hold_back(self.predict(batch), word_differences(batch) > 0, THRESHOLD))

    def files(self) -> dict[str, bytes]:
        return {_FILE: json.dumps(asdict(self)).encode()}

    def _predict_batch(self, pairs: Pairs) -> np.ndarray:
        probabilities = self._by_meaning(pairs)
        languages = pairs.parsed.language[pairs.rows]
        spelt = (pairs.mix.meaning == 0).any(axis=1) | (languages >= FOREIGN).all(axis=1)
        is_long, tickets = _are_long(pairs), are_tickets(pairs) & ~spelt
        if spelt.any():
            probabilities[spelt] = self._by_spelling(pairs.take(spelt))
        if tickets.any():
            as_questions = np.where(is_long, 0, probabilities)[tickets]
            probabilities[tickets] = np.maximum(_as_tickets(pairs.take(tickets)), as_questions)

        kinds = word_differences(pairs)
        least = np.where(kinds > 0, _POSSIBLE * _is_near_miss(pairs, kinds), _least_for_same_words(pairs))
        # Lifted rather than replaced, so that the order among such pairs survives.
        return np.maximum(probabilities, least + 0.04 * probabilities)

    def _by_meaning(self, pairs: Pairs, cosines: np.ndarray | None = None) -> np.ndarray:
        if self.wording is None:
            return _logistic(meaning_terms(pairs, cosines), self.meaning)
        return _logistic(np.c_[meaning_terms(pairs, cosines), wording_terms(pairs)], self.meaning + self.wording)

    def _by_spelling(self, pairs: Pairs) -> np.ndarray:
        terms = spelling_terms(pairs)
        syllabic = (pairs.parsed.language[pairs.rows] == SYLLABIC).all(axis=1)
        spelling = np.where(syllabic, _logistic(terms, self.syllabic), _logistic(terms, self.alphabetic))
        # A multilingual encoder has a say too, with spelling taken out of the cosine again.
        of_meaning, of_spelling, common = (np.sqrt(share.prod(axis=1)) for share in pairs.mix)
        cosines = (pairs.cosines - common - of_spelling * pairs.ngram_cosines) / np.maximum(of_meaning, 0.1)
        meaning = self._by_meaning(pairs, np.minimum(cosines, 1))
        mixed = (meaning + spelling) / 2
        if self.mixed is not None:
            mixed = expit((mixed_terms(pairs) * self.mixed).sum(axis=1) + np.where(are_alone(pairs), _ALONE, _IN_A_RUN))
        # In an alphabet either is enough: a translation shares no spelling.
        either = np.maximum.reduce([meaning, spelling, mixed])
        return np.where(of_meaning > 0, np.where(syllabic, mixed, either), spelling)


def for_model(encoder: Encoder, tables: Tables) -> BuiltinScorer:
    family = "multilingual" if encoder.multilingual else "accurate"
    if is_static(encoder.name):
        family = "untrained" if is_untrained(encoder) else "fast"
    mixed = _MIXED["whitened" if tables.rescaling.whitens else "plain"] if family == "multilingual" else None
    return BuiltinScorer(_MEANING[family], _ALPHABETIC, _SYLLABIC, mixed, _WORDING if family == "untrained" else None)


def restore(files: dict[str, bytes]) -> BuiltinScorer:
    return BuiltinScorer(**json.loads(files[_FILE]))


def are_tickets(pairs: Pairs) -> np.ndarray:
    return _are_long(pairs) | pairs.parsed.has_body[pairs.rows].any(axis=1)


def _are_long(pairs: Pairs) -> np.ndarray:
    return pairs.parsed.length[pairs.rows].max(axis=1) > _TICKET_CHARACTERS


def meaning_terms(pairs: Pairs, cosines: np.ndarray | None = None) -> np.ndarray:
    words = pairs.alignment
    cosines = comparable_cosines(pairs) if cosines is None else cosines
    longest = np.maximum(words.lengths.max(axis=1), 1)
    return np.column_stack(
        [
            np.ones(len(pairs)),
            cosines,
            distance_ratio(cosines, rival_cosines(pairs)),
            np.log(np.clip(words.lengths.min(axis=1), 4, 16)),
            np.minimum(words.total(words.novel[words.trait("capital", words.novel)]).max(axis=1), 2),
            # A word put into a text that is otherwise the same was put there on purpose.
            words.total(words.novel).any(axis=1) * words.shared_ends.sum(axis=1) / longest,
        ]
    )


def wording_terms(pairs: Pairs) -> np.ndarray:
    words, (weight, _, rarest_missing) = pairs.alignment, weights_of_words(pairs)
    return np.column_stack(
        [
            rival_cosines(pairs),
            words.shared_ends.sum(axis=1) / np.maximum(words.lengths.max(axis=1), 1),
            rarest_missing.max(axis=1),
            np.log1p(np.minimum(weight.min(axis=1), 6)),
            np.minimum(words.missing_counts[Role.ASKING].min(axis=1), 3),
        ]
    )


def spelling_terms(pairs: Pairs) -> np.ndarray:
    weight, missing, _ = weights_of_words(pairs)
    shares = np.divide(missing, weight, out=np.ones(weight.shape), where=weight > 0)
    return np.column_stack([np.ones(len(pairs)), pairs.ngram_cosines, shares.min(axis=1), shares.max(axis=1)])


def mixed_terms(pairs: Pairs) -> np.ndarray:
    return np.column_stack([spelling_terms(pairs), comparable_cosines(pairs)])


def _logistic(terms: np.ndarray, weights: list[float]) -> np.ndarray:
    return expit((terms * weights).sum(axis=1))


def rival_cosines(pairs: Pairs) -> np.ndarray:
    others = rivals(pairs)
    means = np.where(others[:, :, -1] < _VARIANTS, others[:, :, :RIVALS].mean(axis=2), _USUAL_RIVAL)
    return np.clip(means.mean(axis=1), *_RIVAL_RANGE)


def _as_tickets(pairs: Pairs) -> np.ndarray:
    # Long texts' vectors hold some spelling already. Topping it up gives meaning and spelling equal shares.
    extra = np.maximum(1 - 2 * np.sqrt(pairs.mix.spelling.prod(axis=1)), 0)
    return np.interp((comparable_cosines(pairs) + extra * pairs.ngram_cosines) / (1 + extra), *_TICKET_CURVE)


def _least_for_same_words(pairs: Pairs) -> np.ndarray:
    """The words outrank the cosine, which one typo can halve."""
    missing, counts = pairs.alignment.missing_counts, pairs.alignment.role_counts
    has_key_words = counts[Role.CONTENT :].sum(axis=0).min(axis=1) >= 2
    same_key_words = has_key_words & ~missing[Role.ASKING :].any(axis=(0, 2))
    return np.select([~missing.any(axis=(0, 2)), same_key_words], [_SAME_WORDS, _SAME_KEY_WORDS], 0)


def _is_near_miss(pairs: Pairs, kinds: np.ndarray) -> np.ndarray:
    """One thing differs, and for one of the texts nothing is closer. A moderator should see these."""
    words = pairs.alignment
    missing = words.missing_counts.sum(axis=0).max(axis=1)
    allowed = np.select([kinds == Difference.WORDS, kinds == Difference.DIRECTION], [2, 1], 0)
    mostly_same = (missing <= 4) & (2 * missing < words.lengths.max(axis=1))
    has_closer = (pairs.neighbour_similarities[:, :, 0] > pairs.cosines[:, None] + 0.01).all(axis=1)
    return (missing_words(words).max(axis=1) <= allowed) & mostly_same & ~has_closer
