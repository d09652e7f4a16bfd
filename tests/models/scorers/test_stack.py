"""The stack's cross-encoder and second trees, on a rule that neither the cosine nor any feature shows."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import expit

from dupwatch.models.base.control import TrainingControl
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.settings import StackSettings, TrainingSettings
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.encoders.tuning import schedule
from dupwatch.models.model import fit_builtin
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers import stack
from dupwatch.models.scorers.boosted import Boosted
from dupwatch.models.scorers.learner import Examples, TrainingTask
from dupwatch.models.scorers.neural import cross_fitting
from dupwatch.models.scorers.neural.cross import OUTPUT, CrossEncoder, TunedJudge
from dupwatch.models.scorers.neural.trainable_cross import TrainableCross, TrainableJudge
from dupwatch.models.scorers.trees import columns_of
from dupwatch.models.search.index import NEIGHBOURS, nearest_within
from dupwatch.worker.config.settings import Settings
from tests.support.encoder_folders import write_folder
from tests.support.tickets import THINGS

RUNTIME = Runtime()
COLOURS = ("red", "blue", "green", "black", "white", "brown", "pink", "grey")
ODD_TEXTS = ["", "?", "[SEP]", "🙂", "자동차를 어떻게 사나요", "very long " * 5000, "the red lamp is broken"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fit_builtin([], pretrained(write_folder(tmp_path_factory.mktemp("small"), layers=1), RUNTIME), RUNTIME)


@pytest.fixture(scope="module")
def task(model):
    """The colour of a thing matters only for the things at even places."""
    things, colours = np.array(list(product(range(12), range(len(COLOURS))))).T
    cities = np.repeat(["london", "paris", "berlin", "madrid"], len(things))
    things, colours = np.tile(things, 4), np.tile(colours, 4)
    texts = [
        f"the {COLOURS[colour]} {THINGS[thing]} in {city} is broken"
        for thing, colour, city in zip(things, colours, cities, strict=True)
    ]
    corpus = Corpus(texts, model.embed(texts, RUNTIME)[0])

    def examples(*chosen):
        alike = (things[:, None] == things) & (cities[:, None] == cities) & np.isin(cities, chosen)
        left, right = np.nonzero(np.triu(alike, 1))
        every = np.ones(len(left), bool)
        pairs = model.pairs(corpus, left, right, RUNTIME)
        return Examples(pairs, things[left] % 2 == 1, every.astype(np.float32), every, ~every)

    settings = TrainingSettings(xgboost={"depth": 1, "rounds": 20})
    return TrainingTask(
        examples("berlin"), examples("madrid"), settings, TrainingControl(3600), examples("london", "paris")
    )


@pytest.fixture(scope="module", autouse=True)
def quick_learning():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainableCross, "rate", 1e-3)
        patch.setattr(cross_fitting, "_MOST_EPOCHS", 12)
        patch.setattr(schedule, "_CHECKS", 2)
        yield


@pytest.fixture(scope="module")
def trained(task):
    return stack.train(task)[0]


@pytest.fixture
def asked(monkeypatch):
    """The pairs of texts that the network is run on."""
    seen, judge = [], CrossEncoder._score

    def recording(network, pairs, texts):
        seen.extend(texts)
        return judge(network, pairs, texts)

    monkeypatch.setattr(CrossEncoder, "_score", recording)
    return seen


def accuracy(learner, examples):
    return ((learner.logits(examples.pairs) > 0) == examples.is_duplicate).mean()


def test_the_network_decides_what_the_trees_cannot(trained, task):
    restored = stack.restore(trained.files())
    assert accuracy(restored.first, task.stopping) < 0.85
    assert accuracy(restored, task.stopping) > 0.97
    assert np.array_equal(restored.logits(task.stopping.pairs), trained.logits(task.stopping.pairs))


def test_a_network_that_does_not_help_is_left_out(task):
    untrained, _ = stack.train(replace(task, control=TrainingControl(0)))
    assert isinstance(stack.restore(untrained.files()), Boosted)


def test_new_trees_keep_the_earlier_network(trained, task):
    refitted, _ = stack.train(replace(task, tuning=None, earlier=trained))
    assert refitted.network is trained.network
    assert accuracy(refitted, task.stopping) > 0.97


def test_many_threads_may_score_at_once(trained, task):
    features = columns_of(task.stopping.pairs, trained.first.label_free)
    with ThreadPoolExecutor(16) as pool:
        scores = list(pool.map(lambda _: trained.first.trees.margins(features, 1), range(4000)))
    assert (np.array(scores) == scores[0]).all()


def test_only_undecided_pairs_are_asked_about_and_each_once(trained, task, asked):
    pairs = task.stopping.pairs
    first = trained.first.logits(pairs)
    doubt = np.quantile(first, [0.3, 0.7]).tolist()
    narrow = replace(stack.restore(trained.files()), doubt=doubt)
    undecided = (first > doubt[0]) & (first < doubt[1])
    logits = narrow.logits(pairs)
    assert np.array_equal(logits[~undecided], first[~undecided])
    assert np.array_equal(narrow.logits(replace(pairs, left=pairs.right, right=pairs.left)), logits)
    assert len(asked) == undecided.sum() > 0


def test_a_run_asks_about_no_more_than_its_budget(trained, task, model, asked):
    corpus = task.stopping.pairs.corpus
    near = nearest_within(corpus.vectors)
    left, right = np.repeat(np.arange(len(corpus)), NEIGHBOURS), near.rows.ravel()
    pairs = model.pairs(replace(corpus, similarities=near.similarities), left, right, RUNTIME)
    replace(stack.restore(trained.files()), doubt=[-99, 99], neighbours=2).logits(pairs)
    assert len(corpus) <= len(asked) <= 2 * len(corpus)


def test_odd_texts_score_finitely_symmetrically_and_alone(trained, model):
    def logits(left, right, threads=1):
        corpus = Corpus(ODD_TEXTS, np.zeros((len(ODD_TEXTS), 1), np.int8))
        return CrossEncoder(trained.network.weights).logits(model.pairs(corpus, left, right, Runtime(threads)))

    square = logits(*np.indices((len(ODD_TEXTS),) * 2).reshape(2, -1), threads=2).reshape(len(ODD_TEXTS), -1)
    assert np.isfinite(square).all()
    for row in range(len(ODD_TEXTS) - 1):
        assert logits([row + 1], [row]) == square[row, row + 1]


def test_serving_computes_what_training_does(trained, task):
    pairs = task.stopping.pairs.take(np.arange(0, 300, 20))
    in_order = np.array([sorted(sides, key=pairs.corpus.texts.__getitem__) for sides in pairs.rows])
    pairs = replace(pairs, left=in_order[:, 0], right=in_order[:, 1])
    network, weights = TrainableCross(pairs), safetensors.numpy.load(trained.network.weights)
    network.load({name: array.astype(np.float32) for name, array in weights.items()})
    assert weights[OUTPUT].any()
    np.testing.assert_allclose(trained.network.logits(pairs), network.outputs(network.packed(pairs)), atol=0.2)


def test_the_judge_learns_and_is_served_as_it_was_trained(trained, task, model):
    long = "Is it true that " + "some very old and " * 12 + "red lamps break?"
    texts = [
        "How do I buy a car?",
        "How can I purchase a car?",
        "How do I sell a car?",
        "Dogs bite men",
        "Men bite dogs",
    ]
    corpus = Corpus([*texts, long, long.replace("red", "blue")], np.zeros((7, 1), np.int8))
    pairs = model.pairs(corpus, [0, 0, 3, 5], [1, 2, 4, 6], replace(RUNTIME, judge_folder=Settings().judge_folder))
    network, contrary = TrainableJudge(pairs), np.array([0, 1, 0, 1], np.float32)
    assert (np.sign(TunedJudge(safetensors.numpy.save({})).logits(pairs))[:2] == [1, -1]).all()
    for _ in range(6):
        network.learn(network.packed(pairs), lambda logits: expit(logits) - contrary, 2e-3)

    tuned = replace(trained, network=TunedJudge(safetensors.numpy.save(network.weights())))
    logits = stack.restore(tuned.files()).network.logits(pairs)
    assert ((logits > 0) == contrary).all()
    np.testing.assert_allclose(logits, network.outputs(network.packed(pairs)), atol=0.3)
    assert isinstance(stack.train(replace(task, tuning=None, earlier=tuned, with_judge=False))[0], Boosted)


def test_a_crashed_training_goes_on_from_its_checkpoint(task):
    saved, shares = [], []

    def crash(checkpoint):
        saved.append(checkpoint)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        stack.train(replace(task, control=TrainingControl(3600, save_checkpoint=crash)))
    resumed, _ = stack.train(replace(task, control=TrainingControl(3600, shares.append, saved.pop)))
    assert min(shares) >= 0.5
    assert accuracy(resumed, task.stopping) > 0.97


def test_scoring_needs_no_tensorflow():
    script = "import sys, models.scorers.stack, models.encoders.int8; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_doubt_is_given_in_order():
    with pytest.raises(ValueError, match="lower probability first"):
        StackSettings(doubt=(0.9, 0.1))
