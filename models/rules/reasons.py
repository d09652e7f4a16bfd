"""What is the same in a pair, or what differs, in a short sentence for a moderator."""

import numpy as np

from dupwatch.models.pairs.alignment import Alignment
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import Difference, first_of
from dupwatch.models.rules.step import findings
from dupwatch.models.rules.word_order import swapped_words
from dupwatch.models.text.cleaning import OMITTED
from dupwatch.models.text.words import Role, is_unspaced

_RELATED = 0.5  # Below this cosine, a number or a negation is the least of the differences.
_PARTICLES = ("on", "off", "up", "down", "in", "out", "for", "by", "at")
_LONGEST_PHRASE = 5  # Words.
_LONGEST_QUOTE = 48
_ANY_CONTENT = (Role.CONTENT, Role.NUMBER, Role.SYMBOL, Role.NEGATION)

# How each kind is named, and the roles of the words that are quoted.
_NAMED = {
    Difference.NONE: ("", (Role.CONTENT,)),
    Difference.OPTIONS: ("options differ", _ANY_CONTENT),
    Difference.PASSAGE: ("a long passage is shared, but the rest differs", (Role.CONTENT,)),
    Difference.NUMBERS: ("numbers differ", (Role.NUMBER,)),
    Difference.SYMBOLS: ("symbols differ", (Role.SYMBOL,)),
    Difference.NEGATION: ("negation differs", (Role.NEGATION,)),
    Difference.ASKING: ("the question differs", (Role.ASKING, Role.CONTENT)),
    Difference.DIRECTION: ("direction differs", (Role.LIGHT, Role.CONTENT)),
    Difference.WORDS: ("same but for the words", (Role.CONTENT,)),
    Difference.NOTATION: ("notation differs", ()),
    Difference.CASE: ("capitals differ", ()),
    Difference.SPELLING: ("spelt alike, but no typo", ()),
    Difference.MARKUP: ("what is marked or linked differs", ()),
    Difference.SENTENCE: ("a part is shared, but the rest differs", (Role.CONTENT,)),
    Difference.OBLIGATION: ("one asks what is allowed, the other what is required", (Role.LIGHT,)),
    Difference.QUALIFIER: ("one is more specific", (Role.CONTENT,)),
}
_QUOTED = np.array([[role in _NAMED.get(kind, ("", ()))[1] for role in Role] for kind in Difference])


def reasons(pairs: Pairs, flagged: np.ndarray) -> list[str]:
    """Of a flag, why it is the same. Of any other pair, what differs."""
    words, (found, contrasts) = pairs.alignment, findings(pairs, ~flagged)
    kinds = np.where(flagged | (pairs.cosines < _RELATED), Difference.NONE, first_of(found))
    kind_of_token = kinds[words.slot >> 1]
    telling = words.missing & _QUOTED[kind_of_token, words.role]
    # "Turn on" and "for good" say more than "turn" and "good".
    joined = np.diff(words.slot) == 0
    beside = np.r_[telling[1:] & joined, False] | np.r_[False, telling[:-1] & joined]
    particles = words.missing & (words.place_among(_PARTICLES, np.arange(len(telling))) > 0) & (kind_of_token == 0)
    own = _phrases(words, telling | (particles & beside[: len(telling)]))
    shared = _phrases(words, ~words.missing & (words.role == Role.CONTENT))[::2]
    few = words.missing_counts[Role.CONTENT].max(axis=1) <= 2
    sameness = _sameness(pairs)
    result = []
    for pair, kind in enumerate(kinds.tolist()):
        one, other = contrasts.get(pair) or own[2 * pair : 2 * pair + 2]
        topic = f"both are about {_quoted(shared[pair])}" if shared[pair] else ""
        if kind == Difference.ORDER:
            reason = "order differs: {} and {} change places".format(
                *map(_quoted, swapped_words(words, pair) or ("", ""))
            )
        elif kind == Difference.CONTEXT:
            reason = "the passages or templates that they come with differ"
        elif kind:
            reason = f"{_NAMED[kind][0]}: {_contrast(one, other)}"
        elif not (one or other):
            reason = sameness[pair]
        elif not flagged[pair]:
            reason = f"{topic and f'{topic}, but '}they differ: {_contrast(one, other)}"
        elif not few[pair]:
            reason = f"the same in other words{topic and f': {topic}'}"
        elif one and other:
            reason = f"the same, with {_quoted(one)} for {_quoted(other)}"
        else:
            reason = f"the same, though one adds {_quoted(one or other)}"
        result.append(reason)
    return result


def _contrast(one: str, other: str) -> str:
    return f"{_quoted(one)} against {_quoted(other)}" if one and other else f"only one has {_quoted(one or other)}"


def _quoted(phrase: str) -> str:
    if phrase.startswith(OMITTED):
        return "the middle of a long text"
    return f"“{phrase}”" if len(phrase) <= _LONGEST_QUOTE else f"“{phrase[:_LONGEST_QUOTE]}…”"


def _phrases(words: Alignment, chosen: np.ndarray) -> list[str]:
    """For each slot, its most telling run of chosen words. A run may span one light word, as in "front of house"."""
    tokens, phrases = np.flatnonzero(chosen), [""] * words.lengths.size
    if not len(tokens):
        return phrases
    steps = np.diff(tokens)
    follows = (np.diff(words.slot[tokens]) == 0) & (
        (steps == 1) | ((steps == 2) & (words.role[tokens[1:] - 1] == Role.LIGHT))
    )
    opens = np.flatnonzero(np.r_[True, ~follows])
    firsts, lasts = tokens[opens], tokens[np.r_[opens[1:], len(tokens)] - 1]
    order = np.lexsort((-np.add.reduceat(words.rarity(tokens), opens), words.slot[firsts]))
    for run in order[np.diff(words.slot[firsts[order]], prepend=-1) > 0].tolist():
        spelt = words.spelling(slice(firsts[run], lasts[run] + 1))
        joint = "" if is_unspaced(spelt[0]) or words.role[firsts[run]] == Role.SYMBOL else " "
        cut = bool(joint) and len(spelt) > _LONGEST_PHRASE
        phrases[words.slot[firsts[run]]] = joint.join(spelt[:_LONGEST_PHRASE] + ["…"] if cut else spelt)
    return phrases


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
