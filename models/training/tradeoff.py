"""Precision and recall by threshold."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dupwatch.models.training.calibration import wilson_lower_bound

FINE_THRESHOLDS = np.arange(5, 100) / 100


class Share(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Point(NamedTuple):
    threshold: float
    pairs: int  # At or above it.
    precision: Share | None
    recall: Share | None


class Tradeoff(NamedTuple):
    probabilities: np.ndarray
    is_duplicate: np.ndarray
    weights: np.ndarray

    def points(self, thresholds: Iterable[float]) -> list[Point]:
        """Labels that all say "duplicate" give no precision."""
        truth, points = self.is_duplicate, []
        for threshold in thresholds:
            above = self.probabilities >= threshold
            precision = None if truth.all() else _share(truth[above], self.weights[above])
            points.append(
                Point(float(threshold), int(above.sum()), precision, _share(above[truth], self.weights[truth]))
            )
        return points

    def reaching(self, wanted: float, surely: bool) -> Point | None:
        """The lowest threshold with that precision, or `surely` with its whole interval there."""
        points = self.points(FINE_THRESHOLDS)
        return next((one for one in points if one.precision and one.precision[1 if surely else 0] >= wanted), None)


def _share(hits: np.ndarray, weights: np.ndarray) -> Share | None:
    if not len(hits):
        return None
    share, effective = np.average(hits, weights=weights), weights.sum() ** 2 / (weights**2).sum()
    least, least_missed = wilson_lower_bound(np.array([share, 1 - share]) * effective, effective).clip(0, 1)
    return Share(float(share), float(least), float(1 - least_missed))
