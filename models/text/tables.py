"""What a model learns of a collection without labels: its boilerplate, and how common words and n-grams are.

Words and sentences of the collection are kept only as hashes.
"""

import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dupwatch.models.base.recipe import RECIPE
from dupwatch.models.text.cleaning import clean, learn_boilerplate
from dupwatch.models.text.language import ENGLISH, language_of
from dupwatch.models.text.lexicon import Lexicon, unpack
from dupwatch.models.text.ngrams import BUCKETS, ngram_counts
from dupwatch.models.text.rescaling import Rescaling
from dupwatch.models.text.respelling import Respeller

_FIRST_RECIPE = 4  # Its tables do not name it.

# The most characters that each table is learnt from.
_FOR_BOILERPLATE = 1_000_000
_FOR_WORDS = 4_000_000
_FOR_NGRAMS = 500_000
_ONE_TEXT = 8000
_MANY_TEXTS = 20_000

# A small sample is read as part of this many texts, so that two texts do not make their words common.
_FEWEST_FOR_WORDS = 2000
_FEWEST_FOR_NGRAMS = 100
_RAREST_WORD = 1 / 50_000


@dataclass(frozen=True, eq=False)
class Tables:
    known_words: frozenset[str]  # The whole words in the encoder's vocabulary.
    boilerplate: frozenset[int]
    word_counts: np.ndarray  # By bucket, the texts that hold it. The last entry counts all texts.
    ngram_counts: np.ndarray
    rescaling: Rescaling = field(default_factory=Rescaling)
    recipe: int = RECIPE

    def word_count(self, checksums: np.ndarray) -> np.ndarray:
        return self.word_counts[checksums % BUCKETS]

    def rarity(self, checksums: np.ndarray) -> np.ndarray:
        """From 0 for a word in every text, to 1."""
        share = (self.word_count(checksums) + 1) / (self.word_counts[-1] + _FEWEST_FOR_WORDS)
        return np.minimum(np.log(share) / np.log(_RAREST_WORD), 1)

    @property
    def of_many_short_texts(self) -> bool:
        """Long texts fill the sample's characters before it reaches this count."""
        return bool(self.word_counts[-1] >= _MANY_TEXTS)

    @cached_property
    def ngram_idf(self) -> np.ndarray:
        texts = self.ngram_counts[-1] + _FEWEST_FOR_NGRAMS
        return np.log(texts / (self.ngram_counts[:-1] + 1)).astype(np.float32) + 0.1

    @cached_property
    def respeller(self) -> Respeller:
        return Respeller(self.known_words)

    @cached_property
    def cleaning_digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.boilerplate)).encode() + self.rescaling.to_bytes()).hexdigest()

    @cached_property
    def digest(self) -> str:
        counts = self.word_counts.tobytes() + self.ngram_counts.tobytes()
        return hashlib.sha256(self.cleaning_digest.encode() + counts).hexdigest()

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(
            buffer,
            known_words=np.frombuffer(" ".join(sorted(self.known_words)).encode(), np.uint8),
            boilerplate=np.array(sorted(self.boilerplate), np.uint32),
            word_counts=self.word_counts,
            ngram_counts=self.ngram_counts,
            recipe=self.recipe,
            **vars(self.rescaling),
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Tables:
        with np.load(io.BytesIO(data)) as arrays:
            return cls(
                frozenset(arrays["known_words"].tobytes().decode().split()),
                frozenset(arrays["boilerplate"].tolist()),
                arrays["word_counts"],
                arrays["ngram_counts"],
                Rescaling(**{name: arrays[name] for name in vars(Rescaling()) if name in arrays}),
                int(arrays.get("recipe", _FIRST_RECIPE)),
            )


def words_in(vocabulary: Iterable[str]) -> frozenset[str]:
    pieces = (token.lstrip("▁").lower() for token in vocabulary)
    return frozenset(piece for piece in pieces if piece.isascii() and piece.isalpha())


def fit_tables(texts: Sequence[str], vocabulary: Iterable[str]) -> Tables:
    known_words = words_in(vocabulary)
    boilerplate = learn_boilerplate(_thinned(texts, _FOR_BOILERPLATE))
    cleaned = [clean(text, boilerplate) for text in _thinned(texts, _FOR_WORDS)]
    return Tables(known_words, boilerplate, _count_words(cleaned, known_words), _count_ngrams(cleaned, known_words))


def _thinned(texts: Sequence[str], characters: int) -> Sequence[str]:
    total = np.minimum(np.fromiter(map(len, texts), np.int64, len(texts)), _ONE_TEXT).sum()
    return texts[:: 1 + total // characters]


def _count_words(cleaned: Sequence[str], known_words: frozenset[str]) -> np.ndarray:
    lexicon = Lexicon.kept(known_words)
    words, lengths = unpack([lexicon.encode(text) for text in cleaned])
    owners = np.repeat(np.arange(len(cleaned)), lengths)
    keys = np.sort(owners * BUCKETS + lexicon.trait("checksum")[words] % BUCKETS)
    return _counts(keys[np.diff(keys, prepend=-1) > 0] % BUCKETS, len(cleaned))


def _count_ngrams(cleaned: Sequence[str], known_words: frozenset[str]) -> np.ndarray:
    """Texts that rest on n-grams alone get a share of their own, however few they are."""
    english: list[str] = []
    others: list[str] = []
    for text in map(str.lower, cleaned):
        (english if language_of(text, known_words) == ENGLISH else others).append(text)
    sample = [*_thinned(english, _FOR_NGRAMS), *_thinned(others, 2 * _FOR_NGRAMS)]
    return _counts(ngram_counts(sample).indices, len(sample))


def _counts(buckets: np.ndarray, texts: int) -> np.ndarray:
    return np.append(np.bincount(buckets, minlength=BUCKETS), texts).astype(np.int32)
