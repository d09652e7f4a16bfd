"""Trains the cross-encoder, mostly on pairs that are hard to decide."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from math import ceil
from time import monotonic

import numpy as np
import safetensors.numpy
from scipy.special import expit
from sklearn.metrics import average_precision_score

from dupwatch.models.base.control import Curve, TrainingControl, Weights, fingerprint_of
from dupwatch.models.encoders.tuning.schedule import PAIRS_PER_BATCH, TrainingSchedule, descend
from dupwatch.models.encoders.tuning.trainable import ROW_STEP, LossGradient, Packed
from dupwatch.models.scorers.learner import Examples
from dupwatch.models.scorers.neural.cross import CrossEncoder
from dupwatch.models.scorers.neural.trainable_cross import TrainableCross, TrainableJudge

_CHARACTERS_OF_A_TOKEN = 3.5
# A third epoch learns the pairs by heart. It is given only where two have too few steps to learn anything.
_FEWEST_EPOCHS, _MOST_EPOCHS, _ENOUGH_STEPS = 2, 4, 2_000
_STOPPING_PAIRS = 5_000
_MINED_CHANCE = 0.2
# A pair that is no duplicate is drawn less often where the encoder already sees that.
_COSINES, _CHANCES = (0.5, 0.72), (0.25, 1)


def fit(
    training: Examples, stopping: Examples, control: TrainingControl, seed: int, from_judge: bool
) -> tuple[CrossEncoder | None, Curve]:
    """None if it learnt nothing."""
    started, pairs, chances = monotonic(), training.pairs, _chances(training)
    network = TrainableJudge(pairs) if from_judge else TrainableCross(pairs)
    random = np.random.default_rng(seed)
    # A sample without replacement, by the chances of training.
    examined = stopping.take(np.argsort(random.exponential(1 / _chances(stopping)))[:_STOPPING_PAIRS])

    def prepare(batch: np.ndarray) -> tuple[Packed, LossGradient]:
        (left, right), truth = random.permuted(pairs.rows[batch], axis=1).T, training.is_duplicate[batch]
        packed = network.packed(replace(pairs, left=left, right=right))
        return packed, lambda logits: (expit(logits) - truth) / np.float32(len(batch))

    def quality(weights: Weights) -> float:
        logits = network.served(safetensors.numpy.save(weights)).logits(examined.pairs)
        return float(average_precision_score(examined.is_duplicate, logits))

    epoch = ceil(chances.sum() / PAIRS_PER_BATCH)
    schedule = TrainingSchedule(
        # Without the mined pairs: an ingest since the crash may have changed those.
        fingerprint_of((pairs.encoder.digest, seed, from_judge), training.is_duplicate[training.labelled]),
        network,
        _batches(chances, pairs.parsed.length[pairs.rows].sum(axis=1) / _CHARACTERS_OF_A_TOKEN, seed),
        prepare,
        max(_FEWEST_EPOCHS * epoch, min(_MOST_EPOCHS * epoch, _ENOUGH_STEPS)),
        network.rate,
        quality,
    )
    best, curve = descend(schedule, control, started)
    return network.served(safetensors.numpy.save(best)) if best else None, curve


def _chances(examples: Examples) -> np.ndarray:
    """Of each pair being drawn in an epoch. A crowd's many pairs teach much the same."""
    judged = examples.pairs.rows[examples.labelled].ravel()
    crowd = np.bincount(judged, minlength=len(examples.pairs.corpus))[examples.pairs.rows].min(axis=1)
    hardness = np.where(examples.is_duplicate, 1, np.interp(examples.pairs.cosines, _COSINES, _CHANCES))
    return hardness * np.where(examples.labelled, 1, _MINED_CHANCE) / np.sqrt(np.maximum(crowd, 1))


def _batches(chances: np.ndarray, lengths: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Epoch after epoch. Long pairs keep together, as one of them lengthens all the rows of its batch."""
    for epoch in count():
        random = np.random.default_rng([seed, epoch])
        drawn = random.permutation(np.flatnonzero(random.random(len(chances)) < chances))
        drawn = drawn[np.argsort(lengths[drawn] > ROW_STEP, kind="stable")]
        for start in random.permutation(np.arange(0, len(drawn), PAIRS_PER_BATCH)):
            yield drawn[start : start + PAIRS_PER_BATCH]
