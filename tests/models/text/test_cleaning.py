import pytest

from dupwatch.models.text.cleaning import clean, learn_boilerplate
from dupwatch.models.text.folding import fold


@pytest.mark.parametrize(
    ("one", "other"),
    [("ＡＢＣ　１", "ABC 1"), ("cafe\u0301", "café"), (" a \n\t b ", "a b"), ("ｶﾞ", "ガ"), ("\u200b", "")],
)
def test_fold_joins_width_composition_and_space(one, other):
    assert fold(one) == other


@pytest.mark.parametrize(("one", "other"), [("10²", "102"), ("mW", "MW"), ("①", "1")])
def test_fold_keeps_what_changes_meaning(one, other):
    assert fold(one) != fold(other)


@pytest.mark.parametrize(
    "text",
    [
        "Is a < b and b > c",
        "C# or F#",
        "2*3*4 and 2 ** 3 ** 4",
        "x*y*z",
        "How do I centre a <div>",
        "List<String> to vector<int>",
        "a[i](x)",
        "R&D at AT&T, ?a=1&copy=2",
        "Plan B. Is it safe",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ('<div class="q"><p>Is a &lt; <b>b</b>?</p></div><!-- note --><style>p {}</style>', "Is a < b"),
        ("10<sup>2</sup>", "10^2"),
        ('Name this: <img src="owl.png">', "Name this: owl.png"),
        ("## Why *does* `sort` [fail](https://example.org/a)?", "Why does sort fail"),
        ("Title?\r\n\r\n{code:java}one{code}\ntwo.", "Title\none two."),
        ("Pick one (a) owl (b) cat\nAnswer: A", "Pick one\tcat\towl"),
    ],
)
def test_markup_and_option_labels_go(text, cleaned):
    assert clean(text) == cleaned


@pytest.mark.parametrize("piece", ["word ", "<a ", "<!--", "*a ", "[a](", "`", "A) ", "\n", "{code:", "> ", "- "])
def test_a_huge_text_comes_out_bounded(piece):
    assert len(clean("</b>x" + piece * (200_000 // len(piece)))) < 10_000


def test_boilerplate_goes_unless_it_is_all_there_is():
    footer = "Sent from my phone. Please excuse typos."
    boilerplate = learn_boilerplate([f"Trouble with the printer on floor {floor}\n{footer}" for floor in range(9)])
    assert clean(f"The lift is stuck. {footer}", boilerplate) == "The lift is stuck."
    assert clean(footer, boilerplate) == footer


def test_a_popular_question_is_not_boilerplate():
    assert not learn_boilerplate([f"How do I reset my password? Thanks, user{number}" for number in range(50)])
