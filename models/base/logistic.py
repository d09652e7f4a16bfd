"""Logistic regression that stays near a prior where the data say little."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

_MOST_STEPS = 50
_SUREST = 1e-4


class Fit(NamedTuple):
    coefficients: np.ndarray
    evidence: float  # The log of the marginal likelihood, by Laplace's method: it compares stiffnesses.


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _SUREST, 1 - _SUREST)).astype(np.float32)


def fit_logistic(
    terms: np.ndarray, truth: np.ndarray, weights: np.ndarray, prior: np.ndarray, penalty: np.ndarray
) -> Fit:
    """Newton's method on the log loss plus penalty * (coefficient - prior)² / 2. Weights are relative."""
    terms, coefficients = terms.astype(np.float64), prior.astype(np.float64)
    weights = weights / weights.mean() if len(weights) else weights

    def loss(tried: np.ndarray) -> float:
        logits = terms @ tried
        return weights @ (np.logaddexp(0, logits) - truth * logits) + penalty @ (tried - prior) ** 2 / 2

    for _ in range(_MOST_STEPS):
        fitted = expit(terms @ coefficients)
        slope = terms.T @ (weights * (fitted - truth)) + penalty * (coefficients - prior)
        curvature = (terms.T * (weights * fitted * (1 - fitted))) @ terms + np.diag(penalty)
        step, before = np.linalg.solve(curvature, slope), loss(coefficients)
        while loss(coefficients - step) > before:
            step /= 2
        coefficients -= step
        if np.abs(step).max() < 1e-4:
            break
    evidence = (np.log(penalty).sum() - np.linalg.slogdet(curvature)[1]) / 2 - loss(coefficients)
    return Fit(coefficients, evidence)
