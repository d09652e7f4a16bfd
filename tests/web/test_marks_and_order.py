import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dupwatch.web.differences import mark_differences
from models.teaching import teaching_order, wilson_interval


@pytest.mark.parametrize(
    ("left", "right", "marked"),
    [
        ("How do I log in?", "how can I log in", (["do", "?"], ["can"])),
        ("Is 5 mW safe", "Is 5 MW safe", (["mW"], ["MW"])),
        ("비밀번호를 바꾸고 싶어요", "이메일을 바꾸고 싶어요", (["비밀번호를"], ["이메일을"])),
        ("如何重置密码", "如何修改密码", (["重置"], ["修改"])),
    ],
)
def test_differences(left, right, marked):
    assert (
        tuple([part.text for part in side if part.differs] for side in mark_differences(left, right))
        == marked
    )


def test_a_change_of_order_is_marked():
    assert all(any(part.differs for part in side) for side in mark_differences("PDF to Word", "Word to PDF"))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(), st.text())
def test_marking_loses_no_character(left, right):
    assert ["".join(part.text for part in side) for side in mark_differences(left, right)] == [left, right]


def test_the_order_favours_doubtful_pairs():
    random = np.random.default_rng(0)
    probabilities = np.repeat([0.55, 0.999], 500)
    order = teaching_order(probabilities, 0.5, np.arange(1000), random)
    assert sorted(order) == list(range(1000))
    assert (order[:100] < 500).mean() > 0.8


def test_the_order_does_not_dwell_on_a_cluster():
    anchors = np.concatenate([np.zeros(900, int), np.arange(1, 101)])
    order = teaching_order(np.full(1000, 0.5), 0.5, anchors, np.random.default_rng(0))
    assert (anchors[order[:50]] == 0).mean() < 0.4


def test_the_interval_holds_the_true_precision_about_95_times_in_100():
    rights = np.random.default_rng(0).binomial(40, 0.9, size=2000)
    intervals = [wilson_interval(int(right), 40) for right in rights]
    assert 0.92 < np.mean([low <= 0.9 <= high for low, high in intervals]) < 0.98
