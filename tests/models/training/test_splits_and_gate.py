import numpy as np
import pytest
from scipy.special import expit

from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.training.evaluation import review_weights
from dupwatch.models.training.gate import fault_of_labels
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.record import DROPPED, GATE, STOPPING, TRAINING, TUNING
from dupwatch.models.training.splits import TooFewLabels, check_enough, split
from dupwatch.worker.vectors.keys import text_hash


def label_set(pairs, complete=False):
    rows = [(n, text_hash(a), text_hash(b), a, b, same, complete, False) for n, (a, b, same) in enumerate(pairs)]
    return LabelSet.of(rows)


def random_pairs(seed, count, texts):
    random = np.random.default_rng(seed)
    drawn = np.unique(np.sort(random.integers(texts, size=(count, 2))), axis=0)
    return [(f"text {a}", f"text {b}", random.random() < 0.3) for a, b in random.permutation(drawn) if a != b]


@pytest.mark.parametrize("seed", range(10))
def test_a_text_that_was_learnt_from_never_reaches_a_later_gate(seed):
    pairs, learnt = random_pairs(seed, 1500, 6000), np.empty(0, np.int64)
    for count in (300, 700, 1500):
        labels = label_set(pairs[:count])
        parts = split(labels, learnt, tune=count == 700)
        assert not np.isin(labels.hashes[parts.part == GATE], learnt).any()
        shares = np.bincount(parts.of_labels(labels)) / len(labels)
        assert shares[GATE] > 0.15 and shares[STOPPING] > 0.1 and (shares[TUNING] > 0.2) == (count == 700)
        learnt = np.union1d(learnt, labels.hashes[parts.part != GATE])


def test_a_tangle_is_cut_only_along_pairs_that_are_not_duplicates():
    labels = label_set(random_pairs(0, 2000, 2000))
    parts = split(labels).of_labels(labels)
    assert {DROPPED, TRAINING, STOPPING, GATE} == set(parts)
    assert not labels.is_duplicate[parts == DROPPED].any()


def test_texts_that_a_scorer_cannot_tell_apart_share_a_part():
    pairs = [(f"Question {n}?", f"one {n}", True) for n in range(100)]
    labels = label_set(pairs + [(f"question {n}", f"other {n}", False) for n in range(100)])
    part = dict(zip(labels.texts, split(labels).part, strict=True))
    assert all(part[f"Question {n}?"] == part[f"question {n}"] for n in range(100))


def test_texts_that_the_encoder_was_tuned_on_are_not_used_again():
    labels = label_set(random_pairs(0, 1000, 8000))
    first = split(labels, tune=True)
    tuned = labels.hashes[first.part == TUNING]
    again = split(labels, labels.hashes[first.part != GATE], tuned)
    assert np.array_equal(again.part == TUNING, first.part == TUNING)


def test_one_class_needs_complete_labels():
    duplicates = [(f"one {n}", f"other {n}", True) for n in range(100)]
    check_enough(label_set(duplicates, complete=True))
    with pytest.raises(TooFewLabels, match="--complete"):
        check_enough(label_set(duplicates))


def test_labels_survive_as_bytes():
    labels = label_set([("한글\n\nbody", 'a "quote"', True)])
    restored = LabelSet.from_bytes(labels.to_bytes())
    assert restored.texts == labels.texts and np.array_equal(restored.hashes, labels.hashes)


def test_random_and_inverted_labels_are_found_out():
    random = np.random.default_rng(0)
    truth = random.random(300) < 0.4
    scores = truth + random.normal(size=300)

    def fault(answers):
        return fault_of_labels(scores, answers, scores[:90], answers[:90])

    assert fault(truth) == ""
    assert "less alike" in fault(~truth)
    assert sum("chance" in fault(random.permutation(truth)) for _ in range(200)) >= 194


def test_a_logistic_fit_follows_its_prior_until_the_data_outweigh_it():
    random = np.random.default_rng(0)
    terms = np.column_stack([random.normal(size=20_000), np.ones(20_000)])
    truth, prior = random.random(20_000) < expit(terms @ [3, -1]), np.array([1.0, 0])
    few, many = (fit_logistic(terms[:n], truth[:n], np.ones(n), prior, np.full(2, 8.0))[0] for n in (4, 20_000))
    assert few == pytest.approx(prior, abs=0.3) and many == pytest.approx([3, -1], abs=0.15)


def test_doubtful_pairs_count_for_less_than_their_share_of_the_verdicts():
    published = np.r_[np.full(300, 0.45), np.full(700, 0.9)]
    weights = review_weights(np.r_[np.full(60, 0.45), np.full(40, 0.9)], published, 0.5)
    assert weights[60:].sum() / weights.sum() == pytest.approx(0.7)
