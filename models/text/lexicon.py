"""Texts as arrays of word ids. Each distinct word is analysed once, however many texts hold it."""

import threading
from collections.abc import Callable, Sequence
from struct import pack
from typing import Any

import numpy as np

from dupwatch.models.text.cleaning import checksum
from dupwatch.models.text.words import Role, chunks_of, has_formula, is_unspaced, role_and_stem, words_of

PRIME = 2**31 - 1
_MOST_KEPT = 600_000  # Chunks; about 200 bytes each.
_kept = threading.local()
TRAITS = np.dtype(
    [
        ("role", np.uint8),
        ("stem", np.int32),
        ("checksum", np.uint32),  # Of the stem: the same in every Lexicon, unlike its id.
        ("known", bool),  # A whole word of the encoder's vocabulary.
        ("capital", bool),
        ("unspaced", bool),  # One character of a script that puts no spaces between words.
        # The bytes as a number modulo PRIME, so that the hash of two words joined follows from theirs.
        ("word_hash", np.int64),
        ("stem_hash", np.int64),
        ("stem_shift", np.int64),
    ]
)


class Memo(dict):
    """A hit costs no Python call."""

    def __init__(self, compute: Callable[[str], Any]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> Any:
        self[key] = value = self._compute(key)
        return value


class Lexicon:
    def __init__(self, known_words: frozenset[str]) -> None:
        self.words: list[str] = []
        self.stems: dict[str, int] = {}
        self._known_words = known_words
        self._traits = {name: np.empty(0, TRAITS[name]) for name in TRAITS.names or ()}
        self._new_traits: list[tuple] = []
        self._ids = Memo(self._add)
        self._prose = Memo(lambda chunk: self._pack(words_of(chunk, in_formula=False)))
        self._formula = Memo(lambda chunk: self._pack(words_of(chunk, in_formula=True)))

    @staticmethod
    def kept(known_words: frozenset[str]) -> Lexicon:
        """This thread's last one, as most words recur in the next corpus. No result depends on an id."""
        last = getattr(_kept, "lexicon", None)
        if last is None or len(last._prose) + len(last._formula) > _MOST_KEPT or last._known_words != known_words:
            _kept.lexicon = Lexicon(known_words)
        return _kept.lexicon

    def encode(self, cleaned: str) -> bytes:
        """The text's word ids, as packed int32. A text of punctuation alone is read as its marks."""
        chunks = self._formula if has_formula(cleaned) else self._prose
        return b"".join(map(chunks.__getitem__, chunks_of(cleaned))) or self._pack("".join(cleaned.split()))

    def trait(self, name: str) -> np.ndarray:
        """One field of TRAITS, by word id."""
        if self._new_traits:
            new = np.array(self._new_traits, TRAITS)
            self._traits = {key: np.concatenate([old, new[key]]) for key, old in self._traits.items()}
            self._new_traits = []
        return self._traits[name]

    def _pack(self, words: Sequence[str]) -> bytes:
        return pack(f"{len(words)}i", *map(self._ids.__getitem__, words))

    def _add(self, word: str) -> int:
        role, stem = role_and_stem(word, self._known_words)
        stem_bytes = stem.encode(errors="surrogatepass")
        self.words.append(word)
        self._new_traits.append(
            (
                role,
                self.stems.setdefault(stem, len(self.stems)),
                checksum(stem),
                role != Role.CONTENT or stem in self._known_words,
                word[0].isupper(),
                is_unspaced(word) is not None,
                int.from_bytes(word.lower().encode(errors="surrogatepass")) % PRIME,
                int.from_bytes(stem_bytes) % PRIME,
                pow(256, len(stem_bytes), PRIME),
            )
        )
        return len(self.words) - 1


def unpack(encoded: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """All the word ids in a row, and how many belong to each text."""
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded)) // 4
    return np.frombuffer(b"".join(encoded), np.int32).astype(np.intp), lengths
