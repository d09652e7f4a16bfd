"""BERT's forward pass in TensorFlow, with Adam on its upper layers. It runs on a GPU where there is one."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from models.encoders.bert import Bert

_FROZEN_SHARE = 0.5  # The lower layers. Leaving them alone gives half as many steps again in a budget.
_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's two decay rates.
_WARM_UP_STEPS = 20
_SHORTEST_ROW = 48


def limit_tensorflow_threads(threads: int) -> None:
    with suppress(RuntimeError):  # TensorFlow keeps the threads that it first ran with.
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)


class Packed(NamedTuple):
    """Texts laid end to end in rows, so that hardly any place is padding."""

    embedded: np.ndarray  # [rows, places, width]
    owners: np.ndarray  # [rows, places]: the text at each place, or -1
    pooling: np.ndarray  # [texts, rows * places]


def pack(bert: Bert, texts: list[np.ndarray]) -> Packed:
    """Texts are token ids. The longest goes first, each into the first row with room."""
    lengths = np.array([len(ids) for ids in texts])
    places = max(_SHORTEST_ROW, lengths.max())
    filled = np.zeros(len(texts), dtype=np.int64)
    embedded = np.zeros((len(texts), places, bert.width), dtype=np.float32)
    owners = np.full((len(texts), places), -1, dtype=np.float32)
    for text in np.argsort(-lengths, kind="stable"):
        row = np.argmax(filled + lengths[text] <= places)
        span = slice(filled[row], filled[row] + lengths[text])
        embedded[row, span], owners[row, span], filled[row] = (
            bert.embed(texts[text][None])[0],
            text,
            span.stop,
        )
    rows = np.count_nonzero(filled)
    owned = owners[:rows].ravel() == np.arange(len(texts))[:, None]
    pooled = owned if bert.mean_pooled else owned & (owned.cumsum(axis=1) == 1)
    return Packed(
        embedded[:rows], owners[:rows], (pooled / pooled.sum(axis=1, keepdims=True)).astype(np.float32)
    )


class TrainableBert:
    def __init__(self, bert: Bert, threads: int) -> None:
        limit_tensorflow_threads(threads)
        self._bert, self._product_type, self._steps = bert, _quickest_product_type(), 0
        tuned = tuple(f"encoder.layer.{n}." for n in range(int(bert.layers * _FROZEN_SHARE), bert.layers))
        self._tuned = {
            name: tf.Variable(array) for name, array in bert.weights.items() if name.startswith(tuned)
        }
        self._frozen = {
            name: tf.constant(array)
            for name, array in bert.weights.items()
            if name not in self._tuned and not name.endswith("_embeddings.weight")
        }
        self._moments = [
            [tf.Variable(tf.zeros_like(weight)) for _ in range(2)] for weight in self._tuned.values()
        ]
        shapes = (None, None, bert.width), (None, None), (None, None), (), ()
        signature = [tf.TensorSpec(shape) for shape in shapes]
        self._step = tf.function(self._descend, input_signature=signature, autograph=False)

    def weights(self) -> dict[str, np.ndarray]:
        """Those that training changes."""
        return {name: weight.numpy() for name, weight in self._tuned.items()}

    def learn(self, batch: Packed, loss_gradient: Callable[[np.ndarray], np.ndarray], rate: float) -> None:
        """One step. `loss_gradient` maps the texts' vectors to the gradient of the loss at them."""
        self._loss_gradient = loss_gradient
        self._steps += 1
        self._step(*batch, rate * min(1, self._steps / _WARM_UP_STEPS), float(self._steps))

    def _descend(
        self, embedded: tf.Tensor, owners: tf.Tensor, pooling: tf.Tensor, rate: tf.Tensor, step: tf.Tensor
    ) -> None:
        with tf.GradientTape() as tape:
            vectors = self.vectors(embedded, owners, pooling)
        slopes = tf.numpy_function(lambda rows: self._loss_gradient(rows), [vectors], tf.float32)
        slopes.set_shape(vectors.shape)
        gradients = tape.gradient(vectors, list(self._tuned.values()), output_gradients=slopes)
        settings = {"lr": rate, "beta1": _MOMENTUM, "beta2": _MEMORY, "epsilon": 1e-6}
        settings |= {"beta1_power": _MOMENTUM**step, "beta2_power": _MEMORY**step}
        for weight, (mean, square), gradient in zip(
            self._tuned.values(), self._moments, gradients, strict=True
        ):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, **settings
            )

    def vectors(self, embedded: tf.Tensor, owners: tf.Tensor, pooling: tf.Tensor) -> tf.Tensor:
        apart = tf.where(tf.equal(owners[:, None, :, None], owners[:, None, None, :]), 0.0, -1e4)
        hidden = self._normalise("embeddings", tf.reshape(embedded, (-1, self._bert.width)))
        for number in range(self._bert.layers):
            layer = f"encoder.layer.{number}"
            context = self._attend(f"{layer}.attention.self", hidden, apart)
            hidden = self._close(f"{layer}.attention.output", context, hidden)
            activated = tf.nn.gelu(self._dense(f"{layer}.intermediate.dense", hidden))
            hidden = self._close(f"{layer}.output", activated, hidden)
        return pooling @ hidden

    def _attend(self, block: str, hidden: tf.Tensor, apart: tf.Tensor) -> tf.Tensor:
        depth = self._bert.width // self._bert.heads
        shape = -1, tf.shape(apart)[-1], self._bert.heads, depth
        queries, keys, values = (
            tf.transpose(tf.reshape(self._dense(f"{block}.{role}", hidden), shape), (0, 2, 1, 3))
            for role in ("query", "key", "value")
        )
        attention = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) * depth**-0.5 + apart)
        return tf.reshape(tf.transpose(attention @ values, (0, 2, 1, 3)), (-1, self._bert.width))

    def _close(self, block: str, inner: tf.Tensor, skipped: tf.Tensor) -> tf.Tensor:
        return self._normalise(block, self._dense(f"{block}.dense", inner) + skipped)

    def _dense(self, module: str, rows: tf.Tensor) -> tf.Tensor:
        matrix, bias = self._parameters(module)
        product = tf.matmul(
            tf.cast(rows, self._product_type), tf.cast(matrix, self._product_type), transpose_b=True
        )
        return tf.nn.bias_add(tf.cast(product, tf.float32), bias)

    def _normalise(self, block: str, rows: tf.Tensor) -> tf.Tensor:
        scale, shift = self._parameters(f"{block}.LayerNorm")
        centred = rows - tf.reduce_mean(rows, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
        return tf.nn.bias_add(centred * tf.math.rsqrt(variance + self._bert.epsilon) * scale, shift)

    def _parameters(self, module: str) -> tuple[tf.Tensor, tf.Tensor]:
        weights = self._frozen | self._tuned
        return weights[f"{module}.weight"], weights[f"{module}.bias"]


@cache
def _quickest_product_type() -> tf.DType:
    """bfloat16 is much the quicker on hardware made for it, and far the slower elsewhere."""

    def seconds(dtype: tf.DType) -> float:
        matrix, start = tf.ones((512, 512), dtype), time.perf_counter()
        float((matrix @ matrix)[0, 0])
        return time.perf_counter() - start

    return min((tf.float32, tf.bfloat16), key=lambda dtype: min(seconds(dtype) for _ in range(8)))
