"""The texts that a model is asked about."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dupwatch.models.judge.memory import Memory


@dataclass(frozen=True, eq=False)
class Corpus:
    """Texts as they were written (line breaks matter), with their vectors from `Model.embed`.

    `similarities` holds each text's cosines to its neighbours in the whole collection, best first and
    padded with NaN. None, or a row of NaN, means that they are unknown.

    Reuse one Corpus across calls: a text is read into words once, when a pair first needs it.
    """

    texts: list[str]
    vectors: np.ndarray
    similarities: np.ndarray | None = None
    places: np.ndarray | None = None  # Of tickets: how many came before each, or NaN.
    parsed: dict[str, Any] = field(default_factory=dict, repr=False)  # by digest of the model's tables
    memory: Memory = field(default_factory=Memory, repr=False)  # the judge's

    def __len__(self) -> int:
        return len(self.texts)
