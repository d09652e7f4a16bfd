import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dupwatch.models.training.active_learning import expected_log_odds, sampling_order
from dupwatch.web.differences import mark_differences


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
    assert tuple([part.text for part in side if part.differs] for side in mark_differences(left, right)) == marked


def test_a_change_of_order_is_marked():
    assert all(any(part.differs for part in side) for side in mark_differences("PDF to Word", "Word to PDF"))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(), st.text())
def test_marking_loses_no_character(left, right):
    assert ["".join(part.text for part in side) for side in mark_differences(left, right)] == [left, right]


def test_the_order_favours_doubtful_pairs():
    order = sampling_order(np.repeat([0.2, 7], 500), np.ones(1000), np.arange(1000), np.random.default_rng(0))
    assert sorted(order) == list(range(1000))
    assert (order[:100] < 500).mean() > 0.8


def test_the_order_does_not_dwell_on_a_cluster():
    anchors = np.concatenate([np.zeros(900, int), np.arange(1, 101)])
    order = sampling_order(np.zeros(1000), np.ones(1000), anchors, np.random.default_rng(0))
    assert (anchors[order[:50]] == 0).mean() < 0.4


def test_doubt_starts_at_the_threshold_and_moves_to_where_reviewers_change_their_answer():
    grid = np.linspace(0.01, 0.99, 99)

    def most_doubtful(judged):
        return grid[np.abs(expected_log_odds(grid, 0.6, judged, judged > 0.1)).argmin()]

    assert most_doubtful(np.empty(0)) == pytest.approx(0.6)
    assert most_doubtful(grid) < 0.2
