"""Two spellings of one word: a typo, or an inflection in a language whose words we cannot stem."""

from unicodedata import normalize

import numpy as np
from rapidfuzz.distance import OSA, Hamming, Indel, Prefix
from rapidfuzz.process import cpdist

_UMLAUT = "\u0308"
_KOREAN_VERB_ENDINGS = tuple("요까다지니죠냐래줘")


def variants(
    ones: list[str], others: list[str], known: np.ndarray, familiar: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each two words differ by a typo, and whether they differ only in their endings.

    `known[side, pair]` marks words of the encoder's vocabulary; `familiar` adds the collection's own.
    """
    letters = [_decomposed(ones), _decomposed(others)]
    lengths = np.array([list(map(len, side)) for side in letters])
    shorter, longer = lengths.min(axis=0), lengths.max(axis=0)
    prefix, edits, indels, changed = (
        cpdist(*letters, scorer=scorer, dtype=np.int32)
        for scorer in (Prefix.similarity, OSA.distance, Indel.distance, Hamming.distance)
    )
    equally_long = shorter == longer
    one_is_wrong = np.where(shorter >= 8, familiar, known).any(axis=0) & ~familiar.all(axis=0)
    replaced = equally_long & (changed == 1)  # As in alkane and alkene, so it takes more to be a typo.
    slipped = (edits <= 1) | (equally_long & (indels == 2) & (shorter >= 5))
    typo = np.where(replaced, one_is_wrong & (shorter >= 5), slipped & (longer >= 4))
    typo |= one_is_wrong & (edits == 2) & (shorter >= 8) & (prefix >= 3)
    typo &= prefix > 0  # A new first letter makes a new word: atypical.
    typo |= equally_long & (changed == 2) & (edits == 1) & (shorter >= 3)

    inflected = (prefix >= 4) & (prefix >= longer - np.where(prefix > 4, 2, 1)) & ~known.any(axis=0)
    korean = np.array(["가" <= word <= "힣" for word in ones])
    for pair in np.flatnonzero(korean).tolist():
        inflected[pair] = prefix[pair] >= 2 and _share_korean_stem(ones[pair], others[pair], prefix[pair])
    return typo & ~korean & ~inflected, inflected


def _decomposed(words: list[str]) -> list[str]:
    return normalize("NFD", "\n".join(words).lower()).replace(_UMLAUT, "e").split("\n")


def _share_korean_stem(one: str, other: str, shared_letters: int) -> bool:
    """Two syllables, or all of a shorter word. A verb's second syllable may change: 바꾸나요, 바꿔요."""
    if one.startswith(other[:2]) or other.startswith(one[:2]):
        return True
    are_verbs = one.endswith(_KOREAN_VERB_ENDINGS) and other.endswith(_KOREAN_VERB_ENDINGS)
    return are_verbs and shared_letters > len(normalize("NFD", one[0]))
