"""What is the same in a pair, or what differs, in words for a moderator."""

import numpy as np

from dupwatch.models.pairs.alignment import Alignment
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import Difference, missing_words, visible_differences
from dupwatch.models.rules.word_order import swapped_words
from dupwatch.models.text.cleaning import OMITTED
from dupwatch.models.text.language import FOREIGN
from dupwatch.models.text.words import Role

_MOST_WORDS = 4
_LONGEST_WORD = 30
_ANY_CONTENT = (Role.CONTENT, Role.NUMBER, Role.SYMBOL, Role.NEGATION)

# How each kind is named, and the roles of the words that are quoted.
_NAMED = {
    Difference.OPTIONS: ("options differ", _ANY_CONTENT),
    Difference.PASSAGE: ("a long passage is shared, but the rest differs", (Role.CONTENT,)),
    Difference.NUMBERS: ("numbers differ", (Role.NUMBER,)),
    Difference.SYMBOLS: ("symbols differ", (Role.SYMBOL,)),
    Difference.NEGATION: ("negation differs", (Role.NEGATION,)),
    Difference.ASKING: ("the question differs", (Role.ASKING,)),
    Difference.DIRECTION: ("direction differs", (Role.LIGHT, Role.CONTENT)),
    Difference.WORDS: ("same but for the words", (Role.CONTENT,)),
    Difference.NONE: ("", (Role.CONTENT,)),
}
_QUOTED = np.array([[role in _NAMED.get(kind, ("", ()))[1] for role in Role] for kind in Difference])


def reasons(pairs: Pairs) -> list[str]:
    words, parsed = pairs.alignment, pairs.parsed
    kinds = visible_differences(pairs)
    # Where much of the wording differs, as between tickets, a stray number is not what sets two texts apart.
    kinds[(kinds > Difference.PASSAGE) & (missing_words(words).min(axis=1) > _MOST_WORDS)] = Difference.NONE
    quotes = _quotes(words, np.flatnonzero(words.missing & _QUOTED[kinds[words.slot >> 1], words.role]))
    sameness = _sameness(pairs)
    openings = np.where((parsed.language[pairs.rows] >= FOREIGN).any(axis=1), "similar wording", "similar meaning")
    result = []
    for pair, (kind, ones, others) in enumerate(zip(kinds.tolist(), quotes[::2], quotes[1::2], strict=True)):
        if kind == Difference.ORDER:
            result.append("order differs: {} and {} change places".format(*swapped_words(words, pair) or ("", "")))
        elif kind == Difference.CONTEXT:
            result.append("the passages or templates that they come with differ")
        elif kind:
            result.append(f"{_NAMED[kind][0]}: {_contrast(ones, others)}")
        elif ones and others:
            result.append(f"{openings[pair]}; words differ: {ones}, {others}")
        elif ones or others:
            result.append(f"same key words, and one adds: {ones or others}")
        else:
            result.append(sameness[pair])
    return result


def _contrast(ones: str, others: str) -> str:
    return f"{ones}, {others}" if ones and others else f"{ones or others} in one text only"


def _quotes(words: Alignment, tokens: np.ndarray) -> list[str]:
    """For each slot, the first few of its `tokens`."""
    unspaced = words.trait("unspaced", tokens) | (words.role[tokens] == Role.SYMBOL)
    follows = np.append(False, unspaced[1:] & unspaced[:-1] & (np.diff(tokens) == 1))[: len(tokens)]
    quotes, counts = [""] * words.lengths.size, [0] * words.lengths.size
    for slot, word, joins in zip(words.slot[tokens].tolist(), words.spelling(tokens), follows.tolist(), strict=True):
        if len(word) > 1 and f" {word} " in f" {quotes[slot]} ":
            continue
        counts[slot] += 0 if joins and counts[slot] and len(quotes[slot]) < _LONGEST_WORD else 1
        if counts[slot] <= _MOST_WORDS:
            shown = "(the middle of a long text)" if word[0] == OMITTED else word[:_LONGEST_WORD]
            quotes[slot] += shown if joins or not quotes[slot] else f" {shown}"
        elif not quotes[slot].endswith("…"):
            quotes[slot] += " …"
    return quotes


def _sameness(pairs: Pairs) -> list[str]:
    """How each pair would be described if no key word were missing."""
    words, parsed = pairs.alignment, pairs.parsed
    typos = words.total(np.flatnonzero(words.misspelt)).max(axis=1)
    reworded = words.missing_counts.any(axis=(0, 2))
    cases = {
        "blank text": (parsed.length[pairs.rows] == 0).any(axis=1),
        "identical text": parsed.identity[pairs.left] == parsed.identity[pairs.right],
        "same question and options": parsed.options[pairs.rows].all(axis=1),
        "same key words, differently phrased": reworded,
        "same words, one typo": typos == 1,
        "same words, some typos": typos > 1,
        "same words, in another order": words.reorderings.any(axis=1),
    }
    names = [*cases, "same words, written differently"]
    return [names[case] for case in np.select(list(cases.values()), range(len(cases)), len(cases)).tolist()]
