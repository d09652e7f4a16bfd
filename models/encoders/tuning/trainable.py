"""BERT's forward pass in TensorFlow, with Adam on its upper layers or all. It uses a GPU if there is one."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from dupwatch.models.base.control import Weights
from dupwatch.models.encoders.bert import Bert

type LossGradient = Callable[[np.ndarray], np.ndarray]  # From a batch's outputs to the loss's gradient at them.

ROW_STEP = 64  # A row's length is a multiple of this, so that XLA meets few shapes.
_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's two decay rates.
_WARM_UP_STEPS = 20
_ADDED_RATE = 10  # Times the rate of the pretrained weights.


def limit_tensorflow_threads(threads: int) -> None:
    with suppress(RuntimeError):  # TensorFlow keeps the threads that it first ran with.
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2))


class Packed(NamedTuple):
    """Texts laid end to end in rows, so that hardly any place is padding."""

    embedded: np.ndarray  # [rows, places, width]
    owners: np.ndarray  # [rows, places]: the text at each place, or -1
    marks: np.ndarray  # [rows, places]
    pooling: np.ndarray  # [texts, rows * places]


def pack(bert: Bert, texts: Sequence[np.ndarray], marks: Sequence[np.ndarray] | None = None) -> Packed:
    """Texts are token ids. The longest goes first, each into the first row with room."""
    lengths = np.array([len(ids) for ids in texts])
    shape = len(texts), -(-lengths.max() // ROW_STEP) * ROW_STEP
    filled = np.zeros(len(texts), dtype=np.int64)
    embedded = np.zeros((*shape, bert.width), dtype=np.float32)
    owners, marked = np.full(shape, -1, dtype=np.int32), np.zeros(shape, dtype=np.int32)
    for text in np.argsort(-lengths, kind="stable"):
        row = np.argmax(filled + lengths[text] <= shape[1])
        span = row, slice(filled[row], filled[row] + lengths[text])
        embedded[span], owners[span] = bert.embed(texts[text][None])[0], text
        marked[span] = 0 if marks is None else marks[text]
        filled[row] += lengths[text]
    rows = np.count_nonzero(filled)
    owned = owners[:rows].ravel() == np.arange(len(texts))[:, None]
    pooled = owned if bert.mean_pooled else owned & (owned.cumsum(axis=1) == 1)
    pooling = (pooled / pooled.sum(axis=1, keepdims=True)).astype(np.float32)
    return Packed(embedded[:rows], owners[:rows], marked[:rows], pooling)


class TrainableBert:
    def __init__(self, bert: Bert, threads: int, frozen_layers: int, added: Weights | None = None) -> None:
        """`added` are weights that a subclass trains beside the layers."""
        limit_tensorflow_threads(threads)
        self._bert, self._product_type, self._steps = bert, _quickest_product_type(), 0
        layers = tuple(f"encoder.layer.{n}." for n in range(frozen_layers, bert.layers))
        tuned = {name: array for name, array in bert.weights.items() if name.startswith(layers)}
        self._tuned = {name: tf.Variable(array) for name, array in (tuned | (added or {})).items()}
        self._frozen = {
            name: tf.constant(array)
            for name, array in bert.weights.items()
            if name not in self._tuned and not name.endswith("_embeddings.weight")
        }
        self._moments = {
            name: [tf.Variable(tf.zeros_like(weight)) for _ in range(2)] for name, weight in self._tuned.items()
        }
        tokens, matrix = (tf.TensorSpec((None, None), dtype) for dtype in (tf.int32, tf.float32))
        batch = Packed(tf.TensorSpec((None, None, bert.width)), tokens, tokens, matrix)
        signature = [batch, tf.TensorSpec(()), tf.TensorSpec(())]
        self._step = tf.function(self._descend, input_signature=signature, autograph=False)

    def weights(self) -> Weights:
        """Those that training changes."""
        return {name: weight.numpy() for name, weight in self._tuned.items()}

    def load(self, weights: Weights) -> None:
        for name, array in weights.items():
            self._tuned[name].assign(array)

    def learn(self, batch: Packed, loss_gradient: LossGradient, rate: float) -> None:
        self._loss_gradient = loss_gradient
        self._steps += 1
        self._step(batch, rate * min(1, self._steps / _WARM_UP_STEPS), float(self._steps))

    def _descend(self, batch: Packed, rate: tf.Tensor, step: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            outputs = self.outputs(batch)
        slopes = tf.numpy_function(lambda rows: self._loss_gradient(rows), [outputs], tf.float32)
        slopes.set_shape(outputs.shape)
        settings = {"beta1": _MOMENTUM, "beta2": _MEMORY, "epsilon": 1e-6}
        settings |= {"beta1_power": _MOMENTUM**step, "beta2_power": _MEMORY**step}
        for name, gradient in tape.gradient(outputs, self._tuned, output_gradients=slopes).items():
            weight, (mean, square) = self._tuned[name], self._moments[name]
            own_rate = rate if name in self._bert.weights else rate * _ADDED_RATE
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, lr=own_rate, **settings
            )

    def outputs(self, batch: Packed) -> tf.Tensor:
        """Each text's vector."""
        apart = tf.where(tf.equal(batch.owners[:, None, :, None], batch.owners[:, None, None, :]), 0.0, -1e4)
        hidden = self._normalise("embeddings", tf.reshape(batch.embedded, (-1, self._bert.width)))
        for number in range(self._bert.layers):
            layer = f"encoder.layer.{number}"
            context = self._attend(f"{layer}.attention.self", hidden, apart)
            hidden = self._close(f"{layer}.attention.output", context, hidden)
            matrix, bias = self._parameters(f"{layer}.intermediate.dense")
            activated = _gelu(self._product(hidden, matrix), tf.convert_to_tensor(bias))
            hidden = self._close(f"{layer}.output", activated, hidden)
        return batch.pooling @ hidden

    def _attend(self, block: str, hidden: tf.Tensor, apart: tf.Tensor) -> tf.Tensor:
        places = tf.shape(apart)[-1]
        queries, keys, values = (self._by_head(f"{block}.{role}", hidden, places) for role in ("query", "key", "value"))
        attention = tf.nn.softmax(self._scores(block, queries, keys) + apart)
        return tf.reshape(tf.transpose(attention @ values, (0, 2, 1, 3)), (-1, self._bert.width))

    def _by_head(self, module: str, rows: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """[row, head, place, depth]"""
        shape = -1, places, self._bert.heads, self._bert.width // self._bert.heads
        return tf.transpose(tf.reshape(self._dense(module, rows), shape), (0, 2, 1, 3))

    def _scores(self, block: str, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.matmul(queries, keys, transpose_b=True) * queries.shape[-1] ** -0.5

    def _close(self, block: str, inner: tf.Tensor, skipped: tf.Tensor) -> tf.Tensor:
        return self._normalise(block, self._dense(f"{block}.dense", inner) + skipped)

    def _dense(self, module: str, rows: tf.Tensor) -> tf.Tensor:
        matrix, bias = self._parameters(module)
        return tf.nn.bias_add(tf.cast(self._product(rows, matrix), tf.float32), bias)

    def _product(self, rows: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        return tf.matmul(*(tf.cast(side, self._product_type) for side in (rows, matrix)), transpose_b=True)

    def _normalise(self, block: str, rows: tf.Tensor) -> tf.Tensor:
        scale, shift = self._parameters(f"{block}.LayerNorm")
        centred = rows - tf.reduce_mean(rows, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
        return tf.nn.bias_add(centred * tf.math.rsqrt(variance + self._bert.epsilon) * scale, shift)

    def _parameters(self, module: str) -> tuple[tf.Tensor, tf.Tensor]:
        weights = self._frozen | self._tuned
        return weights[f"{module}.weight"], weights[f"{module}.bias"]


@tf.function(jit_compile=True, autograph=False)
def _gelu(products: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """By its tanh approximation. Fused, it takes a quarter of the time; all else is quicker without XLA."""
    rows = tf.cast(products, tf.float32) + bias
    return tf.cast(rows * tf.sigmoid(rows * (1.5957691 + 0.0713548 * rows * rows)), products.dtype)


@cache
def _quickest_product_type() -> tf.DType:
    """bfloat16 is much the quicker on hardware made for it, and far the slower elsewhere."""

    def seconds(dtype: tf.DType) -> float:
        matrix, start = tf.ones((512, 512), dtype), time.perf_counter()
        float((matrix @ matrix)[0, 0])
        return time.perf_counter() - start

    return min((tf.float32, tf.bfloat16), key=lambda dtype: min(seconds(dtype) for _ in range(8)))
