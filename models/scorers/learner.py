"""What a trainable scorer is given, and what it gives back.

Its module offers `train(task) -> (Learner, Curve)` and `restore(files) -> Learner`, and has a line in
`registry.py`. Calibration, the threshold, look-alikes and unlabelled languages are not its concern.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from dupwatch.models.base.control import TrainingControl
from dupwatch.models.base.settings import TrainingSettings
from dupwatch.models.pairs.batch import Pairs


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct pairs whose truth is known: labelled ones, and those that a search found."""

    pairs: Pairs
    is_duplicate: np.ndarray
    weights: np.ndarray
    labelled: np.ndarray  # Someone judged this very pair.
    candidate: np.ndarray  # A run would meet it, with its texts' neighbours known.

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, which: np.ndarray) -> Examples:
        columns = (self.is_duplicate, self.weights, self.labelled, self.candidate)
        return Examples(self.pairs.take(which), *(column[which] for column in columns))

    def without_neighbours(self) -> Examples:
        """As `score` and `check` see a pair."""
        corpus = replace(self.pairs.corpus, similarities=None)
        return replace(self, pairs=replace(self.pairs, corpus=corpus))


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """The sets share a corpus but no text. At a second attempt, only the mined pairs may differ."""

    training: Examples
    stopping: Examples
    settings: TrainingSettings
    control: TrainingControl
    tuning: Examples | None = None  # For a `stack`: those that its networks learn from.
    earlier: Learner | None = None  # The active version's.
    with_judge: bool = False  # Whether the judge can be asked.


class Learner(Protocol):
    def logits(self, pairs: Pairs) -> np.ndarray:
        """Uncalibrated log-odds: finite, symmetric in the two texts, independent of the other pairs."""
        ...

    def gains(self) -> dict[str, float]:
        """Each feature's share in what was learnt. Empty if it has no features."""
        ...

    def files(self) -> dict[str, bytes]: ...
