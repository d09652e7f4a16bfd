"""What every scorer offers. A new scorer is one file and one line in `registry.py`."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from dupwatch.models.pairs.batch import Pairs


class Scorer(Protocol):
    """Turns pairs into probabilities.

    `Pairs` gives the texts, their vectors, the encoder and the runtime. `features.feature_matrix(pairs)`
    gives the columns named in `features.FEATURE_NAMES`. The model's rules come after it.
    """

    @property
    def kind(self) -> str: ...

    @property
    def trusted_from(self) -> Mapping[str, float]:
        """By case of `rules.step`: the probability from which labels have overruled its rule."""
        ...

    def predict(self, pairs: Pairs) -> np.ndarray:
        """One probability a pair: symmetric in its two texts, and independent of the other pairs."""
        ...

    def files(self) -> dict[str, bytes]:
        """Everything that the scorer's `restore(files)` needs."""
        ...
