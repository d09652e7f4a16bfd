"""How good a set of flags is, against the true groups.

A flag is right if the item and its canonical share a true group. `canonical` is as in `Clusters`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class FlagMeasures(NamedTuple):
    precision: float
    recall: float
    f_half: float


def group_counts(canonical: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each true group: right flags, all flags on its items, and duplicates there are to find."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    flagged = canonical != np.arange(len(canonical))
    right = flagged & (group[canonical] == group)
    return np.column_stack([*(np.bincount(group[kind], minlength=len(sizes)) for kind in (right, flagged)), sizes - 1])


def measures_of(counts: np.ndarray) -> FlagMeasures:
    """From `group_counts`. A ratio with nothing to divide by is 0."""
    right, flags, duplicates = counts.sum(axis=0).tolist()
    return FlagMeasures(_ratio(right, flags), _ratio(right, duplicates), _ratio(5 * right, 4 * flags + duplicates))


def flag_measures(canonical: np.ndarray, groups: np.ndarray) -> FlagMeasures:
    return measures_of(group_counts(canonical, groups))


def pair_f1(canonical: np.ndarray, groups: np.ndarray) -> float:
    """Over all pairs that share a cluster."""
    group = np.unique(groups, return_inverse=True)[1]
    return _ratio(2 * _pairs(canonical * len(group) + group), _pairs(canonical) + _pairs(group))


def recall_at_precision(precisions: np.ndarray, recalls: np.ndarray, target: float = 0.75) -> float:
    """Recall at that precision, between the points of a sweep over thresholds. 0 if none reaches it."""
    order = np.argsort(recalls, kind="stable")
    precision, recall = np.asarray(precisions)[order], np.asarray(recalls)[order]
    reaching = np.flatnonzero(precision >= target)
    if not len(reaching):
        return 0.0
    last = reaching[-1]
    if last == len(order) - 1:
        return float(recall[last])
    return float(np.interp(target, precision[[last + 1, last]], recall[[last + 1, last]]))


def bootstrap(
    statistic: Callable[..., float], *counts: np.ndarray, rounds: int = 200, seed: int = 0
) -> tuple[float, float]:
    """The 95% interval of `statistic(*counts)`. The arrays have a row a group, and are resampled together."""
    random, groups = np.random.default_rng(seed), len(counts[0])
    draws = (random.integers(max(groups, 1), size=groups) for _ in range(rounds))
    low, high = np.quantile([statistic(*(rows[draw] for rows in counts)) for draw in draws], [0.025, 0.975])
    return float(low), float(high)


def _pairs(labels: np.ndarray) -> int:
    sizes = np.unique(labels, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
