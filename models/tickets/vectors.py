"""A ticket's vector: four views of it side by side, so that one search finds what any of them would."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dupwatch.models.base import progress
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import quantise, unit
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.text.cleaning import OPTION, checksum, clean
from dupwatch.models.text.ngrams import BUCKETS, sketch, tfidf
from dupwatch.models.text.tables import Tables

SKETCH = 512
_SHARES = (0.4, 0.15, 0.25, 0.2)  # Of the cosine that candidates are found by.
_TICKETS_AT_ONCE = 1024
_TICKETS_COUNTED = 10_000
_CHARACTERS_SPELT = 2000
_TITLE_REPEATS = 3
_SATURATION = 1.2  # BM25's k1.

_TERM = re.compile(r"\w+(?:[.\-]\w+)*")
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_ENDING = re.compile(r"(?<=...)(ing|ed|es|s|e)$")


class Views(NamedTuple):
    whole: np.ndarray
    title: np.ndarray
    words: np.ndarray
    spelling: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> Views:
        """Each as float rows of length 1."""
        width = vectors.shape[1] // 2 - SKETCH
        return cls(*map(unit, np.split(vectors, [width, 2 * width, 2 * width + SKETCH], axis=1)))


def are_tickets(texts: Sequence[str]) -> bool:
    """Whether most have a title, and a body that is no list of exam options."""
    return 2 * sum("\n\n" in text and OPTION not in clean(text) for text in texts) > len(texts)


def count_terms(texts: Sequence[str], tables: Tables) -> np.ndarray:
    """By bucket, the tickets that hold it. The last entry counts all tickets."""
    sample = texts[:_TICKETS_COUNTED]
    rows = _term_counts([clean(text, tables.boilerplate) for text in sample])
    return np.append(np.bincount(rows.indices, minlength=BUCKETS), len(sample)).astype(np.int32)


def embed(
    texts: Sequence[str], encoder: Encoder, tables: Tables, term_counts: np.ndarray, runtime: Runtime
) -> np.ndarray:
    vectors = np.empty((len(texts), 2 * (encoder.dimensions + SKETCH)), np.int8)
    idf = np.log1p((term_counts[-1] - term_counts[:-1] + 0.5) / (term_counts[:-1] + 0.5)).astype(np.float32)

    def embed_from(start: int) -> None:
        cleaned = [clean(text, tables.boilerplate).replace(OPTION, " ") for text in texts[start:][:_TICKETS_AT_ONCE]]
        lowered = [text.lower() for text in cleaned]
        meanings = encoder.encode([*lowered, *(text.partition("\n")[0] for text in lowered)], runtime)
        terms = _term_counts(cleaned)
        terms.data = idf[terms.indices] * terms.data / (terms.data + _SATURATION)
        spelling = tfidf([text[:_CHARACTERS_SPELT] for text in lowered], tables.ngram_idf)
        views = [*np.split(meanings, 2), unit(sketch(terms, SKETCH)), unit(sketch(spelling, SKETCH))]
        weighted = [np.float32(share**0.5) * view for share, view in zip(_SHARES, views, strict=True)]
        vectors[start : start + _TICKETS_AT_ONCE] = quantise(np.hstack(weighted))

    progress.each(embed_from, range(0, len(texts), _TICKETS_AT_ONCE))
    return vectors


def _term_counts(cleaned: Sequence[str]) -> csr_array:
    buckets = []
    for text in cleaned:
        title, _, body = text.partition("\n")
        terms = _TERM.findall(title) * _TITLE_REPEATS + _TERM.findall(body)
        buckets.append([bucket for term in terms for bucket in _buckets(term)])
    columns, offsets = np.array([*(b for own in buckets for b in own)], np.int32), np.cumsum([0, *map(len, buckets)])
    rows = csr_array((np.ones(len(columns), np.float32), columns, offsets), shape=(len(cleaned), BUCKETS))
    rows.sum_duplicates()
    return rows


@lru_cache(maxsize=200_000)
def _buckets(term: str) -> list[int]:
    """A class, a frame of a stack trace or an error code counts whole, and so does each word in it."""
    pieces = [_ENDING.sub("", piece.lower()) for piece in _PIECE.findall(term)]
    return [checksum(piece) % BUCKETS for piece in (pieces if len(pieces) == 1 else [*pieces, term.lower()])]
