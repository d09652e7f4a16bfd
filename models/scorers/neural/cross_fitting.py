"""Trains the cross-encoder, from the tuned encoder's weights, mostly on pairs that are hard to decide."""

from collections.abc import Iterator
from itertools import count
from math import ceil
from time import monotonic

import numpy as np
import safetensors.numpy
import tensorflow as tf
from scipy.special import expit
from sklearn.metrics import average_precision_score

from dupwatch.models.base.control import Curve, TrainingControl, Weights, fingerprint_of
from dupwatch.models.encoders.bert import SEGMENTS, Bert
from dupwatch.models.encoders.transformer import as_transformer
from dupwatch.models.encoders.tuning.schedule import PAIRS_PER_BATCH, TrainingSchedule, descend
from dupwatch.models.encoders.tuning.trainable import ROW_STEP, LossGradient, Packed, TrainableBert, pack
from dupwatch.models.scorers.learner import Examples
from dupwatch.models.scorers.neural.cross import MARKS, OUTPUT, OUTPUT_BIAS, CrossEncoder, Reader

_RATE = 1e-4
# A third epoch learns the pairs by heart. It is given only where two have too few steps to learn anything.
_FEWEST_EPOCHS, _MOST_EPOCHS, _ENOUGH_STEPS = 2, 4, 2_000
_STOPPING_PAIRS = 5_000
_MINED_CHANCE = 0.2
# A pair that is no duplicate is drawn less often where the encoder already sees that.
_COSINES, _CHANCES = (0.5, 0.72), (0.25, 1)


class TrainableCross(TrainableBert):
    def __init__(self, bert: Bert, threads: int) -> None:
        segments = bert.weights[SEGMENTS]
        added = {
            MARKS: segments[[0, 0, -1, -1]] - segments[0],
            OUTPUT: np.zeros((1, bert.width), np.float32),
            OUTPUT_BIAS: np.zeros(1, np.float32),
        }
        super().__init__(bert, threads, frozen_layers=0, added=added)

    def outputs(self, batch: Packed) -> tf.Tensor:
        """Each pair's log-odds."""
        marks = tf.einsum("rpm,mw->rpw", tf.one_hot(batch.marks, 4), self._tuned[MARKS])
        pooled = super().outputs(batch._replace(embedded=batch.embedded + marks))
        return tf.reduce_sum(pooled * self._tuned[OUTPUT], axis=1) + self._tuned[OUTPUT_BIAS]


def fit(
    training: Examples, stopping: Examples, control: TrainingControl, seed: int
) -> tuple[CrossEncoder | None, Curve]:
    """None if it learnt nothing."""
    started, pairs = monotonic(), training.pairs
    bert = as_transformer(pairs.encoder).network(pairs.runtime)
    rows, sides = np.unique(pairs.rows, return_inverse=True)
    reader, chances = Reader(bert, pairs, pairs.texts(rows)), _chances(training)
    random = np.random.default_rng(seed)
    # A sample without replacement, by the chances of training.
    examined = stopping.take(np.argsort(random.exponential(1 / _chances(stopping)))[:_STOPPING_PAIRS])

    def prepare(batch: np.ndarray) -> tuple[Packed, LossGradient]:
        ids, marks = zip(*map(reader.tokens, random.permuted(sides[batch], axis=1)), strict=True)
        truth = training.is_duplicate[batch]
        return pack(bert, ids, marks), lambda logits: (expit(logits) - truth) / np.float32(len(batch))

    def quality(weights: Weights) -> float:
        logits = CrossEncoder(safetensors.numpy.save(weights)).logits(examined.pairs)
        return float(average_precision_score(examined.is_duplicate, logits))

    epoch = ceil(chances.sum() / PAIRS_PER_BATCH)
    schedule = TrainingSchedule(
        # Without the mined pairs: an ingest since the crash may have changed those.
        fingerprint_of((pairs.encoder.digest, seed), training.is_duplicate[training.labelled]),
        TrainableCross(bert, pairs.runtime.threads),
        _batches(chances, reader.lengths(sides), seed),
        prepare,
        max(_FEWEST_EPOCHS * epoch, min(_MOST_EPOCHS * epoch, _ENOUGH_STEPS)),
        _RATE,
        quality,
    )
    best, curve = descend(schedule, control, started)
    return CrossEncoder(safetensors.numpy.save(best)) if best else None, curve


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
