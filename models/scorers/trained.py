"""A trained scorer: a learner, its calibration, and what it keeps of the label-free model."""

import json
import unicodedata
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dupwatch.models.base.logistic import log_odds
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import POSSIBLE_SHARE, Difference, differences_in_batch, hold_back
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers.base import Scorer
from dupwatch.models.scorers.learner import Learner
from dupwatch.models.text.language import FOREIGN

ORDINARY, SAME_WORDS = 0, 1  # The other cases are look-alikes.
CASES = 2 * len(Difference)

_FILE = "trained.json"
_ENGLISH = "english"
_LEAST_FOR_SAME_WORDS = 0.95
_FEW_WORDS = 2
_TYPO_CHARACTERS = 3
_FADING_LOG_ODDS = 1
_UNMINED_CAUTION = 0.4


@dataclass(frozen=True)
class TrainedScorer:
    kind: str
    learner: Learner
    label_free: Scorer
    calibrations: list[list[float]]  # Slope and intercept: with neighbours known, and with them unknown.
    mined: bool  # Whether it learnt from pairs as a run meets them, with their neighbours.
    writings: list[str]  # Those that the labels taught. The label-free model judges the rest.
    reach: float | None  # The label-free log-odds below which there were no labels, if there is such a gap.
    trusted_from: list[float]  # By case: the probability from which the labels overrule its rule.
    threshold: float

    def predict(self, pairs: Pairs) -> np.ndarray:
        taught = np.isin(writings_of(pairs), self.writings)
        probabilities = np.empty(len(pairs), np.float32)
        if taught.any():
            probabilities[taught] = self._score(pairs.take(taught))
        if not taught.all():
            theirs, ours = ((0, cut * POSSIBLE_SHARE, cut, 1) for cut in (builtin.THRESHOLD, self.threshold))
            probabilities[~taught] = np.interp(self.label_free.predict(pairs.take(~taught)), theirs, ours)
        return probabilities

    def calibrated(self, pairs: Pairs) -> np.ndarray:
        slope, intercept = np.array(self.calibrations)[_is_blind(pairs).astype(np.intp)].T
        logits = slope * self.learner.logits(pairs) + intercept
        if self.reach is not None:
            # Reviewers see only likely pairs. What they teach fades out among the many unlikely ones.
            label_free = log_odds(self.label_free.predict(pairs))
            fade = np.clip((self.reach - label_free) / _FADING_LOG_ODDS, 0, 1)
            logits -= fade * np.maximum(logits - label_free, 0)
        return expit(logits)

    def _score(self, pairs: Pairs) -> np.ndarray:
        probabilities = self.calibrated(pairs)
        cases = np.full(len(pairs), ORDINARY)
        # Only a likely pair can be held back, and only texts of much the same length differ by a typo.
        gaps = np.abs(np.diff(pairs.parsed.length[pairs.rows]))[:, 0]
        looked_at = (probabilities > self.threshold * POSSIBLE_SHARE) | (gaps <= _TYPO_CHARACTERS)
        if looked_at.any():
            cases[looked_at] = cases_of(pairs.take(looked_at))

        if not self.mined and (in_run := (cases == ORDINARY) & ~_is_blind(pairs)).any():
            # A run meets more near misses than a file of pairs holds. The label-free model knows them.
            both = log_odds(probabilities[in_run]) + log_odds(self.label_free.predict(pairs.take(in_run)))
            probabilities[in_run] = expit(both / 2 - _UNMINED_CAUTION)
        same_words = cases == SAME_WORDS
        probabilities[same_words] = np.interp(probabilities[same_words], (0, 1), (_LEAST_FOR_SAME_WORDS, 1))
        return hold_back(probabilities, probabilities < np.array(self.trusted_from)[cases], self.threshold)

    def files(self) -> dict[str, bytes]:
        kept = {
            name: getattr(self, name)
            for name in ("calibrations", "mined", "writings", "reach", "trusted_from", "threshold")
        }
        return self.learner.files() | self.label_free.files() | {_FILE: json.dumps(kept).encode()}


def restore(kind: str, learner: Learner, files: dict[str, bytes]) -> TrainedScorer:
    return TrainedScorer(kind, learner, builtin.restore(files), **json.loads(files[_FILE]))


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


def cases_of(pairs: Pairs) -> np.ndarray:
    """Two cases for each Difference. The odd one is for texts that are otherwise the same.

    That paraphrases may differ in a negation does not show that two copies may.
    """

    def in_batch(batch: Pairs) -> np.ndarray:
        kinds, missing = differences_in_batch(batch), batch.alignment.missing_counts.sum(axis=0).max(axis=1)
        return 2 * kinds.astype(np.intp) + (missing <= np.where(kinds > 0, _FEW_WORDS, 0))

    return pairs.in_batches(in_batch)
