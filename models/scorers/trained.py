"""A trained scorer: a learner, its calibration, and what it keeps of the label-free model."""

import json
import unicodedata
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dupwatch.models.base.logistic import log_odds
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import POSSIBLE_SHARE, word_differences
from dupwatch.models.rules.step import CASES, cases_of
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers.builtin import BuiltinScorer
from dupwatch.models.scorers.learner import Learner
from dupwatch.models.text.language import FOREIGN

ORDINARY, SAME_WORDS = 0, 1  # The other cases are look-alikes.

_FILE = "trained.json"
_ENGLISH = "english"
_LEAST_FOR_SAME_WORDS = 0.95
_TYPO_CHARACTERS = 3
_FADING_LOG_ODDS = 1
_UNMINED_CAUTION = 0.4


@dataclass(frozen=True)
class TrainedScorer:
    kind: str
    learner: Learner
    label_free: BuiltinScorer
    calibrations: list[list[float]]  # Slope and intercept: with neighbours known, and with them unknown.
    mined: bool  # Whether it learnt from pairs as a run meets them, with their neighbours.
    writings: list[str]  # Those that the labels taught. The label-free model judges the rest.
    reach: float | None  # The label-free log-odds below which there were no labels, if there is such a gap.
    trusted_from: dict[str, float]
    threshold: float

    def predict(self, pairs: Pairs) -> np.ndarray:
        taught = np.isin(writings_of(pairs), self.writings)
        probabilities = np.empty(len(pairs), np.float32)
        if taught.any():
            probabilities[taught] = self._score(pairs.take(taught))
        if not taught.all():
            theirs, ours = ((0, cut * POSSIBLE_SHARE, cut, 1) for cut in (builtin.THRESHOLD, self.threshold))
            probabilities[~taught] = np.interp(self.label_free.as_feature(pairs.take(~taught)), theirs, ours)
        return probabilities

    def calibrated(self, pairs: Pairs) -> np.ndarray:
        slope, intercept = np.array(self.calibrations)[_is_blind(pairs).astype(np.intp)].T
        logits = slope * self.learner.logits(pairs) + intercept
        if self.reach is not None:
            # Reviewers see only likely pairs. What they teach fades out among the many unlikely ones.
            label_free = log_odds(self.label_free.as_feature(pairs))
            fade = np.clip((self.reach - label_free) / _FADING_LOG_ODDS, 0, 1)
            logits -= fade * np.maximum(logits - label_free, 0)
        return expit(logits)

    def _score(self, pairs: Pairs) -> np.ndarray:
        probabilities = self.calibrated(pairs)
        cases = np.full(len(pairs), ORDINARY)
        # Only texts of much the same length differ by a typo.
        gaps = np.abs(np.diff(pairs.parsed.length[pairs.rows]))[:, 0]
        looked_at = (probabilities > self.threshold * POSSIBLE_SHARE) | (gaps <= _TYPO_CHARACTERS)
        if looked_at.any():
            cases[looked_at] = pairs.take(looked_at).in_batches(lambda batch: cases_of(batch, word_differences(batch)))

        if not self.mined and (in_run := (cases == ORDINARY) & ~_is_blind(pairs)).any():
            # A run meets more near misses than a file of pairs holds. The label-free model knows them.
            both = log_odds(probabilities[in_run]) + log_odds(self.label_free.as_feature(pairs.take(in_run)))
            probabilities[in_run] = expit(both / 2 - _UNMINED_CAUTION)
        same_words = cases == SAME_WORDS
        probabilities[same_words] = np.interp(probabilities[same_words], (0, 1), (_LEAST_FOR_SAME_WORDS, 1))
        return probabilities

    def files(self) -> dict[str, bytes]:
        kept = {
            name: getattr(self, name)
            for name in ("calibrations", "mined", "writings", "reach", "trusted_from", "threshold")
        }
        return self.learner.files() | self.label_free.files() | {_FILE: json.dumps(kept).encode()}


def restore(kind: str, learner: Learner, files: dict[str, bytes]) -> TrainedScorer:
    kept = json.loads(files[_FILE])
    if isinstance(kept["trusted_from"], list):  # The first release named the cases by their places.
        kept["trusted_from"] = dict(zip(CASES, kept["trusted_from"], strict=False))
    return TrainedScorer(kind, learner, builtin.restore(files), **kept)


def writings_of(pairs: Pairs) -> np.ndarray:
    """What a pair is written in: English, or else a script such as HANGUL."""
    writings = np.full(len(pairs), _ENGLISH, "U12")
    foreign = (pairs.parsed.language[pairs.rows] >= FOREIGN).any(axis=1)
    rows, places = np.unique(pairs.rows[foreign], return_inverse=True)
    scripts, codes = np.unique([_script(text) for text in pairs.texts(rows)], return_inverse=True)
    writings[foreign] = scripts[codes[places].reshape(-1, 2).max(axis=1)]
    return writings


def _script(text: str) -> str:
    letters = sorted(filter(str.isalpha, text[:200])) or ["0"]
    return unicodedata.name(letters[len(letters) * 3 // 4], "?").split()[0]


def _is_blind(pairs: Pairs) -> np.ndarray:
    known = pairs.corpus.similarities
    return np.ones(len(pairs), bool) if known is None else np.isnan(known[pairs.rows, 0]).any(axis=1)
