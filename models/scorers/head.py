"""What a few labels can teach: a linear correction of the label-free odds, on features that stay as they are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dupwatch.models.base.archive import Archived
from dupwatch.models.base.logistic import log_odds
from dupwatch.models.base.vectors import unit
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.step import CASES, cases_of, differences
from dupwatch.models.scorers.features import FEATURE_NAMES, are_alone, feature_matrix
from dupwatch.models.scorers.trained import SAME_WORDS

# Each kind of pair has odds of its own. A run meets many more near misses than a file of pairs holds. And clustering
# scores far pairs, which no search lists: what labels say of near ones does not hold for those.
_KINDS = ("in a run", "far", "alone")
ODDS = tuple(f"{term} {kind}" for term in ("slope", "bias") for kind in _KINDS)
TERMS = (*ODDS, *(f"rule: {case}" for case in CASES), *FEATURE_NAMES)
WIDEST = 3  # Standard deviations: it does not extrapolate.
_LEAST_FOR_RULES = 0.05


@dataclass(frozen=True, eq=False)
class Head(Archived):
    names: np.ndarray  # Of TERMS. By name, so that a stored head is not upset by a term that was added since.
    means: np.ndarray
    spreads: np.ndarray
    weights: np.ndarray
    overruled: np.ndarray  # The cases of rules that the labels have taken over.
    centre: np.ndarray  # Of the encoder's vectors, for the metric.
    metric: np.ndarray
    metric_line: np.ndarray  # The slope and bias of its cosine.
    probe: np.ndarray  # For the judge's state. Empty with no judge.
    probe_bias: float

    def rescore(
        self, pairs: Pairs, label_free: np.ndarray, margins: np.ndarray, far: np.ndarray, probed: np.ndarray
    ) -> np.ndarray:
        """For one batch. `probed` is NaN where the judge was not asked."""
        terms, cases = terms_of(pairs, label_free, margins, far)
        terms = standardised(terms[:, [TERMS.index(name) for name in self.names]], self.means, self.spreads)
        cosines = metric_cosines(pairs, self.centre, self.metric)
        logits = (terms * self.weights).sum(axis=1) + np.polyval(self.metric_line, cosines)
        return kept_for_same_words(expit(logits + np.nan_to_num(probed + self.probe_bias)), label_free, cases)


def terms_of(
    pairs: Pairs, label_free: np.ndarray, margins: np.ndarray, far: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For one batch: the TERMS, and each pair's place in CASES."""
    alone = are_alone(pairs)
    kinds, features = np.column_stack([~alone & ~far, far, alone]), feature_matrix(pairs)
    features[far] = np.nan
    cases = cases_of(pairs, differences(pairs, margins, label_free > _LEAST_FOR_RULES))
    own = [log_odds(label_free)[:, None] * kinds, kinds, cases[:, None] == np.arange(len(CASES)), features]
    return np.column_stack(own).astype(np.float32), cases


def standardised(terms: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    scaled = np.nan_to_num((terms - means) / spreads)
    scaled[:, len(ODDS) :] = scaled[:, len(ODDS) :].clip(-WIDEST, WIDEST)
    return scaled


def metric_cosines(pairs: Pairs, centre: np.ndarray, metric: np.ndarray) -> np.ndarray:
    rows, (one, other) = np.unique([pairs.left, pairs.right], return_inverse=True)
    # In float64, so that no digit depends on the other rows of the product.
    vectors = unit((unit(pairs.corpus.vectors[rows]) - centre) @ metric.astype(float))
    return np.einsum("ij,ij->i", vectors[one], vectors[other])


def kept_for_same_words(probabilities: np.ndarray, label_free: np.ndarray, cases: np.ndarray) -> np.ndarray:
    return np.where(cases == SAME_WORDS, np.maximum(probabilities, label_free), probabilities)
