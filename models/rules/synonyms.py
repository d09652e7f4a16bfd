"""Evidence that a replaced word leaves the meaning alone.

Opposites and names of one kind (Monday, Tuesday) lie as close in an embedding as synonyms do. So where two
texts are otherwise equal, it takes two close words and a sentence that has hardly moved. Someone who changes
other words too is more likely rephrasing, and needs less.
"""

import numpy as np
from rapidfuzz.distance import Postfix
from rapidfuzz.process import cpdist

from dupwatch.models.pairs.alignment import Alignment
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.text.words import Role

_LEAST_WORD_COSINE = 0.5
_ONE_NAME = 8  # Characters, in a script without spaces.
# One word of many moves a sentence little, whatever it means, so 1 - cosine is scaled by the length.
_MOST_MOVEMENT = 0.4
_MOST_MOVEMENT_IF_REPHRASED = 0.3


def mean_the_same(pairs: Pairs, which: np.ndarray) -> np.ndarray:
    """For the pairs at these places of the batch, in which each text has a word or two of its own."""
    words = pairs.alignment
    own = words.missing_tokens[words.role[words.missing_tokens] == Role.CONTENT]
    counts = words.total(own)
    firsts = (np.cumsum(counts) - counts.ravel()).reshape(-1, 2)[which]
    tokens, counts = own[firsts], counts[which]
    are_names = words.total(own[words.trait("capital", own)])[which].all(axis=1)
    is_english = (pairs.mix.meaning[which] == 1).all(axis=1)
    size, movement = words.role_counts[Role.CONTENT][which].max(axis=1), 1 - pairs.cosines[which]

    keys_before = np.cumsum(words.role >= Role.CONTENT)
    places = keys_before[tokens] - np.append(0, keys_before)[words.starts.reshape(-1, 2)[which]]
    rephrased = (words.missing_counts[Role.LIGHT] + words.reorderings)[which].any(axis=1)
    unmoved = is_english & (movement * np.maximum(size, 4) <= _MOST_MOVEMENT_IF_REPHRASED)
    between = (words.lengths - words.shared_ends.sum(axis=1)[:, None])[which].max(axis=1)
    in_one_place = (places[:, 0] == places[:, 1]) | (words.trait("unspaced", tokens[:, 0]) & (between <= _ONE_NAME))
    are_distinct = are_names | _differ_in_front(words, tokens)
    result = ~are_distinct & (~in_one_place | (rephrased & unmoved))

    ordinary = (counts == 1).all(axis=1) & words.trait("known", tokens).all(axis=1) & is_english & ~are_distinct
    single = np.flatnonzero(ordinary & ~result & (movement * np.maximum(size, 3) ** 2 <= _MOST_MOVEMENT))
    if len(single):
        ones, others = words.word[tokens[single]].T
        result[single] = pairs.parsed.word_cosines(ones, others, pairs.encoder, pairs.runtime) >= _LEAST_WORD_COSINE

    for side in (0, 1):
        for place in np.flatnonzero(are_names & (counts[:, side] == 1) & (counts[:, 1 - side] == 2)).tolist():
            long = firsts[place, 1 - side]
            result[place] = _is_acronym(words, own[[firsts[place, side], long, long + 1]])
    return result


def _differ_in_front(words: Alignment, tokens: np.ndarray) -> np.ndarray:
    """The commonest way to form an opposite: safe and unsafe, upload and download."""
    ones, others = ([word.lower().removesuffix("ing") for word in words.spelling(side)] for side in tokens.T)
    return cpdist(ones, others, scorer=Postfix.similarity) >= 4


def _is_acronym(words: Alignment, tokens: np.ndarray) -> bool:
    acronym, first, second = words.spelling(tokens)
    return acronym == first[0] + second[0]
