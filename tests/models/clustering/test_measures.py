import numpy as np
import pytest

from dupwatch.models.clustering.measures import (
    bootstrap,
    flag_measures,
    group_counts,
    measures_of,
    pair_f1,
    recall_at_precision,
)

GROUPS = np.array([7, 7, 7, 8, 8, 9])
CANONICAL = np.array([0, 0, 2, 3, 4, 0])  # One right flag and one wrong one, of three duplicates.


def test_flag_measures():
    assert flag_measures(CANONICAL, GROUPS) == pytest.approx((1 / 2, 1 / 3, 5 / 11))
    assert flag_measures(np.arange(6), GROUPS) == (0, 0, 0)


def test_pair_f1():
    assert pair_f1(CANONICAL, GROUPS) == pytest.approx(2 * 1 / (3 + 4))


def test_recall_at_precision_interpolates_but_never_extrapolates():
    assert recall_at_precision([0.6, 0.7, 0.8], [0.6, 0.5, 0.3]) == pytest.approx(0.4)
    assert recall_at_precision([0.8, 0.9], [0.3, 0.1]) == 0.3
    assert recall_at_precision([0.6, 0.7], [0.6, 0.5]) == 0


def test_bootstrap_narrows_with_more_groups():
    def interval(copies):
        counts = np.tile(group_counts(CANONICAL, GROUPS), (copies, 1))
        return bootstrap(lambda rows: measures_of(rows).precision, counts)

    (low, high), (wide_low, wide_high) = interval(400), interval(10)
    assert wide_low < low < 0.5 < high < wide_high
