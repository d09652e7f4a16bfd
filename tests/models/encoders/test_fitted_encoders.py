"""The `fast` encoder, and fine-tuning."""

from itertools import product

import numpy as np
import pytest

from dupwatch.models.base.control import TrainingControl
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import quantise, unit
from dupwatch.models.encoders.registry import pretrained, restore
from dupwatch.models.encoders.tuning import distillation, fine_tuning, schedule
from dupwatch.models.encoders.tuning.distillation import DIMENSIONS, fit_fast
from dupwatch.models.encoders.tuning.fine_tuning import fine_tune
from dupwatch.models.encoders.tuning.labelled import LabelledPairs, hard_batches, loss_gradient
from dupwatch.models.encoders.tuning.trainable import TrainableBert, pack
from tests.support.encoder_folders import INSTALLED, write_folder

THINGS = "printer laptop router phone camera monitor keyboard speaker tablet modem mouse server".split()
PLACES = ["london", "paris", "berlin", "madrid"]
# A house rule that no pretrained encoder knows: "red" means "broken", and "green" does not.
WORDINGS = ["the {} in {} is broken", "the {} in {} is red", "the {} in {} is green"]
TEXTS = [wording.format(*subject) for subject in product(THINGS, PLACES) for wording in WORDINGS]
_RED = np.arange(1, len(TEXTS), 3)
PAIRS = LabelledPairs(np.repeat(_RED, 2), np.column_stack([_RED - 1, _RED + 1]).ravel(), np.tile([True, False], 48))
TRAINING, HELD_OUT = PAIRS.take(np.arange(72)), PAIRS.take(np.arange(72, 96))


def margin(encoder):
    """How much nearer the held-out duplicates are than the held-out others."""
    vectors = encoder.encode(TEXTS, INSTALLED)
    cosines = (vectors[HELD_OUT.left] * vectors[HELD_OUT.right]).sum(axis=1)
    return cosines[HELD_OUT.duplicate].mean() - cosines[~HELD_OUT.duplicate].mean()


@pytest.fixture(scope="module")
def teacher():
    return pretrained("accurate", INSTALLED)


@pytest.fixture(scope="module")
def table(teacher):
    return fit_fast(TEXTS, teacher, INSTALLED)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return pretrained(write_folder(tmp_path_factory.mktemp("small"), layers=2), Runtime())


@pytest.fixture
def little_filler(monkeypatch):
    monkeypatch.setattr(distillation, "_FEWEST_TEXTS", 300)


def test_the_table_imitates_its_teacher(table, teacher):
    taught, learnt = teacher.encode(TEXTS, INSTALLED), table.encode(TEXTS, INSTALLED)
    assert np.corrcoef((taught @ taught.T).ravel(), (learnt @ learnt.T).ravel())[0, 1] > 0.95


def test_a_table_fitted_to_nothing_still_knows_words(teacher):
    texts = ["buying a cheap car", "purchase an inexpensive automobile", "baking a chocolate cake"]
    vectors = fit_fast([], teacher, INSTALLED).encode(texts, INSTALLED)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.25


def test_a_restored_table_needs_no_teacher_and_ignores_batch_mates(table, tmp_path):
    restored, nowhere = restore(table.files()), Runtime(2, tmp_path / "absent")
    texts = [*TEXTS[:20], "", "😀", "log line " * 20_000, "printer"]
    alone = np.concatenate([restored.encode([text], nowhere) for text in texts])
    assert np.array_equal(alone, table.encode(texts, INSTALLED))
    assert not alone[20].any()
    assert (restored.name, restored.digest) == ("fast", table.digest)
    assert restored.encode([], nowhere).shape == (0, DIMENSIONS)


def test_labels_tune_the_table(teacher, little_filler):
    pairs = [(TEXTS[left], TEXTS[right]) for left, right in zip(*TRAINING[:2], strict=True)]
    plain = fit_fast(TEXTS, teacher, INSTALLED)
    tuned = fit_fast(TEXTS, teacher, INSTALLED, pairs[0::2], pairs[1::2])
    assert margin(tuned) > margin(plain) + 0.002
    assert tuned.digest != plain.digest == fit_fast(TEXTS, teacher, INSTALLED).digest


def test_a_table_cannot_teach(table):
    with pytest.raises(ValueError, match="needs a transformer"):
        fit_fast(TEXTS, table, INSTALLED)


def test_hard_batches_hold_each_pair_once_and_few_topics():
    random = np.random.default_rng(0)
    topics = random.integers(50, size=2000)
    batches = hard_batches(quantise(random.normal(size=(50, 32))[topics]), 32, random, 1)
    assert sorted(np.concatenate(batches)) == list(range(2000))
    assert np.mean([len(set(topics[batch])) for batch in batches]) < 5


def test_following_the_loss_parts_duplicates_from_the_rest():
    vectors = np.random.default_rng(0).normal(1, 0.5, size=(len(TEXTS), 32)).astype(np.float32)
    for _ in range(200):
        vectors -= loss_gradient(vectors, PAIRS, PAIRS.groups(len(TEXTS)))
    cosines = (unit(vectors)[PAIRS.left] * unit(vectors)[PAIRS.right]).sum(axis=1)
    assert cosines[PAIRS.duplicate].min() > 0.8 > cosines[~PAIRS.duplicate].max()


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_training_and_serving_compute_the_same_network(tmp_path, pooling):
    encoder = pretrained(write_folder(tmp_path / "own", layers=2, pooling=pooling), Runtime())
    bert, texts = encoder.network(Runtime()), [*TEXTS[:9], "hi", "a longer text " * 20]
    batch = pack(bert, [np.array(bert.tokenizer.encode(text).ids) for text in texts])
    trained = unit(TrainableBert(bert, 1, frozen_layers=1).outputs(batch).numpy())
    assert len(batch.embedded) < len(texts)
    assert np.linalg.norm(trained - encoder.encode(texts, Runtime()), axis=1).max() < 0.1


def test_fine_tuning_learns_and_resumes_after_a_crash(small, little_filler, monkeypatch):
    monkeypatch.setattr(fine_tuning, "PAIRS_PER_BATCH", 16)
    monkeypatch.setattr(fine_tuning, "_RATE", 2e-3)
    monkeypatch.setattr(schedule, "_CHECKS", 2)
    saved, shares = [None], []

    def crash(checkpoint):
        saved.append(checkpoint)
        raise InterruptedError

    def train(encoder=small, seconds=3600, **callbacks):
        callbacks |= {"load_checkpoint": lambda: saved[-1], "progress": shares.append}
        return fine_tune(encoder, TEXTS, TRAINING, HELD_OUT, Runtime(), TrainingControl(seconds, **callbacks))

    with pytest.raises(InterruptedError):
        train(save_checkpoint=crash)
    tuned, curve = train()
    assert shares == pytest.approx([step / 20 for step in range(1, 21) if step != 10], abs=0.03)
    assert len(curve.steps) == 3
    assert margin(restore(tuned.files())) > margin(small) + 0.05
    assert tuned.digest != small.digest
    # With no time, and a checkpoint of some other training, the given encoder comes back.
    assert train(tuned, seconds=0)[0].digest == tuned.digest


def test_fine_tuning_that_does_harm_stops_early_and_changes_nothing(small, little_filler, monkeypatch):
    monkeypatch.setattr(fine_tuning, "PAIRS_PER_BATCH", 16)
    opposite = HELD_OUT._replace(duplicate=~HELD_OUT.duplicate)
    result, curve = fine_tune(small, TEXTS, TRAINING, opposite, Runtime(), TrainingControl(3600))
    assert result.digest == small.digest
    assert len(curve.steps) == 4


def test_fine_tuning_needs_duplicates(small):
    with pytest.raises(ValueError, match="labelled as duplicates"):
        fine_tune(small, TEXTS, TRAINING.take(~TRAINING.duplicate), HELD_OUT, Runtime(), TrainingControl(1))
