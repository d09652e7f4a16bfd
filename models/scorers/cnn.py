"""`cnn`: a convolution with max over time gives each text a vector, and a dense head judges the pair."""

import numpy as np

from models.networks.siamese import Design, Siamese, dense
from models.supervision import Curve, Weights
from models.training.lesson import Lesson


def _encode(weights: Weights, embedded: np.ndarray, mask: np.ndarray) -> np.ndarray:
    window, places = len(weights["convolution/kernel"]), embedded.shape[1]
    padded = np.pad(embedded, ((0, 0), ((window - 1) // 2, window // 2), (0, 0)))
    windows = np.concatenate([padded[:, shift : shift + places] for shift in range(window)], axis=2)
    strongest = (dense(weights, "convolution", windows) * mask).max(axis=1, initial=0)
    return dense(weights, "sentence", strongest)


def _compare(weights: Weights, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    hidden = dense(weights, "head", np.hstack([np.abs(left - right), left * right]))
    return dense(weights, "verdict", np.maximum(hidden, 0))[:, 0]


DESIGN = Design(_encode, _compare)


def restore(files: dict[str, bytes]) -> Siamese:
    return Siamese.restore(DESIGN, files)


def train(lesson: Lesson) -> tuple[Siamese, Curve]:
    from models.networks.fitting import fit
    from models.networks.layers import Cnn

    return fit(lesson, lesson.settings.cnn, Cnn, DESIGN)
