"""Pairs that read alike but ask different things. Cosines are blind to these, so rules look for them."""

from enum import IntEnum

import numpy as np

from dupwatch.models.pairs.alignment import Alignment
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.synonyms import mean_the_same
from dupwatch.models.rules.word_order import swapped_words
from dupwatch.models.text.words import Role

POSSIBLE_SHARE = 0.5  # Of the threshold: from here a pair is a possible duplicate.
_HELD_FROM = 0.6  # Of the threshold: what a look-alike scores above this is squeezed.

_LONG_RUN = 20  # Words in a row.
_SWAP_COSINE = 0.85  # A swap hardly moves a vector, so it is sought beside changed words only from here.
_UNSPACED_SHARE = 0.4  # Of a word, for one character of Chinese, Japanese or Thai.


class Difference(IntEnum):
    """Stored trees take these numbers as an input, so they never change."""

    NONE = 0
    OPTIONS = 1
    PASSAGE = 2  # A long run of words is shared, and the rest is not.
    NUMBERS = 3
    SYMBOLS = 4
    NEGATION = 5
    ORDER = 6
    ASKING = 7  # When or why.
    DIRECTION = 8  # To or from, on or off.
    WORDS = 9  # A word or a short name is replaced.
    CONTEXT = 10  # What was left out as boilerplate differs, and outweighs the rest.
    NOTATION = 11  # Primes, brackets, underscores, option letters.
    CASE = 12
    SPELLING = 13  # Nearly one word, but no typo.
    MARKUP = 14
    SENTENCE = 15  # A sentence is shared, and the rest is not.
    OBLIGATION = 16  # May or must.
    QUALIFIER = 17  # One text is the other with words put in.
    CONTRADICTION = 18  # By the judge.


def hold_back(probabilities: np.ndarray, held: np.ndarray, threshold: float, most_share: float = 0.7) -> np.ndarray:
    """Turn the flags among `held` into possible duplicates, keeping their order."""
    knee, most = threshold * _HELD_FROM, threshold * most_share
    return np.where(held, np.interp(probabilities, (0, knee, 1), (0, knee, most)), probabilities)


def weights_of_words(pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[pair, side] each: the summed rarity of the key words, that of the missing ones, and their rarest."""
    words = pairs.alignment
    keys = np.flatnonzero((words.role >= Role.CONTENT) & ~words.repeated)
    rarity = words.rarity(keys)
    missing = rarity * words.missing[keys]
    return words.total(keys, rarity), words.total(keys, missing), words.largest(keys, missing)


def missing_words(words: Alignment) -> np.ndarray:
    """[pair, side]: the distinct content words that the other text lacks. A syllable is part of one."""
    tokens = words.missing_tokens[words.role[words.missing_tokens] == Role.CONTENT]
    keys = words.slot[tokens] * len(words.lexicon.stems) + words.stem[tokens]
    tokens = tokens[np.unique(keys, return_index=True)[1]]
    return words.total(tokens, np.where(words.trait("unspaced", tokens), _UNSPACED_SHARE, 1))


def word_differences(pairs: Pairs) -> np.ndarray:
    """The first kind that each pair of a batch shows by its words alone. The quick score and the trees go by it."""
    if "word differences" not in pairs.memo:
        kinds = first_of(word_findings(pairs))
        replaced = np.flatnonzero(kinds == Difference.WORDS)
        kinds[replaced[mean_the_same(pairs, replaced)]] = Difference.NONE
        pairs.memo["word differences"] = kinds
    return pairs.memo["word differences"]


def first_of(found: dict[Difference, np.ndarray]) -> np.ndarray:
    return np.select(list(found.values()), list(found), Difference.NONE).astype(np.uint8)


def word_findings(pairs: Pairs) -> dict[Difference, np.ndarray]:
    """For each kind, the pairs that show it."""
    if "word findings" not in pairs.memo:
        pairs.memo["word findings"] = _findings(pairs)
    return pairs.memo["word findings"]


def _findings(pairs: Pairs) -> dict[Difference, np.ndarray]:
    words = pairs.alignment
    missing, content = words.missing_counts, missing_words(words)
    options = pairs.parsed.options[pairs.rows]
    little_else = (content.max(axis=1) <= 2) & (missing[Role.LIGHT].min(axis=1) <= 1)
    negated = words.role_counts[Role.NEGATION] > 0
    return {
        Difference.OPTIONS: options.all(axis=1)
        & (options[:, 0] != options[:, 1])
        & missing[Role.CONTENT :].any(axis=(0, 2)),
        Difference.PASSAGE: _differ_beside_long_run(words),
        Difference.NUMBERS: _numbers_differ(words),
        Difference.SYMBOLS: missing[Role.SYMBOL].any(axis=1),
        Difference.NEGATION: (negated[:, 0] != negated[:, 1]) | (missing[Role.NEGATION].any(axis=1) & little_else),
        Difference.ORDER: _order_differs(words, content, pairs.cosines),
        Difference.ASKING: (content.sum(axis=1) == 0) & _asking_differs(words),
        Difference.DIRECTION: _direction_differs(words),
        Difference.WORDS: content.all(axis=1) & _one_thing_replaced(words, content),
        Difference.CONTEXT: _contexts_differ(pairs),
    }


def _numbers_differ(words: Alignment) -> np.ndarray:
    """A 1 that only one text has is no difference (one month, a month), unless a word takes its place."""
    numbers, content = words.missing_counts[Role.NUMBER], words.missing_counts[Role.CONTENT]
    replaced = (content == 0) & (content[:, ::-1] == 1) & (words.missing_counts[Role.LIGHT] == 0)
    return numbers.all(axis=1) | (numbers > words.lacked("1") * ~replaced).any(axis=1)


def _asking_differs(words: Alignment) -> np.ndarray:
    """To ask how something is done and where it is done is much the same. To ask why never is."""
    asking = words.missing_counts[Role.ASKING]
    replaced = asking.all(axis=1) & (asking > words.lacked("how", "where")).any(axis=1)
    return replaced | (words.lacked("why").any(axis=1) & (words.role_counts[Role.ASKING] <= 1).all(axis=1))


def _direction_differs(words: Alignment) -> np.ndarray:
    """A preposition, light elsewhere, is the whole point where only its counterpart differs."""
    towards, away = (words.lacked("to", "in", "into", "on", "for"), words.lacked("from", "out", "off", "against"))
    one_word_each = words.missing_counts[Role.CONTENT :].sum(axis=(0, 2)) <= 1
    return (towards * away[:, ::-1]).any(axis=1) & one_word_each & (words.missing_counts.sum(axis=0).min(axis=1) <= 2)


def _differ_beside_long_run(words: Alignment) -> np.ndarray:
    """Each text goes on in its own way after a shared start, or before a shared end."""
    run = words.shared_ends.sum(axis=1)
    missing = words.missing_counts[Role.CONTENT]
    return (run >= _LONG_RUN) & (missing.min(axis=1) >= 1) & (missing.max(axis=1) >= 2)


def _contexts_differ(pairs: Pairs) -> np.ndarray:
    """A reading passage with many questions is taken for a template, but each passage has its own answers."""
    parsed, differ = pairs.parsed, np.zeros(len(pairs), bool)
    for pair, rows in enumerate(pairs.rows if parsed.tables.boilerplate else ()):
        one, other = parsed.boilerplate[rows]
        unshared = (sum(own[key] for key in own.keys() - rest) for own, rest in ((one, other), (other, one)))
        differ[pair] = min(unshared) > parsed.length[rows].max()
    return differ


def _one_thing_replaced(words: Alignment, content: np.ndarray) -> np.ndarray:
    """One word for another anywhere, or up to two for two with the rest in place."""
    between = words.lengths - words.shared_ends.sum(axis=1)[:, None]
    in_place = (between <= words.missing_counts[Role.CONTENT] + 1).all(axis=1)
    return content.max(axis=1) <= np.where(in_place, 2, 1)


def _order_differs(words: Alignment, content: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    suspects = words.reorderings.any(axis=1) & (content.max(axis=1) <= 2 * (cosines >= _SWAP_COSINE))
    result = np.zeros(len(suspects), bool)
    result[suspects] = [swapped_words(words, pair) is not None for pair in np.flatnonzero(suspects).tolist()]
    return result
