"""TF-IDF of character n-grams, hashed, for whole lists of texts at once."""

from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array

BUCKET_BITS = 19
BUCKETS = 1 << BUCKET_BITS
_LONGEST = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_SYLLABLE = 0x2600  # From here on one character (an emoji, an ideograph) says something.
_PUNCTUATION = str.maketrans(dict.fromkeys("\n\t?!.,。、", " "))


def ngram_counts(texts: Sequence[str]) -> csr_array:
    """counts[text, bucket] of the 2- to 4-grams, and of single characters that are words or syllables."""
    # Decomposed, é shares n-grams with e, and a Korean syllable with its inflections.
    padded = [f" {normalize('NFD', text)} " for text in texts]
    joined = "".join(padded).translate(_PUNCTUATION)
    codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    owner = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in padded])
    hashes = codes * _MIXER
    keys = [_keys(owner, hashes)[codes >= _FIRST_SYLLABLE]]
    for extra in range(1, _LONGEST):
        hashes = ((hashes ^ (hashes >> np.uint64(29)))[:-1] + codes[extra:]) * _MIXER
        keys.append(_keys(owner[extra:], hashes)[owner[extra:] == owner[:-extra]])
    distinct, counts = np.unique(np.concatenate(keys).view(np.int64), return_counts=True)
    offsets = np.searchsorted(distinct, np.arange(len(texts) + 1) << BUCKET_BITS).astype(np.int32)
    buckets = (distinct & (BUCKETS - 1)).astype(np.int32)
    return csr_array((counts.astype(np.float32), buckets, offsets), shape=(len(texts), BUCKETS))


def tfidf(texts: Sequence[str], idf: np.ndarray) -> csr_array:
    """Rows of length 1."""
    rows = ngram_counts(texts)
    rows.data = (1 + np.log(rows.data)) * idf[rows.indices]
    return normalised(rows)


def normalised(rows: csr_array) -> csr_array:
    """In place. No row is empty, since every text is padded."""
    lengths = np.sqrt(np.add.reduceat(rows.data**2, rows.indptr[:-1]))
    rows.data /= np.repeat(lengths, np.diff(rows.indptr))
    return rows


def sketch(rows: csr_array, dimensions: int) -> np.ndarray:
    """Dense rows with about the same cosines: each bucket adds to one column, with a sign of its own."""
    signs = 1 - 2 * (rows.indices & 1).astype(np.float32)
    columns = (rows.indices >> 1) % dimensions
    return csr_array((rows.data * signs, columns, rows.indptr), shape=(rows.shape[0], dimensions)).toarray()


def _keys(owner: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    return (owner << np.uint64(BUCKET_BITS)) | (hashes >> np.uint64(64 - BUCKET_BITS))
