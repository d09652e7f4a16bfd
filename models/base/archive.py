"""Stores a dataclass of arrays and numbers."""

import io
from dataclasses import fields
from typing import Any, Self

import numpy as np


def nothing() -> np.ndarray:
    return np.empty(0, np.float32)


class Archived:
    def to_bytes(self: Any) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **{field.name: getattr(self, field.name) for field in fields(self)})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data)) as arrays:
            return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
