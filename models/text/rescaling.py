"""A linear map of an encoder's vectors, which a model keeps with its tables."""

from dataclasses import dataclass, field

import numpy as np

from dupwatch.models.base.archive import nothing
from dupwatch.models.base.vectors import unit

FEWEST_TO_WHITEN = 300
_SHRINKAGE = 3  # Times the mean variance: only the strongest directions are damped.


@dataclass(frozen=True, eq=False)
class Rescaling:
    offset: np.ndarray = field(default_factory=nothing)  # It puts the cosines of a user's encoder on the usual scale.
    mean: np.ndarray = field(default_factory=nothing)  # This and the matrix whiten texts that are not English.
    matrix: np.ndarray = field(default_factory=nothing)

    @property
    def whitens(self) -> bool:
        return bool(len(self.matrix))

    def to_bytes(self) -> bytes:
        return self.offset.tobytes() + self.mean.tobytes() + self.matrix.tobytes()

    def calibrated(self, rows: np.ndarray) -> np.ndarray:
        return unit(rows - self.offset) if len(self.offset) else rows

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        # In float64, so that no stored digit depends on the other rows of the product.
        return unit((rows - self.mean) @ self.matrix.astype(np.float64))

    def with_whitening(self, sample: np.ndarray) -> Rescaling:
        """What all of a collection's texts share, such as their language and topic, then counts for less."""
        rows = self.calibrated(sample)
        variances, directions = np.linalg.eigh(np.cov(rows.T))
        # Turned back, so that the map is near the identity and translations stay near each other.
        matrix = directions / np.sqrt(1 + variances / (_SHRINKAGE * variances.mean())) @ directions.T
        return Rescaling(self.offset, rows.mean(axis=0), matrix.astype(np.float16))
