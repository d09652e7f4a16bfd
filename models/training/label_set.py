"""A collection's labels as arrays, and what follows from them."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from dupwatch.models.base.components import components


@dataclass(frozen=True, eq=False)
class LabelSet:
    """Texts come in the order of their hashes, so a row says nothing of how often its text was judged."""

    texts: list[str]
    hashes: np.ndarray
    # One entry for each label.
    ids: np.ndarray
    left: np.ndarray
    right: np.ndarray
    is_duplicate: np.ndarray
    complete: np.ndarray
    reviewed: np.ndarray  # The review queue chose the pair, going by a model's score.

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> LabelSet:
        """Rows of: id, left hash, right hash, left text, right text, is duplicate, complete, reviewed."""
        ids, ones, others, left_texts, right_texts, *marks = zip(*rows, strict=True) if rows else [()] * 8
        hashes, first, sides = np.unique(np.array(ones + others, np.int64), return_index=True, return_inverse=True)
        texts = left_texts + right_texts
        left, right = sides.reshape(2, -1)
        is_duplicate, complete, reviewed = np.array(marks, bool)
        distinct = [texts[place] for place in first.tolist()]
        return cls(distinct, hashes, np.array(ids, np.int64), left, right, is_duplicate, complete, reviewed)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def groups(self) -> np.ndarray:
        """For each text, the lowest row that a chain of duplicates joins it to."""
        return components(len(self.texts), self.left[self.is_duplicate], self.right[self.is_duplicate])

    @cached_property
    def covered(self) -> np.ndarray:
        """The texts whose duplicates are all said to be labelled."""
        covered = np.zeros(len(self.texts), bool)
        covered[self.left[self.complete]] = covered[self.right[self.complete]] = True
        return covered

    def to_bytes(self) -> bytes:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays["texts"] = np.frombuffer(json.dumps(self.texts, ensure_ascii=False).encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> LabelSet:
        with np.load(io.BytesIO(data)) as stored:
            arrays = dict(stored)
        return cls(json.loads(arrays.pop("texts").tobytes()), **arrays)
