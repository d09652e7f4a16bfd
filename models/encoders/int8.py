"""BERT's forward pass as an int8 onnxruntime graph.

A batch holds texts of one length, so there is no padding and no mask. Activations are scaled token by
token, not batch by batch as in onnxruntime's own quantiser, so a text's vector ignores its batch mates.
"""

import numpy as np
from onnxruntime import InferenceSession

from models.encoders.bert import Bert
from models.graphs import FUSED, Graph


def int8_session(bert: Bert) -> InferenceSession:
    """Takes "embedded", the result of `Bert.embed`, and gives one pooled row per text."""
    graph = Graph()
    embedded = graph.input("embedded", np.float32, ["texts", "tokens", bert.width])
    scale, shift = (bert.weights[f"embeddings.LayerNorm.{end}"] for end in ("weight", "bias"))
    hidden = graph.node("LayerNormalization", embedded, scale, shift, epsilon=bert.epsilon)
    for number in range(bert.layers):
        hidden = _layer(graph, bert, f"encoder.layer.{number}", hidden)
    if bert.mean_pooled:
        return graph.session(graph.node("ReduceMean", hidden, np.array([1]), keepdims=0))
    return graph.session(graph.node("Gather", hidden, np.int64(0), axis=1))


def _layer(graph: Graph, bert: Bert, layer: str, hidden: str) -> str:
    def weight(part: str) -> np.ndarray:
        return bert.weights[f"{layer}.{part}.weight"]

    def bias(part: str) -> np.ndarray:
        return bert.weights[f"{layer}.{part}.bias"]

    def project_and_add(block: str, inner: str, skipped: str) -> str:
        (projected,) = _products(graph, inner, [weight(f"{block}.dense")])
        constants = weight(f"{block}.LayerNorm"), bias(f"{block}.LayerNorm"), bias(f"{block}.dense")
        return graph.node(
            "SkipLayerNormalization", projected, skipped, *constants, epsilon=bert.epsilon, domain=FUSED
        )

    roles = [f"attention.self.{role}" for role in ("query", "key", "value")]
    projections = _products(graph, hidden, [weight(role) for role in roles])
    biases = np.concatenate([bias(role) for role in roles])
    context = graph.node("MultiHeadAttention", *projections, biases, num_heads=bert.heads, domain=FUSED)
    hidden = project_and_add("attention.output", context, hidden)
    (widened,) = _products(graph, hidden, [weight("intermediate.dense")])
    activated = graph.node("BiasGelu", widened, bias("intermediate.dense"), domain=FUSED)
    return project_and_add("output", activated, hidden)


def _products(graph: Graph, rows: str, matrices: list[np.ndarray]) -> list[str]:
    """rows @ matrix.T for each matrix, in int8."""
    largest = graph.node("ReduceMax", graph.node("Abs", rows), np.array([-1]))
    step = graph.node("Mul", graph.node("Max", largest, np.float32(1e-12)), np.float32(1 / 127))
    levels = graph.node("QuantizeLinear", graph.node("Div", rows, step), np.float32(1), np.uint8(128))
    products = []
    for matrix in matrices:
        steps = np.abs(matrix).max(axis=1, initial=1e-12) / 127
        weights = np.rint(matrix / steps[:, None]).astype(np.int8).T
        products.append(
            graph.node("MatMulIntegerToFloat", levels, weights, step, steps, np.uint8(128), domain=FUSED)
        )
    return products
