"""One step of training. TensorFlow runs it on a GPU where there is one."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dupwatch.models.base.control import Weights
from dupwatch.models.base.settings import NetworkSettings
from dupwatch.models.encoders.tuning.trainable import limit_tensorflow_threads
from dupwatch.models.scorers.neural.layers import Network

_TABLE_RATE = 50  # Times the rate of the layers.
_FIRST_SQUARES = 1e-7  # Adagrad's start, which keeps a token that is met once from leaping.
_IMITATION = 2.0
_UNRELATED_WEIGHT, _UNRELATED_COSINE = 0.1, 0.4


class Trainer:
    """Beside the labels, a network learns to imitate the encoder's vectors, and that unrelated texts differ.

    `table` holds the embeddings of the tokens that training meets. A step updates only the rows that it read.
    """

    def __init__(
        self,
        build: Callable[[Any], Network],
        settings: NetworkSettings,
        table: np.ndarray,
        dimensions: int,
        seed: int,
        threads: int,
    ) -> None:
        limit_tensorflow_threads(threads)
        keras.utils.set_random_seed(seed % 2**32)
        self.network, self._imitation = build(settings), keras.layers.Dense(dimensions)
        self._dropout = keras.layers.Dropout(settings.dropout)
        self.table = tf.Variable(table)
        self._squares = tf.Variable(tf.fill((len(table), 1), _FIRST_SQUARES))
        vectors = self.network(tf.zeros((1, 1, table.shape[1])), tf.ones((1, 1, 1)))
        self._imitation(vectors)
        self._weights = [*self.network.trainable_weights, *self._imitation.trainable_weights]
        self._adam = keras.optimizers.Adam(beta_2=0.99, global_clipnorm=1)
        self._adam.build(self._weights)
        self._state = [self.table, self._squares, *self._weights, *self._adam.variables, *self._dropout.variables]
        floats: tuple[list[int | None], ...] = ([None, None, 1], [None, dimensions], [None], [None], [])
        signature = [tf.TensorSpec([None, None], tf.int32), *map(tf.TensorSpec, floats)]
        self.learn = tf.function(self._learn, input_signature=signature, autograph=False)

    def state(self) -> Weights:
        """All that the next step depends on."""
        return {str(place): np.asarray(variable.numpy()) for place, variable in enumerate(self._state)}

    def load(self, state: Weights) -> None:
        for place, variable in enumerate(self._state):
            variable.assign(state[str(place)])

    def _learn(
        self,
        ids: tf.Tensor,
        mask: tf.Tensor,
        targets: tf.Tensor,
        is_duplicate: tf.Tensor,
        weights: tf.Tensor,
        rate: tf.Tensor,
    ) -> None:
        """The rows of `ids`, `mask` and `targets` are the left texts, then the right ones."""
        tokens, places = tf.unique(tf.reshape(ids, [-1]))
        rows = tf.gather(self.table, tokens)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            embedded = tf.gather(rows, tf.reshape(places, tf.shape(ids)))
            vectors = self.network(self._dropout(embedded, training=True) * mask, mask)
            loss = self._loss(vectors, targets, is_duplicate, weights)
        slopes, *gradients = tape.gradient(loss, [rows, *self._weights])
        self._adam.learning_rate.assign(rate)
        self._adam.apply(gradients)
        slopes = tf.math.unsorted_segment_sum(slopes.values, slopes.indices, tf.size(tokens))
        squares = tf.gather(self._squares, tokens) + tf.reduce_mean(slopes**2, axis=1, keepdims=True)
        self._squares.scatter_update(tf.IndexedSlices(squares, tokens))
        self.table.scatter_sub(tf.IndexedSlices(slopes * (_TABLE_RATE * rate * tf.math.rsqrt(squares)), tokens))

    def _loss(self, vectors: tf.Tensor, targets: tf.Tensor, is_duplicate: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        (left, right), (left_target, right_target) = tf.split(vectors, 2), tf.split(targets, 2)
        judged = tf.nn.sigmoid_cross_entropy_with_logits(is_duplicate, self.network.compare(left, right))
        unrelated = tf.reduce_sum(left_target * tf.roll(right_target, 1, 0), axis=1) < _UNRELATED_COSINE
        unrelated &= tf.size(weights) > 1
        strangers = tf.nn.softplus(self.network.compare(left, tf.roll(right, 1, 0)))
        likeness = tf.reduce_sum(tf.nn.l2_normalize(self._imitation(vectors), axis=1) * targets, axis=1)
        return tf.reduce_mean(
            judged * weights + _UNRELATED_WEIGHT * strangers * tf.cast(unrelated, tf.float32)
        ) - _IMITATION * tf.reduce_mean(likeness)
