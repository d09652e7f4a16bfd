"""A trained scorer: a learner, its calibration, and what it keeps of the label-free model."""

from __future__ import annotations

import json
import unicodedata
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from models.language import FOREIGN
from models.lookalikes import POSSIBLE_SHARE, differences, hold_back
from models.pairs import Pairs
from models.scorers import builtin
from models.scorers.base import Scorer
from models.training.lesson import Learner

_FILE = "trained.json"
_ENGLISH = "english"
_SAME_WORDS = 0.95
_TYPO_CHARACTERS = 3


@dataclass(frozen=True)
class TrainedScorer:
    kind: str
    learner: Learner
    label_free: Scorer
    calibrations: list[list[float]]  # Slope and intercept: with neighbours known, and with them unknown.
    writings: list[str]  # Those that the labels taught. The label-free model judges the rest.
    trusted_from: list[float]  # By Difference: the probability from which the labels overrule its rule.
    threshold: float

    def predict(self, pairs: Pairs) -> np.ndarray:
        taught = np.isin(writings_of(pairs), self.writings)
        probabilities = np.empty(len(pairs), np.float32)
        if taught.any():
            known = pairs.take(taught)
            probabilities[taught] = self._with_rules(self.calibrated(known), known)
        if not taught.all():
            theirs, ours = ((0, cut * POSSIBLE_SHARE, cut, 1) for cut in (builtin.THRESHOLD, self.threshold))
            probabilities[~taught] = np.interp(self.label_free.predict(pairs.take(~taught)), theirs, ours)
        return probabilities

    def calibrated(self, pairs: Pairs) -> np.ndarray:
        known = pairs.corpus.similarities
        blind = np.ones(len(pairs), bool) if known is None else np.isnan(known[pairs.rows, 0]).any(axis=1)
        slope, intercept = np.array(self.calibrations)[blind.astype(np.intp)].T
        return expit(slope * self.learner.logits(pairs) + intercept)

    def _with_rules(self, probabilities: np.ndarray, pairs: Pairs) -> np.ndarray:
        """Only a likely pair can be held back, and only texts of much the same length differ by a typo."""
        gaps = np.abs(np.diff(pairs.reading.length[pairs.rows]))[:, 0]
        chosen = np.flatnonzero(
            (probabilities > self.threshold * POSSIBLE_SHARE) | (gaps <= _TYPO_CHARACTERS)
        )
        if len(chosen):
            kinds, lacking = pairs.take(chosen).in_batches(_differences_and_missing_words).T
            same = (kinds == 0) & (lacking == 0)
            lifted = np.where(
                same, np.interp(probabilities[chosen], (0, 1), (_SAME_WORDS, 1)), probabilities[chosen]
            )
            held = lifted < np.array(self.trusted_from)[kinds]
            probabilities[chosen] = hold_back(lifted, held, self.threshold)
        return probabilities

    def files(self) -> dict[str, bytes]:
        kept = {
            name: getattr(self, name) for name in ("calibrations", "writings", "trusted_from", "threshold")
        }
        return self.learner.files() | self.label_free.files() | {_FILE: json.dumps(kept).encode()}


def restore(kind: str, learner: Learner, files: dict[str, bytes]) -> TrainedScorer:
    return TrainedScorer(kind, learner, builtin.restore(files), **json.loads(files[_FILE]))


def writings_of(pairs: Pairs) -> np.ndarray:
    """What a pair is written in: English, or else a script such as HANGUL."""
    writings = np.full(len(pairs), _ENGLISH, "U12")
    foreign = (pairs.reading.language[pairs.rows] >= FOREIGN).any(axis=1)
    rows, places = np.unique(pairs.rows[foreign], return_inverse=True)
    scripts, codes = np.unique([_script(text) for text in pairs.texts(rows)], return_inverse=True)
    writings[foreign] = scripts[codes[places].reshape(-1, 2).max(axis=1)]
    return writings


def _script(text: str) -> str:
    letters = sorted(filter(str.isalpha, text[:200])) or ["0"]
    return unicodedata.name(letters[len(letters) * 3 // 4], "?").split()[0]


def _differences_and_missing_words(pairs: Pairs) -> np.ndarray:
    return np.column_stack([differences(pairs), pairs.alignment.missing_counts.any(axis=(0, 2))])
