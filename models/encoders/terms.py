"""Texts as counts of terms. A term is a token, or a bigram (two tokens in a row) from a fitted list."""

import numpy as np
from scipy.sparse import csr_array

from dupwatch.models.encoders.tokens import Tokens

_MOST_BIGRAMS = 65_536


def common_bigrams(tokens: Tokens) -> np.ndarray:
    """Sorted keys of the most frequent bigrams. One seen only once says nothing about any other text."""
    keys, counts = np.unique(_bigram_keys(tokens), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(_MOST_BIGRAMS, (counts > 1).sum())]
    return np.sort(keys[commonest])


def count_terms(tokens: Tokens, vocabulary: int, bigrams: np.ndarray) -> csr_array:
    """A row per text; a column per token, then per bigram. A repeated term has repeated entries."""
    shape = len(tokens.offsets) - 1, vocabulary + len(bigrams)
    if not len(bigrams):
        return csr_array((np.ones(len(tokens.ids), np.float32), tokens.ids, tokens.offsets), shape=shape, copy=True)
    keys = _bigram_keys(tokens)
    places = np.searchsorted(bigrams, keys)
    entries = np.ones((len(keys), 2), dtype=np.float32)
    entries[:, 1] = np.append(bigrams, -1)[places] == keys
    columns = np.column_stack([tokens.ids, vocabulary + np.where(entries[:, 1], places, -1)])
    counts = csr_array((entries.ravel(), columns.ravel(), 2 * tokens.offsets), shape=shape)
    counts.eliminate_zeros()
    return counts


def used_columns(counts: csr_array) -> tuple[np.ndarray, csr_array]:
    """The terms that occur, and the counts of those alone."""
    terms, columns = np.unique(counts.indices, return_inverse=True)
    return terms, csr_array((counts.data, columns, counts.indptr), shape=(counts.shape[0], len(terms)))


def _bigram_keys(tokens: Tokens) -> np.ndarray:
    """Each token with the one before it, or with the start of its text."""
    previous = np.append(0, tokens.ids.astype(np.int64) + 1)
    previous[tokens.offsets] = 0
    return previous[:-1] << 32 | tokens.ids
