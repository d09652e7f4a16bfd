"""The cnn and malstm scorers, trained for real on a task that the encoder's vectors do not give away."""

import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from dupwatch.models.base.control import TrainingControl
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.settings import CnnSettings, MalstmSettings, TrainingSettings
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import fit_builtin
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.learner import Examples, TrainingTask
from dupwatch.models.scorers.neural import fitting
from dupwatch.models.scorers.neural.layers import Cnn, Malstm
from dupwatch.models.scorers.registry import module_of
from tests.support.driving import ROOT

RUNTIME = Runtime()
SMALL = {"embedding": 32, "units": 32, "epochs": 4, "rate": 0.01}
ACTIONS = ("buy", "sell", "repair", "paint", "clean", "rent")
THINGS = ("car", "house", "bicycle", "boat", "piano", "table", "camera", "truck", "lamp", "guitar")
FORMS = ("How do I {} a {}?", "What is the best way to {} my old {}?")
ODD_TEXTS = ["", " ", "\u200b", "?", "[PAD]", "🙂", "자동차를 어떻게 사나요", "very long " * 5000, "buy a car"]


@pytest.fixture(scope="module")
def model():
    return fit_builtin([], pretrained("accurate", RUNTIME), RUNTIME)


@pytest.fixture(scope="module")
def task(model):
    """Texts are duplicates if they name the same action, whatever the thing."""
    actions, things, forms = np.array(list(product(range(6), range(10), range(2)))).T
    texts = [FORMS[f].format(ACTIONS[a], THINGS[t]) for a, t, f in zip(actions, things, forms, strict=True)]
    corpus = Corpus(texts, model.embed(texts, RUNTIME)[0])

    def examples(chosen):
        left, right = np.nonzero(np.triu(np.outer(chosen, chosen), 1))
        kept = (actions[left] == actions[right]) | (things[left] == things[right])
        left, right, every = left[kept], right[kept], np.ones(kept.sum(), bool)
        pairs = model.pairs(corpus, left, right, RUNTIME)
        return Examples(pairs, actions[left] == actions[right], every.astype(np.float32), every, ~every)

    settings = TrainingSettings(cnn=SMALL | {"filters": 32}, malstm=SMALL)
    return TrainingTask(examples(things < 7), examples(things >= 7), settings, TrainingControl(3600))


@pytest.fixture(scope="module", params=["cnn", "malstm"])
def module(request):
    return module_of(request.param)


@pytest.fixture(scope="module")
def trained(module, task):
    return module.train(task)


def supervised(task, **terms):
    return replace(task, control=task.control._replace(**terms))


def pairs_of(model, texts, left, right, runtime=RUNTIME):
    return model.pairs(Corpus(texts, np.zeros((len(texts), 1), np.int8)), left, right, runtime)


def test_it_learns_what_the_cosine_misses(trained, task):
    pairs, truth = task.stopping.pairs, task.stopping.is_duplicate
    assert max(((pairs.cosines > cut) == truth).mean() for cut in pairs.cosines) < 0.75
    assert ((trained[0].logits(pairs) > 0) == truth).mean() > 0.9


def test_odd_texts_score_finitely_symmetrically_and_alone(trained, module, model):
    left, right = np.indices((len(ODD_TEXTS),) * 2).reshape(2, -1)
    logits = trained[0].logits(pairs_of(model, ODD_TEXTS, left, right, Runtime(threads=2)))
    square = logits.reshape(len(ODD_TEXTS), -1)
    assert np.isfinite(square).all()
    np.testing.assert_allclose(square, square.T, atol=1e-5)
    for row in range(len(ODD_TEXTS) - 1):
        alone = module.restore(trained[0].files()).logits(pairs_of(model, ODD_TEXTS, [row], [row + 1]))
        np.testing.assert_allclose(alone, square[row, row + 1], atol=1e-3)
    assert trained[0].logits(pairs_of(model, [], [], [])).shape == (0,)


def test_a_closing_question_mark_and_an_opening_capital_change_nothing(trained, model):
    texts = ["How do I buy a car?", "how do I buy a car", "Where can I rent a boat?"]
    asked, plain = trained[0].logits(pairs_of(model, texts, [0, 1], [2, 2]))
    assert asked == pytest.approx(plain, abs=1e-5)


def test_each_text_is_encoded_once_over_many_pairs_and_shards(trained, module, model):
    learner, encoded = module.restore(trained[0].files()), []

    def counting(weights, embedded, mask):
        encoded.append(len(embedded))
        return module.FORWARD.encode(weights, embedded, mask)

    learner.forward = learner.forward._replace(encode=counting)
    for shard in (THINGS[:7], THINGS[3:]):
        learner.logits(pairs_of(model, list(shard), *np.triu_indices(7, 1)))
    assert sum(encoded) == len(THINGS)


def test_a_crashed_training_resumes_to_the_same_weights(trained, module, task):
    saved, reported = [], []

    def crash_halfway(done):
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        module.train(supervised(task, save_checkpoint=saved.append, progress=crash_halfway))
    learner, curve = module.train(supervised(task, load_checkpoint=saved.pop, progress=reported.append))
    assert min(reported) > 0.5
    assert curve.steps == trained[1].steps
    for name, weight in trained[0].weights.items():
        np.testing.assert_allclose(learner.weights[name], weight, atol=1e-4)


def test_it_stops_early_and_keeps_the_best_weights(task):
    contrary = replace(task.stopping, is_duplicate=~task.stopping.is_duplicate)
    settings = TrainingSettings(cnn=SMALL | {"filters": 32, "patience": 2, "rate": 0.002})
    learner, curve = module_of("cnn").train(replace(task, stopping=contrary, settings=settings))
    assert curve.best == curve.steps[-3] and curve.steps[-1] < 4 * 30
    assert fitting._quality(learner, contrary) == pytest.approx(max(curve.stopping))
    assert max(curve.stopping) > curve.stopping[-1]


def test_no_time_still_gives_a_network_and_a_checkpoint_of_other_settings_is_ignored(task):
    saved, cnn = [], module_of("cnn")
    learner, curve = cnn.train(supervised(task, seconds=0, save_checkpoint=saved.append))
    assert curve.steps == [0] and np.isfinite(learner.logits(task.stopping.pairs)).all()
    narrower = TrainingSettings(cnn=SMALL | {"filters": 8})
    learner, _ = cnn.train(supervised(replace(task, settings=narrower), seconds=0, load_checkpoint=saved.pop))
    assert len(learner.weights["convolution/bias"]) == 8


@pytest.mark.parametrize(
    ("kind", "build", "settings"),
    [
        ("cnn", Cnn, CnnSettings(filters=9, units=7)),
        ("cnn", Cnn, CnnSettings(filters=9, units=7, window=4)),
        ("malstm", Malstm, MalstmSettings(units=7, layers=3)),
    ],
)
def test_numpy_serves_what_tensorflow_trains(kind, build, settings):
    random, network, forward = np.random.default_rng(0), build(settings), module_of(kind).FORWARD
    mask = (np.arange(6) < np.array([6, 3, 1, 0])[:, None])[..., None].astype(np.float32)
    embedded = random.standard_normal((4, 6, 5), np.float32) * mask
    network(embedded, mask)
    for weight in network.weights:
        weight.assign(random.standard_normal(weight.shape, np.float32) / 2)
    expected = network.compare(*np.split(network(embedded, mask).numpy(), 2))
    weights = network.export()
    served = forward.compare(weights, *np.split(forward.encode(weights, embedded, mask), 2))
    np.testing.assert_allclose(served, expected, rtol=1e-3, atol=1e-3)


def test_serving_does_not_import_tensorflow():
    code = "import sys, models.scorers.cnn, models.scorers.malstm; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
