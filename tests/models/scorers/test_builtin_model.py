"""The model that needs no labels, on the real encoder."""

import csv
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.pipeline import find_duplicates
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.features import FEATURE_NAMES, NEIGHBOUR_FEATURES, feature_matrix
from dupwatch.models.search.index import nearest_within

RUNTIME = Runtime()
with (Path(__file__).parent / "lookalikes.csv").open(encoding="utf-8") as file:
    CASES = list(csv.DictReader(file))
TEXTS = [case[column] for case in CASES for column in ("question1", "question2")]
ODD_TEXTS = ["", " ", "?", "???", "\x00", "-", "<p></p>", "A) B)", "1.", "a\n\nb", "٣", "'s", "é" * 9000]

PROBLEMS = [
    "The invoice page shows a blank screen after I press download.",
    "My bank card is declined although the balance is sufficient.",
    "Calendar events appear an hour late since the clocks changed.",
    "The mobile app drains the battery overnight.",
    "Search returns nothing for words with accents.",
    "Our team cannot upload videos larger than a gigabyte.",
    "Notification emails land in the spam folder.",
    "Dark mode makes the chart legends unreadable.",
]
TEMPLATE = (
    "Hello support team,\n{}\nI have read the documentation and searched the existing tickets.\n"
    "This message and its attachments are confidential. If you are not the intended recipient, delete it."
)


@pytest.fixture(scope="module")
def encoder():
    return pretrained("accurate", RUNTIME)


@pytest.fixture(scope="module")
def model(encoder):
    return fit_builtin([], encoder, RUNTIME)


def corpus_of(model, texts):
    return Corpus(texts, model.embed(texts, RUNTIME)[0])


def score(model, one, other):
    corpus = corpus_of(model, [one, other])
    probabilities = model.score(corpus, [0], [1], RUNTIME)
    return probabilities[0], model.explain(corpus, [0], [1], probabilities >= model.threshold)[0]


def run(encoder, texts):
    return find_duplicates(fit_builtin(texts, encoder, RUNTIME), texts, RUNTIME).canonical.tolist()


@pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])
def test_each_lookalike_case_is_right_as_a_lone_pair(model, case):
    probability, _ = score(model, case["question1"], case["question2"])
    assert (probability >= model.threshold) == (case["is_duplicate"] == "1")


def test_the_lookalike_cases_are_right_as_one_collection(encoder):
    canonical = run(encoder, TEXTS)
    together = [canonical[row] == canonical[row + 1] for row in range(0, len(TEXTS), 2)]
    assert together == [case["is_duplicate"] == "1" for case in CASES]


@pytest.mark.parametrize(
    ("frame", "one", "other", "reason"),
    [
        ("A bus covers {} km in 3 hours. How fast is it?", "120", "150", "numbers differ: “120” against “150”"),
        ("How do I open a socket in {}?", "C++", "C#", "symbols differ: “++” against “#”"),
        ("How do I delete {} row?", "one", "every", "numbers differ: only one has “one”"),
        ("Solve x {} 3 = 9", "-", "+", "symbols differ: “-” against “+”"),
        ("Why {} my printer show up?", "does", "doesn't", "negation differs: only one has “not”"),
        ("How do I turn {}?", "CSV into JSON", "JSON to CSV", "order differs: “CSV” and “JSON” change places"),
        ("{} was the bridge built?", "When", "Why", "the question differs: “when” against “why”"),
        ("How do I turn {} notifications?", "on", "off", "direction differs: “on” against “off”"),
        ("Is the shop open on {}?", "Monday", "Tuesday", "same but for the words: “Monday” against “Tuesday”"),
        ("Is 5 {} enough for this sensor?", "mW", "MW", "same but for the words: “mW” against “MW”"),
        ("What does {} mean in a chat?", "😀", "🔥", "same but for the words: “😀” against “🔥”"),
        ("{}明天的天气怎么样？", "北京", "上海", "same but for the words: “北京” against “上海”"),
    ],
)
def test_a_lookalike_is_a_possible_duplicate_that_says_what_differs(model, frame, one, other, reason):
    probability, said = score(model, frame.format(one), frame.format(other))
    assert model.possible_threshold <= probability < model.threshold
    assert said == reason


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        ("How do I renew my passport?", "How do I renew my pasport?", "same words, one typo"),
        ("How do I log in to the portal?", "How do I login to the portal?", "same words, written differently"),
        ("Can I rent for twenty five days?", "Can I rent for 25 days?", "same words, written differently"),
        ("In Python, how do I sort a list?", "How do I sort a list in Python?", "same words, in another order"),
        ("<p>How do I <b>print</b> it?</p>", "How do I **print** it?", "same words, written differently"),
        ("How do I buy a new laptop?", "How do I purchase a new laptop?", "the same, with “buy” for “purchase”"),
        ("Wo finde ich meine Rechnung?", "Wo kann ich meine Rechnung finden?", "same key words, differently phrased"),
        ("如何重置我的密码？", "我该如何重置密码？", "same key words, differently phrased"),
        ("Where is it?", "Where  is\nit?", "identical text"),
    ],
)
def test_a_flag_says_what_is_the_same(model, one, other, reason):
    probability, said = score(model, one, other)
    assert probability >= model.threshold
    assert said == reason


def test_a_typo_is_found_among_closer_neighbours(encoder):
    devices = ["router", "laptop", "phone", "tablet", "bank", "email", "wifi", "admin", "modem", "work", "game"]
    rivals = [f"How {verb} I reset my {device} password?" for device in devices for verb in ("do", "can")]
    canonical = run(encoder, ["How do I reset my password?", *rivals, "how do i reset my pasword"])
    assert [row for row, first in enumerate(canonical) if first == 0] == [0, len(rivals) + 1]


def test_texts_that_the_encoder_cannot_read_match_by_spelling_only(encoder):
    texts = [
        "ฉันจะเปลี่ยนรหัสผ่านได้อย่างไร",
        "จะเปลี่ยนรหัสผ่านได้อย่างไรครับ",
        "ฉันจะยกเลิกคำสั่งซื้อได้อย่างไร",
        "Wie kann ich mein Passwort zurücksetzen?",
        "Wie kann ich meine Bestellung stornieren?",
        "결제는 어떻게 하나요?",
        "결혼은 어떻게 하나요?",
        "🎉🎉",
        "🚗🚗",
        "How do I change my password?",
    ]
    assert run(encoder, texts) == [0, 0, *range(2, len(texts))]


@pytest.mark.parametrize(
    "layout", ["{} A) {} B) {} C) {} D) {}", "{}\n\n1. {}\n2. {}\n3. {}\n4. {}", "{}\n\n{}\n\n{}\n\n{}\n\n{}"]
)
def test_exam_items_match_with_shuffled_options_but_not_with_other_options(encoder, layout):
    stem = "Which of the following planets has the shortest year?"
    options = ["Mars Mercury Venus Earth", "Venus Earth Mercury Mars", "Mars Saturn Venus Earth"]
    assert run(encoder, [layout.format(stem, *names.split()) for names in options]) == [0, 0, 2]


@pytest.mark.parametrize("count", [2, len(PROBLEMS)])
def test_a_shared_template_does_not_make_tickets_alike(encoder, count):
    assert run(encoder, [TEMPLATE.format(problem) for problem in PROBLEMS[:count]]) == list(range(count))


def test_a_template_does_not_hide_a_duplicate(encoder):
    texts = [*map(TEMPLATE.format, PROBLEMS), PROBLEMS[3]]
    assert run(encoder, texts) == [*range(len(PROBLEMS)), 3]


def test_a_title_that_many_tickets_share_still_counts(encoder):
    titles = ("The app crashes on startup", "My payment was declined")
    texts = [f"{title}\n\n{problem}" for title in titles for problem in PROBLEMS[:5]]
    assert all(canonical // 5 == row // 5 for row, canonical in enumerate(run(encoder, texts)))


def test_one_question_about_two_passages_is_two_questions(encoder):
    passages = (" ".join(PROBLEMS[:3]), " ".join(PROBLEMS[3:6]))
    questions = [
        f"{question} in this passage?"
        for question in (
            "What is the main idea",
            "Who is speaking",
            "Which word is misused",
            "How many faults occur",
            "Where is the turning point",
        )
    ]
    texts = [f"{passage} {question}" for passage in passages for question in questions]
    assert run(encoder, texts) == list(range(10))


@pytest.mark.parametrize(
    ("one", "other", "flagged"),
    [
        (
            "How can I change from monthly billing to annual billing?",
            "How do I switch from annual to monthly billing?",
            False,
        ),
        (f"{' '.join(PROBLEMS)} Who lit the lamp?", f"{' '.join(PROBLEMS)} What did the ship carry?", False),
        ("Is ice cold?\n\nYes\nNo", "Is ice cold?\n\nNo\nYes", True),
        (
            "How do I reset my password?\n\nI forgot it\nPlease help",
            "How do I reset my password?\n\nForgot it today\nThanks",
            True,
        ),
    ],
)
def test_routes_endings_and_two_options(model, one, other, flagged):
    assert (score(model, one, other)[0] >= model.threshold) == flagged


def test_title_and_body_both_count(encoder):
    body = " ".join(PROBLEMS[:4])
    texts = [
        f"Several faults since the update\n\n{body}",
        f"Several faults since the update\n\n{' '.join(PROBLEMS[4:])}",
        f"Request for a refund of the annual fee\n\n{body}",
        f"Several faults since the last update\n\n{body} Thanks!",
    ]
    assert run(encoder, texts) == [0, 1, 2, 0]


@pytest.mark.parametrize("words", [300, 30_000])
@pytest.mark.parametrize("frame", ["{start} {own}", "{start} {own} {start}"])
def test_long_texts_are_not_flagged_for_a_shared_passage(model, words, frame):
    start = " ".join(random.Random(0).choices(" ".join(PROBLEMS).split(), k=words))
    one, other = (frame.format(start=start, own=own) for own in PROBLEMS[:2])
    assert score(model, one, other)[0] < model.threshold


def test_a_group_larger_than_a_neighbour_list_stays_whole(encoder):
    parts = (
        ["", "Hi, ", "Hello! ", "Please, ", "Hey, "],
        ["how do I", "how can I", "how should I", "how do you", "how could I"],
        [" reset my password", " reset my pasword", " reset the password", " reset my passwrod", " reset a password"],
        ["?", ", please?", "? Thanks", "? Thank you!"],
    )
    variants = ["".join(chosen) for chosen in itertools.product(*parts)]
    assert run(encoder, variants + PROBLEMS) == [0] * 500 + list(range(500, 500 + len(PROBLEMS)))


@pytest.mark.parametrize(("texts", "canonical"), [([], []), (["a"], [0]), (["", " ", "a", "a "], [0, 1, 2, 2])])
def test_tiny_collections(encoder, texts, canonical):
    assert run(encoder, texts) == canonical


def test_a_closing_question_mark_and_an_opening_capital_are_ignored(model):
    other = "Which city is the capital of France?"
    assert score(model, "What is France's capital?", other) == score(model, "what is France's capital", other)


@pytest.mark.parametrize("neighbours_known", [False, True])
def test_results_are_symmetric_and_independent_of_other_pairs(encoder, neighbours_known):
    texts = TEXTS + ODD_TEXTS + [TEMPLATE.format(problem) for problem in PROBLEMS[:3]]
    model = fit_builtin(texts, encoder, RUNTIME)
    vectors = model.embed(texts, RUNTIME)[0]
    similarities = nearest_within(vectors).similarities if neighbours_known else None
    left, right = np.triu_indices(len(texts), 1)

    def results(left, right):
        corpus = Corpus(texts, vectors, similarities)
        assert all(model.explain(corpus, left, right, left % 2 == 0))
        features = feature_matrix(model.pairs(corpus, left, right, RUNTIME))
        return np.column_stack([model.score(corpus, left, right, RUNTIME), features])

    together = results(left, right)
    assert ((together[:, 0] >= 0) & (together[:, 0] <= 1)).all()
    with ThreadPoolExecutor(1) as fresh_thread:  # It has seen no words yet.
        np.testing.assert_allclose(fresh_thread.submit(results, right, left).result(), together, atol=1e-6)
    for pair in np.random.default_rng(0).choice(len(left), 40):
        np.testing.assert_allclose(results(left[[pair]], right[[pair]])[0], together[pair], atol=1e-5)
    of_neighbours = together[:, 1:][:, [FEATURE_NAMES.index(name) for name in NEIGHBOUR_FEATURES]]
    assert (np.isnan(of_neighbours) != neighbours_known).all()


def test_a_model_survives_its_bytes(encoder):
    texts = TEXTS + [TEMPLATE.format(problem) for problem in PROBLEMS]
    model = fit_builtin(texts, encoder, RUNTIME)
    restored = Model.from_bytes(model.to_bytes())
    assert restored.to_bytes() == model.to_bytes()
    assert restored.vector_versions == model.vector_versions
    for before, after in zip(*(find_duplicates(each, texts, RUNTIME) for each in (model, restored)), strict=True):
        np.testing.assert_array_equal(before, after)


def test_a_vector_keeps_its_version_only_while_it_stays_the_same(model, encoder):
    texts = [TEXTS[0], TEXTS[-1], TEMPLATE.format(PROBLEMS[0])]

    def stored(model):
        vectors, versions = model.embed(texts, RUNTIME)
        return [model.vector_versions[version] for version in versions], vectors

    old_versions, old_vectors = stored(model)
    for sample, reusable in ((TEXTS, [0]), ([TEMPLATE.format(problem) for problem in PROBLEMS], [])):
        refitted = fit_builtin(sample, encoder, RUNTIME)
        assert [row for row, name in enumerate(old_versions) if name in refitted.vector_versions] == reusable
        np.testing.assert_array_equal(stored(refitted)[1][reusable], old_vectors[reusable])
