"""The scorer that needs no labels."""

from dataclasses import dataclass

import numpy as np

from models.encoders.base import Encoder
from models.features import comparable_cosines
from models.lookalikes import differences, hold_back
from models.pairs import Pairs

THRESHOLD = 0.5


@dataclass(frozen=True)
class BuiltinScorer:
    kind = "builtin"

    def predict(self, pairs: Pairs) -> np.ndarray:
        probabilities = np.interp(comparable_cosines(pairs), (0, 0.7, 0.87, 1), (0, 0.1, 0.5, 0.99))
        return hold_back(probabilities, differences(pairs) > 0, THRESHOLD)

    def files(self) -> dict[str, bytes]:
        return {}


def for_encoder(encoder: Encoder) -> BuiltinScorer:
    return BuiltinScorer()


def restore(files: dict[str, bytes]) -> BuiltinScorer:
    return BuiltinScorer()
