"""Which pairs to ask a reviewer about, so that the next model learns most from few answers."""

import numpy as np

from dupwatch.models.base.logistic import fit_logistic, log_odds

# How far from an even chance, in log-odds, a pair is still likely to be asked.
WIDTH = 1.0
# How much less likely each further pair around one item is.
CROWDING = 2.0
_PENALTY = np.array([8.0, 1.0])  # A few verdicts may shift the model's odds, but hardly flatten them.


def expected_log_odds(
    probabilities: np.ndarray, threshold: float, judged: np.ndarray, answers: np.ndarray
) -> np.ndarray:
    """That a reviewer says "same". The odds are even at the threshold, until answers show otherwise.

    `judged` holds the model's probabilities of the pairs that were answered.
    """
    terms = np.column_stack([log_odds(judged), np.ones(len(judged))])
    prior = np.array([1, -log_odds(np.array(threshold))])
    slope, shift = fit_logistic(terms, answers, np.ones(len(judged)), prior, _PENALTY).coefficients
    return slope * log_odds(probabilities) + shift


def sampling_order(
    expected: np.ndarray, weights: np.ndarray, anchors: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A random order of the pairs that favours doubtful ones, and spreads over their anchors.

    A pair of a sample has the weight of all that it stands for. Pairs with one anchor, such as the flags of
    a cluster, teach much the same thing.
    """
    # Sorting by log-weight plus Gumbel noise draws by weight without replacement.
    merit = random.gumbel(size=len(expected)) + np.log(weights) - (expected / WIDTH) ** 2 / 2
    grouped = np.lexsort((-merit, anchors))
    place = np.arange(len(grouped)) - np.searchsorted(anchors[grouped], anchors[grouped])
    merit[grouped] -= CROWDING * np.log1p(place)
    return np.argsort(-merit)
