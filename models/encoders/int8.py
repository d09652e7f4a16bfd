"""A transformer's forward pass as an int8 onnxruntime graph.

A batch holds texts of one length, so there is no padding and no mask. Activations are scaled token by
token, not batch by batch as in onnxruntime's own quantiser, so a text's vector ignores its batch mates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnxruntime import InferenceSession

from dupwatch.models.base.graphs import FUSED, UNSIGNED_ZERO, Graph, right_side
from dupwatch.models.base.runtime import map_in_threads
from dupwatch.models.encoders.bert import DISTANCES, Bert
from dupwatch.models.encoders.windows import batches

_GELU_DIP = 0.17  # GELU is never below minus this.
TOKENS_PER_BATCH = 256  # The widest activations of a batch stay in the processor's cache.


class Int8Bert:
    def __init__(self, bert: Bert) -> None:
        self.bert, self._session = bert, _session(bert)

    def pooled(self, lengths: np.ndarray, embed: Callable[[np.ndarray], np.ndarray], threads: int) -> np.ndarray:
        """A vector for each sequence. `embed` is given the places of some that have one length."""
        pooled = np.empty((len(lengths), self.bert.width), dtype=np.float32)

        def run(batch: np.ndarray) -> None:
            feed = {"embedded": embed(batch)}
            if DISTANCES in self.bert.weights:
                feed["bias"] = self.bert.distance_bias(lengths[batch[0]])
            (hidden,) = self._session.run(None, feed)
            pooled[batch] = hidden.mean(axis=1) if self.bert.mean_pooled else hidden[:, 0]

        map_in_threads(run, batches(lengths, TOKENS_PER_BATCH), threads)
        return pooled


def _session(bert: Bert) -> InferenceSession:
    """Takes "embedded", the result of `Bert.embed`, and gives the last layer's states in the same shape."""
    graph = Graph()
    layers = Layers(graph, bert.weights, bert.heads, bert.epsilon)
    hidden = layers.normalise("embeddings", graph.input("embedded", np.float32, ["texts", "tokens", bert.width]))
    bias = graph.input("bias", np.float32, [1, bert.heads, "tokens", "tokens"]) if DISTANCES in bert.weights else ""
    for layer in (f"encoder.layer.{number}" for number in range(bert.layers)):
        hidden = layers.feed_forward(layer, layers.attend(layer, layers.project(layer, hidden), bias), hidden)
    return graph.session(hidden)


@dataclass(frozen=True)
class Layers:
    """Writes the parts of a layer into a graph. `weights` have BERT's names."""

    graph: Graph
    weights: dict[str, np.ndarray]
    heads: int
    epsilon: float
    weight_levels: int = 127

    def project(self, layer: str, hidden: str) -> list[str]:
        """Queries, keys and values, less their biases."""
        rows = self._quantise(hidden)
        return [self._product(rows, f"{layer}.attention.self.{role}") for role in ("query", "key", "value")]

    def attend(self, layer: str, projections: list[str], bias: str, **options: Any) -> str:
        """`bias` is added to the attention scores, unless it is ""."""
        biases = [self.weights[f"{layer}.attention.self.{role}.bias"] for role in ("query", "key", "value")]
        inputs: list[str | np.ndarray] = [*projections, np.concatenate(biases), "", bias]
        return self.graph.node("MultiHeadAttention", *inputs, num_heads=self.heads, domain=FUSED, **options)

    def feed_forward(self, layer: str, context: str, hidden: str) -> str:
        hidden = self._close(f"{layer}.attention.output", self._quantise(context), hidden)
        widened = self._product(self._quantise(hidden), f"{layer}.intermediate.dense")
        activated = self.graph.node("BiasGelu", widened, self.weights[f"{layer}.intermediate.dense.bias"], domain=FUSED)
        return self._close(f"{layer}.output", self._quantise(activated, dip=_GELU_DIP), hidden)

    def normalise(self, block: str, rows: str) -> str:
        scale, shift = (self.weights[f"{block}.LayerNorm.{end}"] for end in ("weight", "bias"))
        return self.graph.node("LayerNormalization", rows, scale, shift, epsilon=self.epsilon)

    def _close(self, block: str, inner: tuple[str, str], skipped: str) -> str:
        projected = self.graph.node("Add", self._product(inner, f"{block}.dense"), self.weights[f"{block}.dense.bias"])
        return self.normalise(block, self.graph.node("Add", projected, skipped))

    def _quantise(self, rows: str, dip: float | None = None) -> tuple[str, str]:
        """Levels, and each token's step between levels. A known lower bound, -dip, saves a pass."""
        node = self.graph.node
        largest = node("ReduceMax", rows if dip else node("Abs", rows), np.array([-1]))
        largest = node("Max", largest, np.float32(dip or 1e-12))
        scaled = node("Mul", rows, node("Div", np.float32(127), largest))
        return node("QuantizeLinear", scaled, np.float32(1), UNSIGNED_ZERO), node("Mul", largest, np.float32(1 / 127))

    def _product(self, rows: tuple[str, str], module: str) -> str:
        """rows @ matrix.T, with one step for each output of the matrix."""
        (levels, token_steps), matrix = rows, self.weights[f"{module}.weight"]
        steps = np.abs(matrix).max(axis=1, initial=1e-12) / self.weight_levels
        weights, zero = right_side(np.rint(matrix / steps[:, None]).astype(np.int8).T, self.weight_levels)
        operands = levels, weights, np.float32(1), steps, UNSIGNED_ZERO, zero
        return self.graph.node("Mul", self.graph.node("MatMulIntegerToFloat", *operands, domain=FUSED), token_steps)
