"""Vectors as they are stored: int8 rows whose largest magnitude is 127."""

import numpy as np

_PAIRS_AT_ONCE = 1024  # Both sides stay in the processor's cache.


def quantise(rows: np.ndarray) -> np.ndarray:
    """Float rows as int8. A row of zeros stays zero, and its cosine with anything is 0."""
    rows = np.asarray(rows, dtype=np.float32)
    largest = np.abs(rows).max(axis=1, keepdims=True, initial=1e-30)
    scaled = rows * (127 / largest)
    return np.rint(scaled, out=scaled).astype(np.int8)


def inverse_norms(rows: np.ndarray) -> np.ndarray:
    """1 / length of each row; 0 for a row of zeros."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float32))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows of any type as float32 rows of length 1."""
    floats = rows.astype(np.float32)
    floats *= inverse_norms(floats)[:, None]
    return floats


def pair_cosines(vectors: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The cosine of vectors[left[i]] and vectors[right[i]]."""
    cosines = np.empty(len(left), dtype=np.float32)
    for start in range(0, len(left), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        ones, others = vectors[left[part]].astype(np.float32), vectors[right[part]].astype(np.float32)
        cosines[part] = np.einsum("ij,ij->i", ones, others) * (inverse_norms(ones) * inverse_norms(others))
    return np.clip(cosines, -1, 1, out=cosines)
