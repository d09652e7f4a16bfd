"""`cnn`: a convolution with max over time gives each text a vector, and a dense head judges the pair."""

import numpy as np

from dupwatch.models.base.control import Curve, Weights
from dupwatch.models.scorers.learner import TrainingTask
from dupwatch.models.scorers.neural.siamese import ForwardPass, Siamese, dense


def _encode(weights: Weights, embedded: np.ndarray, mask: np.ndarray) -> np.ndarray:
    window, places = len(weights["convolution/kernel"]), embedded.shape[1]
    padded = np.pad(embedded, ((0, 0), ((window - 1) // 2, window // 2), (0, 0)))
    windows = np.concatenate([padded[:, shift : shift + places] for shift in range(window)], axis=2)
    strongest = (dense(weights, "convolution", windows) * mask).max(axis=1, initial=0)
    return dense(weights, "sentence", strongest)


def _compare(weights: Weights, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    hidden = dense(weights, "head", np.hstack([np.abs(left - right), left * right]))
    return dense(weights, "verdict", np.maximum(hidden, 0))[:, 0]


FORWARD = ForwardPass(_encode, _compare)


def restore(files: dict[str, bytes]) -> Siamese:
    return Siamese.restore(FORWARD, files)


def train(task: TrainingTask) -> tuple[Siamese, Curve]:
    from dupwatch.models.scorers.neural.fitting import fit
    from dupwatch.models.scorers.neural.layers import Cnn

    return fit(task, task.settings.cnn, Cnn, FORWARD)
