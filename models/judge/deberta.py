"""DeBERTa with a head for natural language inference, as an int8 onnxruntime graph."""

import json
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from scipy.special import erf

from dupwatch.models.base.graphs import UNSATURATED_LEVELS, Graph
from dupwatch.models.base.runtime import map_in_threads
from dupwatch.models.encoders.bert import WORDS, layer_weight_names, read_weights
from dupwatch.models.encoders.int8 import TOKENS_PER_BATCH, Layers
from dupwatch.models.encoders.tokens import compile_tokenizer
from dupwatch.models.encoders.windows import batches

MOST_TOKENS = 128  # Up to here, each distance between two tokens has an embedding of its own.

_NAMES = {f"self.{role}": f"self.{role}_proj" for role in ("query", "key", "value")}
_DISTANCES = "encoder.rel_embeddings.weight"
_HEAD = ["pooler.dense.weight", "pooler.dense.bias", "classifier.weight", "classifier.bias"]


class Deberta:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        layers = config["num_hidden_layers"]
        names = [WORDS, _DISTANCES, "encoder.LayerNorm.weight", "encoder.LayerNorm.bias", *layer_weight_names(layers)]
        weights = read_weights(folder, names, _NAMES, prefix="deberta.")
        self.tokenizer = compile_tokenizer((folder / "tokenizer.json").read_text(encoding="utf-8"))
        self._words = weights.pop(WORDS).astype(np.float16)
        self._head = list(read_weights(folder, _HEAD).values())
        self._session = _session(weights, layers, config["num_attention_heads"], config["layer_norm_eps"])

    def read(self, sequences: list[np.ndarray], threads: int) -> tuple[np.ndarray, np.ndarray]:
        """For each row of token ids: the logits of contradiction, entailment and neutral, and the state behind them."""
        states = np.empty((len(sequences), self._words.shape[1]), np.float32)
        logits = np.empty((len(sequences), 3), np.float32)
        pooler, pooler_bias, classifier, classifier_bias = self._head

        def run(batch: np.ndarray) -> None:
            ids = np.stack([sequences[place] for place in batch])
            (first,) = self._session.run(
                None, {"embedded": self._words[ids].astype(np.float32), **_places(ids.shape[1])}
            )
            states[batch] = first[:, 0]
            # With no BLAS, whose sums depend on the batch's size.
            pooled = np.einsum("bw,vw->bv", first[:, 0], pooler) + pooler_bias
            logits[batch] = (
                np.einsum("bw,cw->bc", pooled * (1 + erf(pooled / 2**0.5)) / 2, classifier) + classifier_bias
            )

        map_in_threads(run, batches(np.array(list(map(len, sequences))), TOKENS_PER_BATCH), threads)
        return logits, states


def _places(tokens: int) -> dict[str, np.ndarray]:
    """The distances that occur, and where each score of a query and a key stands in a [token, distance] table."""
    query, key = np.ogrid[:tokens, :tokens]
    distance, width = query - key + tokens - 1, 2 * tokens - 1
    return {
        "from": np.array([MOST_TOKENS - tokens]),
        "to": np.array([MOST_TOKENS + tokens - 1]),
        "of_query": (query * width + distance).reshape(1, 1, -1),
        "of_key": (key * width + distance).reshape(1, 1, -1),
    }


def _session(weights: dict[str, np.ndarray], count: int, heads: int, epsilon: float) -> InferenceSession:
    """Gives the first token's last state. Its weights have seven bits, which x86 without VNNI multiplies sooner."""
    graph = Graph()
    node, layers = graph.node, Layers(graph, weights, heads, epsilon, UNSATURATED_LEVELS)
    distances = weights[_DISTANCES] - weights[_DISTANCES].mean(axis=1, keepdims=True)
    distances /= np.sqrt(distances.var(axis=1, keepdims=True) + epsilon)
    middle, width = len(distances) // 2, distances.shape[1]
    distances = distances[middle - MOST_TOKENS + 1 : middle + MOST_TOKENS]
    distances = distances * weights["encoder.LayerNorm.weight"] + weights["encoder.LayerNorm.bias"]
    scale = (3 * width / heads) ** -0.5

    embedded = graph.input("embedded", np.float32, ["pairs", "tokens", width])
    window = [graph.input(name, np.int64, [1]) for name in ("from", "to")]
    pairs, tokens = (node("Shape", embedded, start=axis, end=axis + 1) for axis in (0, 1))
    square = node("Concat", pairs, np.array([heads]), tokens, tokens, axis=0)
    each_head = node("Concat", pairs, np.array([heads, 1]), axis=0)
    places = {
        role: node("Expand", graph.input(f"of_{role}", np.int64, [1, 1, "scores"]), each_head)
        for role in ("query", "key")
    }

    def against_distances(block: str, role: str, projected: str, other: str) -> str:
        """Content in one role meets the distances in the other."""
        # In float64, so that no digit depends on the threads of BLAS.
        table = distances.astype(np.float64) @ weights[f"{block}.{other}.weight"].T + weights[f"{block}.{other}.bias"]
        table = (scale * table).astype(np.float32)
        met = node("Slice", np.ascontiguousarray(table.T.reshape(heads, width // heads, -1)), *window, np.array([2]))
        split = node("Reshape", node("Add", projected, weights[f"{block}.{role}.bias"]), np.array([0, 0, heads, -1]))
        scores = node("Reshape", node("MatMul", node("Transpose", split, perm=[0, 2, 1, 3]), met), np.array([0, 0, -1]))
        return node("GatherElements", scores, places[role], axis=2)

    hidden = layers.normalise("embeddings", embedded)
    for number in range(count):
        layer, block = f"encoder.layer.{number}", f"encoder.layer.{number}.attention.self"
        queries, keys, _ = projections = layers.project(layer, hidden)
        bias = node(
            "Add", against_distances(block, "query", queries, "key"), against_distances(block, "key", keys, "query")
        )
        context = layers.attend(layer, projections, node("Reshape", bias, square), scale=scale)
        if number == count - 1:
            context, hidden = (node("Gather", states, np.array([0]), axis=1) for states in (context, hidden))
        hidden = layers.feed_forward(layer, context, hidden)
    return graph.session(hidden)
