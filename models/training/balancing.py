"""Gives both classes the same weight. Calibration takes the shift in the odds out again."""

from dataclasses import replace

import numpy as np

from dupwatch.models.scorers.learner import Examples


def balanced(examples: Examples, method: str, seed: int) -> Examples:
    totals = np.bincount(examples.is_duplicate, examples.weights, 2)
    if method == "none" or not totals.all():
        return examples
    shares = (totals.min() / totals)[examples.is_duplicate.astype(np.intp)]
    if method == "weights":
        return replace(examples, weights=(examples.weights * shares).astype(np.float32))
    return examples.take(np.random.default_rng(seed).random(len(examples)) < shares)


def log_odds_of(examples: Examples) -> float:
    others, duplicates = np.bincount(examples.is_duplicate, examples.weights, 2)
    return float(np.log((duplicates + 1) / (others + 1)))
