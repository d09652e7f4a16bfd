"""Trains a transformer until it stops improving, or its steps or its time run out."""

from collections.abc import Callable, Iterator
from itertools import islice
from time import monotonic
from typing import NamedTuple

import numpy as np

from dupwatch.models.base.control import Checkpoint, Curve, TrainingControl, Weights
from dupwatch.models.encoders.tuning.trainable import LossGradient, Packed, TrainableBert

PAIRS_PER_BATCH = 64
_CHECKS, _PATIENCE = 8, 3
_CHECKING_SHARE = 0.08  # Of the budget, at most.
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

    The time counts from `started`, with that of earlier attempts up to their last checkpoint, and may be
    overrun by one check. Adam's moments are not saved: they would triple a checkpoint, and soon return.
    """
    network, state = schedule.network, Checkpoint.resume(schedule.fingerprint, control)
    network.load(state.latest)
    started -= state.seconds
    batches = islice(schedule.batches, state.steps, None)

    def share_done() -> float:
        return control.share_done(state.steps / schedule.most_steps, monotonic() - started)

    def check() -> None:
        halved = {name: array.astype(np.float16) for name, array in network.weights().items()}
        state.record([state.steps * PAIRS_PER_BATCH, schedule.quality(halved)], halved if state.steps else {})

    if not state.checks:
        check()
    done, seconds_checking, saved_at = share_done(), 0.0, monotonic()
    next_check = done + 1 / _CHECKS
    while done < 1 and state.checks_since_best < _PATIENCE:
        control.progress(done)
        network.learn(*schedule.prepare(next(batches)), schedule.rate * (1 - done))
        state.steps += 1
        done, now = share_done(), monotonic()
        affordable = seconds_checking <= _CHECKING_SHARE * control.seconds * done
        checking = done >= 1 or (done >= next_check and affordable)
        if checking:
            check()
            next_check, seconds_checking = done + 1 / _CHECKS, seconds_checking + monotonic() - now
        if checking or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            state.latest, state.seconds = network.weights(), monotonic() - started
            state.save(control)
            saved_at = monotonic()
    seen, qualities = [int(check[0]) for check in state.checks], [check[1] for check in state.checks]
    return state.best, Curve("average precision", "pairs seen", seen, [], qualities, seen[state.best_check])
