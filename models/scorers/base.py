"""What every scorer offers. A new scorer is one file and one line in `registry.py`."""

from typing import Protocol

import numpy as np

from dupwatch.models.pairs.batch import Pairs


class Scorer(Protocol):
    """Turns pairs into probabilities.

    `Pairs` gives the texts, their vectors, the encoder and the runtime. `features.feature_matrix(pairs)`
    gives the columns named in `features.FEATURE_NAMES`, and `lookalikes.hold_back` keeps look-alikes from
    being flagged.
    """

    @property
    def kind(self) -> str: ...

    def predict(self, pairs: Pairs) -> np.ndarray:
        """One probability a pair: symmetric in its two texts, and independent of the other pairs."""
        ...

    def files(self) -> dict[str, bytes]:
        """Everything that the scorer's `restore(files)` needs."""
        ...
