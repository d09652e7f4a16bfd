"""The pretrained judge, and the default model that uses it."""

import csv
import random
from dataclasses import replace

import numpy as np
import pytest

from dupwatch.models.base.runtime import EncoderUnavailable
from dupwatch.models.clustering.pipeline import adapted
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.judge import network
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.rules import step
from tests.support.driving import ROOT
from tests.support.encoder_folders import INSTALLED

ASKED = [
    ("A man is eating", "A man eats food"),
    ("The door is open", "The door is closed"),
    ("A man is eating", "A man is eating soup in Rome"),
]


def cases(path):
    with (ROOT / path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def model():
    return fit_builtin([], pretrained("accurate", INSTALLED), INSTALLED, judge=True)


def scored(model, pairs, memory=None):
    texts, left = [text for both in pairs for text in both], np.arange(0, 2 * len(pairs), 2)
    corpus = Corpus(texts, model.embed(texts, INSTALLED)[0], memory=memory or Memory())
    return model.score(corpus, left, left + 1, INSTALLED)


def mistakes(model, rows):
    flagged = scored(model, [(row["question1"], row["question2"]) for row in rows]) >= model.threshold
    truth = np.array([row["is_duplicate"] == "1" for row in rows])
    return flagged[~truth], ~flagged[truth]


def test_it_tells_entailment_from_contradiction_and_from_an_addition():
    follows, contradicts, adds = network.margins(ASKED, Memory(), INSTALLED)
    assert follows.min() > 2
    assert contradicts[0] < -3
    assert adds[1] < -3


def test_a_reading_depends_on_neither_its_company_nor_the_threads():
    together = network.margins(ASKED, Memory(), replace(INSTALLED, threads=2))
    np.testing.assert_array_equal(together, [network.margins([one], Memory(), INSTALLED)[0] for one in ASKED])


def test_what_is_remembered_needs_no_network(tmp_path):
    memory, broken = Memory(), replace(INSTALLED, judge_folder=tmp_path)
    first = network.margins(ASKED, memory, INSTALLED)
    np.testing.assert_array_equal(network.margins(ASKED[::-1], Memory([memory.fresh()]), broken), first[::-1])
    with pytest.raises(EncoderUnavailable, match="nli-deberta"):
        network.margins(ASKED, Memory(), broken)


def test_other_weights_are_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"something else")
    with pytest.raises(EncoderUnavailable, match="other weights"):
        network.load(replace(INSTALLED, judge_folder=tmp_path))


@pytest.mark.parametrize("path", ["tests/models/scorers/lookalikes.csv", "tests/models/rules/exact_and_loose.csv"])
def test_the_known_cases_are_all_right(model, path):
    assert not np.concatenate(mistakes(model, cases(path))).any()


def test_few_of_the_benchmarks_lookalikes_are_wrong(model):
    wrong, missed = mistakes(model, cases("benchmarks/lookalikes.csv"))
    assert wrong.mean() < 0.05
    assert missed.mean() < 0.15


def test_exact_differences_hold_without_the_judge(model):
    exact = ("notation", "case", "not a typo", "mark-up", "wrapping")
    rows = [row for row in cases("tests/models/rules/exact_and_loose.csv") if row["kind"] in exact]
    assert not np.concatenate(mistakes(replace(model, judge=None), rows)).any()


def test_a_model_that_labels_trust_is_not_trusted_with_what_it_cannot_read(model):
    texts = [
        f"My friend replied {reply} to my news, is that good?" for reply in ("wow", "ouch", "🥳", "😬", "水", "火")
    ]
    pairs = model.pairs(model.corpus(texts, INSTALLED), [0, 2, 4], [1, 3, 5], INSTALLED)
    ruled = step.apply(pairs, np.full(3, 0.9), np.full((3, 2), np.nan), dict.fromkeys(step.CASES, 0.7), (), 0.5)
    assert (ruled >= 0.5).tolist() == [True, False, False]


def test_a_stray_not_or_number_does_not_hold_back_a_long_rewording(model):
    one = "I have had a headache for 3 days and painkillers do not help. What should I do?"
    other = "What can I do about a lasting headache that stays even after taking painkillers?"
    assert scored(model, [(one, other)])[0] >= model.threshold


def test_a_reason_quotes_a_verb_with_its_particle(model):
    texts = ["How do I enable dark mode?", "How do I turn on dark mode?"]
    corpus = Corpus(texts, model.embed(texts, INSTALLED)[0])
    assert model.explain(corpus, [0], [1], [True]) == ["the same, with “enable” for “turn on”"]


def test_other_languages_and_equal_words_are_not_read(model):
    memory = Memory()
    scored(
        model, [("비밀번호를 어떻게 바꾸나요?", "비밀번호는 어떻게 바꿔요?"), ("Where is it?", "where is it")], memory
    )
    assert not len(memory.fresh())
    scored(model, [("My card was declined", "My card was rejected")], memory)
    assert len(memory.fresh()) == 1


def test_scores_are_symmetric_and_survive_the_models_bytes(model):
    rows = random.Random(0).sample(cases("benchmarks/lookalikes.csv"), 30)
    pairs, model = (
        [(row["question1"], row["question2"]) for row in rows],
        replace(model, judge=replace(model.judge, shift=1)),
    )
    restored = Model.from_bytes(model.to_bytes())
    assert restored.judge == model.judge
    np.testing.assert_allclose(scored(restored, [both[::-1] for both in pairs]), scored(model, pairs), atol=1e-6)


def test_the_odds_rise_for_popular_questions_and_not_for_templates(model):
    def shift(texts):
        return adapted(model, Corpus(texts, model.embed(texts, INSTALLED)[0]), INSTALLED).judge.shift

    wishes = ("How do I {}?", "I want to {}", "Help me {}", "Is there a way to {}?", "I need to {}")
    deeds = ("{} my account", "{} my profile", "{} this account for good")
    popular = [
        wish.format(deed.format(verb)) for wish in wishes for deed in deeds for verb in ("delete", "remove", "erase")
    ]
    cities = "Paris Rome Lima Oslo Cairo Delhi Tokyo Quito Berlin Madrid Lisbon Vienna".split()
    templates = [f"What is the {best} hotel in {city}?" for city in cities for best in ("best", "worst", "oldest")]
    assert shift(popular) > shift(templates) == 0
