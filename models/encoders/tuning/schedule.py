"""How a transformer is fine-tuned: its rate, its checks and its patience."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dupwatch.models.base.control import Curve, TrainingControl, Weights
from dupwatch.models.base.loop import TrainingLoop
from dupwatch.models.encoders.tuning.trainable import LossGradient, Packed, TrainableBert

PAIRS_PER_BATCH = 64
_CHECKS, _PATIENCE = 8, 3
_SECONDS_BETWEEN_CHECKPOINTS = 300


class TrainingSchedule(NamedTuple):
    fingerprint: str
    network: TrainableBert
    batches: Iterator[np.ndarray]  # The same ones at each attempt.
    prepare: Callable[[np.ndarray], tuple[Packed, LossGradient]]
    most_steps: int
    rate: float
    quality: Callable[[Weights], float]  # Average precision on stopping pairs, served as int8.


def descend(schedule: TrainingSchedule, control: TrainingControl, started: float) -> tuple[Weights, Curve]:
    """The best weights that were checked, in float16. Empty if training never beat the start.

    Adam's moments are not saved: they would triple a checkpoint, and soon return.
    """
    network = schedule.network

    def validate(steps: int) -> tuple[list[float], Weights]:
        halved = {name: array.astype(np.float16) for name, array in network.weights().items()}
        return [steps * PAIRS_PER_BATCH, schedule.quality(halved)], halved if steps else {}

    state = TrainingLoop(
        schedule.fingerprint,
        schedule.batches,
        schedule.most_steps,
        lambda batch, _, done: network.learn(*schedule.prepare(batch), schedule.rate * (1 - done)),
        validate,
        network.weights,
        network.load,
        _CHECKS,
        _PATIENCE,
        _SECONDS_BETWEEN_CHECKPOINTS,
        pretrained=True,
    ).run(control, started)
    seen, qualities = [int(check[0]) for check in state.checks], [check[1] for check in state.checks]
    return state.best, Curve("average precision", "pairs seen", seen, [], qualities, seen[state.best_check])
