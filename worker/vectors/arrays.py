"""Arrays as bytes, and look-ups by key in arrays."""

import io
from collections.abc import Iterable

import numpy as np

_LONGEST_HEADER = 4096


def to_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def from_bytes(data: bytes | memoryview) -> np.ndarray:
    """A read-only view of the bytes, where `np.load` would copy them."""
    buffer = io.BytesIO(data[:_LONGEST_HEADER])
    np.lib.format.read_magic(buffer)
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    return np.frombuffer(data, dtype, offset=buffer.tell()).reshape(shape)


def records(**fields: np.ndarray) -> np.ndarray:
    """Columns of equal length as one array of rows."""
    dtype = [(name, column.dtype, column.shape[1:]) for name, column in fields.items()]
    rows = np.empty(len(next(iter(fields.values()))), dtype)
    for name, column in fields.items():
        rows[name] = column
    return rows


def key_set(*parts: np.ndarray | Iterable[int]) -> np.ndarray:
    """The distinct keys of all the parts, sorted."""
    arrays = [part.ravel() if isinstance(part, np.ndarray) else np.fromiter(part, np.int64) for part in parts]
    keys = np.sort(np.concatenate([np.empty(0, np.int64), *arrays]))
    return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]


def locate(sorted_keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key stands, or -1."""
    if not len(sorted_keys):
        return np.full(wanted.shape, -1)
    places = np.searchsorted(sorted_keys, wanted) % len(sorted_keys)
    return np.where(sorted_keys[places] == wanted, places, -1)


def contains(sorted_keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return locate(sorted_keys, wanted) >= 0


def shared(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the keys that two sorted sets share stand in each. The fewer are looked for among the more."""
    if len(one) < len(other):
        return shared(other, one)[::-1]
    places = locate(one, other)
    found = np.flatnonzero(places >= 0)
    return places[found], found
