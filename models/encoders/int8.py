"""BERT's forward pass as an int8 onnxruntime graph.

A batch holds texts of one length, so there is no padding and no mask. Activations are scaled token by
token, not batch by batch as in onnxruntime's own quantiser, so a text's vector ignores its batch mates.
"""

from collections.abc import Callable

import numpy as np
from onnxruntime import InferenceSession

from dupwatch.models.base.graphs import FUSED, UNSIGNED_ZERO, Graph, right_side
from dupwatch.models.base.runtime import map_in_threads
from dupwatch.models.encoders.bert import Bert
from dupwatch.models.encoders.windows import batches

_GELU_DIP = 0.17  # GELU is never below minus this.
_TOKENS_PER_BATCH = 256  # The widest activations of a batch stay in the processor's cache.


class Int8Bert:
    def __init__(self, bert: Bert) -> None:
        self.bert, self._session = bert, _session(bert)

    def pooled(
        self, lengths: np.ndarray, embed: Callable[[np.ndarray], np.ndarray], threads: int
    ) -> np.ndarray:
        """A vector for each sequence. `embed` is given the places of some that have one length."""
        pooled = np.empty((len(lengths), self.bert.width), dtype=np.float32)

        def run(batch: np.ndarray) -> None:
            (hidden,) = self._session.run(None, {"embedded": embed(batch)})
            pooled[batch] = hidden.mean(axis=1) if self.bert.mean_pooled else hidden[:, 0]

        map_in_threads(run, batches(lengths, _TOKENS_PER_BATCH), threads)
        return pooled


def _session(bert: Bert) -> InferenceSession:
    """Takes "embedded", the result of `Bert.embed`, and gives the last layer's states in the same shape."""
    graph = Graph()
    embedded = graph.input("embedded", np.float32, ["texts", "tokens", bert.width])
    hidden = _normalise(graph, bert, "embeddings", embedded)
    for number in range(bert.layers):
        hidden = _layer(graph, bert, f"encoder.layer.{number}", hidden)
    return graph.session(hidden)


def _layer(graph: Graph, bert: Bert, layer: str, hidden: str) -> str:
    def product(part: str, rows: tuple[str, str]) -> str:
        return _product(graph, *rows, bert.weights[f"{layer}.{part}.weight"])

    def bias(part: str) -> np.ndarray:
        return bert.weights[f"{layer}.{part}.bias"]

    def close(block: str, inner: tuple[str, str], skipped: str) -> str:
        projected = graph.node("Add", product(f"{block}.dense", inner), bias(f"{block}.dense"))
        return _normalise(graph, bert, f"{layer}.{block}", graph.node("Add", projected, skipped))

    roles = [f"attention.self.{role}" for role in ("query", "key", "value")]
    rows = _quantise(graph, hidden)
    projections = [product(role, rows) for role in roles]
    biases = np.concatenate([bias(role) for role in roles])
    context = graph.node("MultiHeadAttention", *projections, biases, num_heads=bert.heads, domain=FUSED)
    hidden = close("attention.output", _quantise(graph, context), hidden)
    widened = product("intermediate.dense", _quantise(graph, hidden))
    activated = graph.node("BiasGelu", widened, bias("intermediate.dense"), domain=FUSED)
    return close("output", _quantise(graph, activated, dip=_GELU_DIP), hidden)


def _normalise(graph: Graph, bert: Bert, block: str, rows: str) -> str:
    scale, shift = (bert.weights[f"{block}.LayerNorm.{end}"] for end in ("weight", "bias"))
    return graph.node("LayerNormalization", rows, scale, shift, epsilon=bert.epsilon)


def _quantise(graph: Graph, rows: str, dip: float | None = None) -> tuple[str, str]:
    """Levels, and each token's step between levels. A known lower bound, -dip, saves a pass."""
    largest = graph.node("ReduceMax", rows if dip else graph.node("Abs", rows), np.array([-1]))
    largest = graph.node("Max", largest, np.float32(dip or 1e-12))
    scaled = graph.node("Mul", rows, graph.node("Div", np.float32(127), largest))
    levels = graph.node("QuantizeLinear", scaled, np.float32(1), UNSIGNED_ZERO)
    return levels, graph.node("Mul", largest, np.float32(1 / 127))


def _product(graph: Graph, levels: str, token_steps: str, matrix: np.ndarray) -> str:
    """rows @ matrix.T, with one step for each output of the matrix."""
    steps = np.abs(matrix).max(axis=1, initial=1e-12) / 127
    weights, zero = right_side(np.rint(matrix / steps[:, None]).astype(np.int8).T)
    operands = levels, weights, np.float32(1), steps, UNSIGNED_ZERO, zero
    return graph.node("Mul", graph.node("MatMulIntegerToFloat", *operands, domain=FUSED), token_steps)
