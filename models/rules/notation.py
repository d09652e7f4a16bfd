"""Differences of a few characters that change the question. Words and networks alike pass over them."""

import re
from collections.abc import Iterable

from rapidfuzz.distance import Indel, Levenshtein

_NOTATION = re.compile(
    r"(?<![\w'’\"])[A-Za-z]['′’]+(?![A-Za-z])"  # f'
    r"|(?<!\w)(?!_[^\W_][^_]{0,80}_(?!\w))_+[^\W_]+_*"  # __name, but not _emphasis_
    r"|(?<![^\s(\"'])--?[A-Za-z]{1,3}\b|(?<!\d)[\\%][A-Za-z]\b"  # -D, \d, %m
    r"|[\[({](?:[\d. ]|\b[a-z]\b)*[-+*/^,:](?:[-+*/^,:\d. ]|\b[a-z]\b)*[\])}]|(?<=\w)\[\w{1,3}\]"  # (2 + 3), a[0]
    r"""|["'“]\d+(?:\.\d+)?["'”]"""  # "5"
)
_QUOTES = str.maketrans("“”’′", "\"\"''", " ")
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEYS = {key: (row, place + row / 3) for row, keys in enumerate(_KEYBOARD) for place, key in enumerate(keys)}
_VOWELS = set("aeiouy")
_LONG_WORD = 7
_ENDING = 3  # Letters. Terms of one family differ here: nitrate and nitrite, alkane and alkene.
_NEGATING_AFFIX = re.compile(r"(?<=\w\w)m(?:[ıiuü]yor|[ae](?:d[ıi]|z|y[ae]c|m[ıi]ş))")  # Turkish


def notation_in(text: str) -> list[str]:
    return sorted(found.translate(_QUOTES) for found in _NOTATION.findall(text))


def case_matters(one: str, other: str) -> bool:
    """For two spellings of one word: CO and Co, but not PDF and Pdf, or PC and pc."""
    return one != other and len(one) == 2 and one.lower() == other.lower() and not (one.islower() or other.islower())


def is_no_typo(one: str, other: str) -> bool:
    """For two English words that are spelt nearly alike. A typo drops, doubles or swaps letters, or misses a key."""
    if one.isupper() and other.isupper():
        return one != other
    are_names, one, other = one[0].isupper() and other[0].isupper(), one.lower(), other.lower()
    if (
        len(one) == len(other)
        and sorted(one) == sorted(other)
        or Indel.distance(one, other) == abs(len(one) - len(other))
    ):
        return False
    edits = Levenshtein.editops(one, other)
    if len(edits) > 1 or are_names:
        return True
    place = next(iter(edits)).src_pos
    typed, meant = one[place], other[place]
    is_unstressed = place < len(one) - _ENDING or one[place + 1 :] in ("r", "nt")
    sounds_alike = {typed, meant} == {"s", "z"} or ({typed, meant} <= _VOWELS and is_unstressed)
    return not (sounds_alike or _are_neighbours(typed, meant))


def are_kindred(one: str, other: str) -> bool:
    """Long English words that differ in a letter or two, and not by a slip."""
    are_long = min(len(one), len(other)) >= _LONG_WORD and (one + other).isascii()
    return are_long and Levenshtein.distance(one, other) <= 2 and is_no_typo(one, other)


def negated_words(words: Iterable[str]) -> list[str]:
    return list(filter(_NEGATING_AFFIX.search, words))


def _are_neighbours(one: str, other: str) -> bool:
    return (
        one in _KEYS and other in _KEYS and all(abs(a - b) <= 1 for a, b in zip(_KEYS[one], _KEYS[other], strict=True))
    )
