"""Trains a transformer until it stops improving, or its steps or its time run out."""

from collections.abc import Callable, Iterator
from itertools import islice
from time import monotonic
from typing import NamedTuple

import numpy as np

from models.encoders.trainable import LossGradient, Packed, TrainableBert
from models.supervision import Checkpoint, Curve, Supervision, Weights

PAIRS_PER_BATCH = 64
_CHECKS, _PATIENCE = 8, 3
_CHECKING_SHARE = 0.08  # Of the budget, at most.
_SECONDS_BETWEEN_CHECKPOINTS = 300


class Syllabus(NamedTuple):
    fingerprint: str
    network: TrainableBert
    batches: Iterator[np.ndarray]  # The same ones at each attempt.
    prepare: Callable[[np.ndarray], tuple[Packed, LossGradient]]
    most_steps: int
    rate: float
    quality: Callable[[Weights], float]  # Average precision on stopping pairs, served as int8.


def descend(syllabus: Syllabus, supervision: Supervision, started: float) -> tuple[Weights, Curve]:
    """The best weights that were checked, in float16. Empty if training never beat the start.

    The time counts from `started`, with that of earlier attempts up to their last checkpoint, and may be
    overrun by one check. Adam's moments are not saved: they would triple a checkpoint, and soon return.
    """
    network, state = syllabus.network, Checkpoint.resume(syllabus.fingerprint, supervision)
    network.load(state.latest)
    started -= state.seconds
    batches = islice(syllabus.batches, state.steps, None)

    def share_done() -> float:
        return supervision.share_done(state.steps / syllabus.most_steps, monotonic() - started)

    def check() -> None:
        halved = {name: array.astype(np.float16) for name, array in network.weights().items()}
        state.record([state.steps * PAIRS_PER_BATCH, syllabus.quality(halved)], halved if state.steps else {})

    if not state.checks:
        check()
    done, seconds_checking, saved_at = share_done(), 0.0, monotonic()
    next_check = done + 1 / _CHECKS
    while done < 1 and state.checks_since_best < _PATIENCE:
        supervision.progress(done)
        network.learn(*syllabus.prepare(next(batches)), syllabus.rate * (1 - done))
        state.steps += 1
        done, now = share_done(), monotonic()
        affordable = seconds_checking <= _CHECKING_SHARE * supervision.seconds * done
        checking = done >= 1 or (done >= next_check and affordable)
        if checking:
            check()
            next_check, seconds_checking = done + 1 / _CHECKS, seconds_checking + monotonic() - now
        if checking or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            state.latest, state.seconds = network.weights(), monotonic() - started
            state.save(supervision)
            saved_at = monotonic()
    seen, qualities = [int(check[0]) for check in state.checks], [check[1] for check in state.checks]
    return state.best, Curve("average precision", "pairs seen", seen, [], qualities, seen[state.best_check])
