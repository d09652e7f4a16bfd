import json
import re
import shlex

import pytest

from dupwatch.models.text.cleaning import clean
from dupwatch.worker.config.errors import Refused

STEM = "What do plants need most?"
OPTIONS = [
    ["Light, which their leaves turn into the sugar that they live on.", "Salt", "Wind", "Noise"],
    ["Shade", "Water", "Frost", "Sand"],
    ["Noise", "Wind", "Light, which their leaves turn into the sugar that they live on.", "Salt"],
]


def spread(names):
    return lambda options: dict(zip(names.split(), options, strict=True))


def bank(layout, stem=STEM):
    return json.dumps([{"question": stem, **layout(options)} for options in OPTIONS])


LAYOUTS = {
    "opa": spread("opa opb opc opd"),
    "answer1": spread("answer1 answer2 answer3 answer4"),
    "Spanish": spread("Opción_A Opción_B Opción_C Opción_D"),
    "numbered distractors": spread("distractor3 distractor1 distractor2 correct_answer"),
    "distractors": lambda o: {"correct": o[0], "distractors": o[1:]},
    "list": lambda o: {"answers": o, "correct": 1},
    "list with no key": lambda o: {"answers": o},
    "list in a text": lambda o: {"answers": json.dumps(o), "answer": "A"},
    "list from pandas": lambda o: {"answers": repr(o)},
    "objects": lambda o: {"answers": [{"id": n, "text": text, "isCorrect": not n} for n, text in enumerate(o)]},
    "by letter": lambda o: {"options": dict(zip("ABCD", o, strict=True))},
    "two lists": lambda o: {"choices": {"text": o, "label": list("ABCD")}},
    "in the question": lambda o: {
        "question": {"stem": STEM, "choices": [{"label": n, "text": text} for n, text in zip("ABCD", o, strict=True)]}
    },
    "own letters": lambda o: {"passage": "Ferns.", "options": [f"({n}){t}" for n, t in zip("ABCD", o, strict=True)]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_options_tell_items_apart_and_their_order_does_not(layout, read):
    items = read(bank(LAYOUTS[layout]), "bank.json").items
    first, other, shuffled = (clean(f"{item['title']}\n\n{item['body']}") for item in items)
    assert first == shuffled != other
    assert other.split("\t")[1:] == sorted(OPTIONS[1])


@pytest.mark.parametrize("name", ["passage", "context"])
def test_a_passage_is_part_of_its_question(name, read):
    found = read(f"{name},question,answer\nBees dance.,Who dances?,Bees\n")
    assert (found.items[0]["body"], found.stream.left_out) == ("Bees dance.", ["answer"])


def test_options_with_no_stem_are_rejected(read):
    found = read("question,opa,opb\n,True,False\nMoss flowers.,True,False\n")
    assert (len(found.items), [row["cause"] for row in found.rejected]) == (1, ["blank text"])


def test_an_answer_key_is_no_id(read):
    assert len(read("question,A,B,C,key\nWhy?,a,b,c,A\nHow?,d,e,f,A\n").items) == 2


@pytest.mark.parametrize(
    ("layout", "stem"),
    [
        (spread("pick_1 pick_2 pick_3 pick_4"), STEM),
        (spread("w x y z"), STEM),
        (lambda o: spread("red green blue gold")(o) | {"answer": "B"}, STEM),
        (spread("red green blue gold"), "Which of these do plants need?"),
        (lambda o: {"candidates": o}, STEM),
        (lambda o: {"options": ["Yes", "No"], "reading": f"The gardener says that {o[1]} helps."}, STEM),
        (lambda o: {"options": ["Yes", "No"], "figure": f"{o[1]}.png"}, STEM),
    ],
)
def test_equal_stems_that_differ_in_an_unknown_column_are_refused(layout, stem, read):
    with pytest.raises(Refused, match="lines 1 and 2 have the same text") as caught:
        read(bank(layout, stem), "bank.json")
    apart, alike = (shlex.split(given)[1::2] for given in re.findall(r"give (.*?)\.(?: |$)", str(caught.value)))
    for columns, texts in (apart, 2), (alike, 1):
        items = read(bank(layout, stem), "bank.json", text_columns=columns).items
        assert len({item["body"] for item in items[:2]}) == texts


@pytest.mark.parametrize(
    "layout",
    [
        lambda o: {"reporter": o[0], "resolution": o[1], "what we said": f"We told them about {o[1]} again."},
        lambda o: {"answer": o[0], "city": o[1], "tags": o},
        lambda o: {"agent": o[1], "field1": o[0], "field2": o[1], "field3": o[2]},
        lambda o: {"agent": o[1], "answer1": o[0], "answer2": o[1], "article": o[2]},
        lambda o: {"answers": o[: len(o[1]) - 2]},
        lambda o: {"answers": {"text": o, "answer_start": [1, 2, 3, 4]}},
        lambda o: {
            "options": ["Yes", "No"],
            "author": o[1],
            "explanation": f"It is because of {o[1]} alone.",
            "x": o[2],
        },
    ],
)
def test_true_duplicates_may_differ_in_what_is_left_out(layout, read):
    found = read(bank(layout), "bank.json")
    assert len({(item["title"], item["body"]) for item in found.items}) == 1
    assert found.stream.left_out == [name for name in layout(OPTIONS[0]) if name != "options"]
