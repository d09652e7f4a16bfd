"""DeBERTa with a head for natural language inference, as an int8 onnxruntime graph."""

import json
from copy import copy
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from safetensors import safe_open
from scipy.special import erf

from dupwatch.models.base.control import Weights
from dupwatch.models.base.graphs import UNSATURATED_LEVELS, Graph
from dupwatch.models.base.runtime import map_in_threads
from dupwatch.models.encoders.bert import POSITIONS, SEGMENTS, WORDS, Bert, layer_weight_names, read_weights
from dupwatch.models.encoders.int8 import TOKENS_PER_BATCH, Layers
from dupwatch.models.encoders.tokens import compile_tokenizer, tokenize
from dupwatch.models.encoders.windows import batches

MOST_TOKENS = 128  # Up to here, each distance between two tokens has an embedding of its own.
DISTANCES = "encoder.rel_embeddings.weight"
HEAD = ["pooler.dense.weight", "pooler.dense.bias", "classifier.weight", "classifier.bias"]

_PREFIX = "deberta."
_NAMES = {f"self.{role}": f"self.{role}_proj" for role in ("query", "key", "value")}
_TOKENS_OF_A_TEXT = 62


class Deberta:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._folder, self._epsilon = folder, config["layer_norm_eps"]
        self.tokenizer = compile_tokenizer((folder / "tokenizer.json").read_text(encoding="utf-8"))
        # Most of the file, of which a run needs few rows.
        self._words = safe_open(folder / "model.safetensors", "np").get_slice(_PREFIX + WORDS)
        self._serve(self._weights())

    def with_weights(self, changed: Weights) -> Deberta:
        tuned = copy(self)
        tuned._serve(self._weights() | {name: array.astype(np.float32) for name, array in changed.items()})
        return tuned

    def as_bert(self) -> Bert:
        """In float32, to be trained. It has distances in place of positions, and no segments."""
        words = self._words[:]
        absent = dict.fromkeys((POSITIONS, SEGMENTS), np.zeros_like(words[:MOST_TOKENS]))
        return Bert(self._weights() | absent | {WORDS: words}, self._layers, self._heads, self._epsilon, False, "")

    def sequences(self, asked: list[tuple[str, str]], threads: int) -> list[np.ndarray]:
        """The token ids of each premise with its hypothesis."""
        ids, offsets = tokenize(self.tokenizer, [text for both in asked for text in both], threads)
        texts = [_shortened(tokens) for tokens in np.split(ids, offsets[1:])[:-1]]
        opening, closing = self.tokenizer.encode("").ids
        return [
            np.r_[opening, one, closing, other, closing] for one, other in zip(texts[::2], texts[1::2], strict=True)
        ]

    def read(self, sequences: list[np.ndarray], threads: int) -> tuple[np.ndarray, np.ndarray]:
        """For each row of token ids: the logits of contradiction, entailment and neutral, and the state behind them."""
        pooler, pooler_bias, classifier, classifier_bias = self._head
        states = np.empty((len(sequences), len(pooler)), np.float32)
        logits = np.empty((len(sequences), 3), np.float32)

        def run(batch: np.ndarray) -> None:
            ids = np.stack([sequences[place] for place in batch])
            (first,) = self._session.run(None, {"embedded": self._embed(ids), **_places(ids.shape[1])})
            states[batch] = first[:, 0]
            # With no BLAS, whose sums depend on the batch's size.
            pooled = np.einsum("bw,vw->bv", first[:, 0], pooler) + pooler_bias
            logits[batch] = (
                np.einsum("bw,cw->bc", pooled * (1 + erf(pooled / 2**0.5)) / 2, classifier) + classifier_bias
            )

        map_in_threads(run, batches(np.array(list(map(len, sequences))), TOKENS_PER_BATCH), threads)
        return logits, states

    def _embed(self, ids: np.ndarray) -> np.ndarray:
        """Rounded as they were for the readings that stores hold."""
        tokens, places = np.unique(ids, return_inverse=True)
        rows = np.concatenate([self._words[token : token + 1] for token in tokens.tolist()])
        return rows.astype(np.float16).astype(np.float32)[places]

    def _weights(self) -> Weights:
        """Less the words. DISTANCES is normalised, and runs from 1 - MOST_TOKENS to MOST_TOKENS - 1."""
        norm = ["encoder.LayerNorm.weight", "encoder.LayerNorm.bias"]
        weights = read_weights(self._folder, [DISTANCES, *norm, *layer_weight_names(self._layers)], _NAMES, _PREFIX)
        middle = len(weights[DISTANCES]) // 2
        distances = weights[DISTANCES][middle - MOST_TOKENS + 1 : middle + MOST_TOKENS]
        distances = distances - distances.mean(axis=1, keepdims=True)
        distances /= np.sqrt(distances.var(axis=1, keepdims=True) + self._epsilon)
        scale, shift = map(weights.pop, norm)
        return weights | {DISTANCES: distances * scale + shift} | read_weights(self._folder, HEAD)

    def _serve(self, weights: Weights) -> None:
        self._head = [weights[name] for name in HEAD]
        self._session = _session(weights, self._layers, self._heads, self._epsilon)


def _shortened(tokens: np.ndarray) -> np.ndarray:
    """A long text loses its middle."""
    half = _TOKENS_OF_A_TEXT // 2
    return tokens if len(tokens) <= _TOKENS_OF_A_TEXT else np.r_[tokens[:half], tokens[-half:]]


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


def _session(weights: Weights, count: int, heads: int, epsilon: float) -> InferenceSession:
    """Gives the first token's last state. Its weights have seven bits, which x86 without VNNI multiplies sooner."""
    graph = Graph()
    node, layers = graph.node, Layers(graph, weights, heads, epsilon, UNSATURATED_LEVELS)
    distances = weights[DISTANCES]
    width = distances.shape[1]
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
