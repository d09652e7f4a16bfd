"""`malstm`: one stack of LSTMs reads both texts, and a pair scores exp(-Manhattan distance)."""

import numpy as np

from dupwatch.models.base.control import Curve, Weights
from dupwatch.models.scorers.learner import TrainingTask
from dupwatch.models.scorers.neural.siamese import ForwardPass, Siamese, dense


def _encode(weights: Weights, embedded: np.ndarray, mask: np.ndarray) -> np.ndarray:
    states = embedded
    for layer in range(sum(name.endswith("/recurrent_kernel") for name in weights)):
        states = _lstm(weights, f"lstm{layer}", states)
    return ((states + 1) * mask).max(axis=1) - 1  # Max over time. No state is below -1.


def _lstm(weights: Weights, layer: str, inputs: np.ndarray) -> np.ndarray:
    drives, recurrent = dense(weights, layer, inputs), weights[f"{layer}/recurrent_kernel"]
    states = np.empty((*inputs.shape[:2], len(recurrent)), np.float32)
    state = cell = np.zeros_like(states[:, 0])
    for place in range(inputs.shape[1]):
        admit, keep, news, show = np.split(drives[:, place] + state @ recurrent, 4, axis=1)
        cell = _sigmoid(keep) * cell + _sigmoid(admit) * np.tanh(news)
        state = states[:, place] = _sigmoid(show) * np.tanh(cell)
    return states


def _sigmoid(drive: np.ndarray) -> np.ndarray:
    """NumPy's tanh is vectorised, and SciPy's expit is not."""
    return np.tanh(drive / 2) / 2 + 0.5


def _compare(weights: Weights, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """exp(-distance) is in proportion to the odds: as a probability, it would ask for equal vectors."""
    return weights["offset"] - (np.abs(left - right) * np.exp(weights["log_scales"])).sum(axis=1)


FORWARD = ForwardPass(_encode, _compare)


def restore(files: dict[str, bytes]) -> Siamese:
    return Siamese.restore(FORWARD, files)


def train(task: TrainingTask) -> tuple[Siamese, Curve]:
    from dupwatch.models.scorers.neural.fitting import fit
    from dupwatch.models.scorers.neural.layers import Malstm

    return fit(task, task.settings.malstm, Malstm, FORWARD)
