"""A trained network that gives each text a vector and judges a pair by the two.

It is served with NumPy: importing TensorFlow would cost every `check` seconds, and every worker its memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from threadpoolctl import ThreadpoolController

from dupwatch.models.base.control import Weights
from dupwatch.models.base.runtime import map_in_threads
from dupwatch.models.encoders.windows import batches
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers.neural.sequences import Sequences

_FILE = "network.safetensors"
_PAIRS_AT_ONCE, _TOKENS_AT_ONCE = 8192, 4096
_REMEMBERED_TEXTS = 150_000
_pools = ThreadpoolController()


class ForwardPass(NamedTuple):
    """The forward pass of a network in `layers.py`."""

    encode: Callable[[Weights, np.ndarray, np.ndarray], np.ndarray]  # Of embedded tokens and their mask.
    compare: Callable[[Weights, np.ndarray, np.ndarray], np.ndarray]  # Log-odds, of two sides' vectors.


def dense(weights: Weights, layer: str, rows: np.ndarray) -> np.ndarray:
    kernel, bias = weights[f"{layer}/kernel"], weights[f"{layer}/bias"]
    flat = rows.reshape(-1, rows.shape[-1]) @ kernel.reshape(-1, len(bias))
    return flat.reshape(*rows.shape[:-1], -1) + bias


@dataclass(eq=False)
class Siamese:
    """Beside its layers, `weights` holds `max_tokens`, the `projection` of the encoder's token embeddings,
    and the `rows` that training gave to the `tokens` that it met."""

    forward: ForwardPass
    weights: Weights
    _table: np.ndarray | None = None
    _vectors: dict[int, np.ndarray] = field(default_factory=dict)  # By hash of the text.

    @classmethod
    def restore(cls, forward: ForwardPass, files: dict[str, bytes]) -> Siamese:
        return cls(forward, safetensors.numpy.load(files[_FILE]))

    def files(self) -> dict[str, bytes]:
        return {_FILE: safetensors.numpy.save(self.weights)}

    def gains(self) -> dict[str, float]:
        return {}

    def logits(self, pairs: Pairs) -> np.ndarray:
        if not len(pairs):
            return np.empty(0, np.float32)
        rows, places = np.unique(pairs.rows, return_inverse=True)

        def compare(sides: np.ndarray) -> np.ndarray:
            return self.forward.compare(self.weights, vectors[sides[:, 0]], vectors[sides[:, 1]])

        with _pools.limit(limits=1, user_api="blas"):
            vectors = self._recall(pairs, pairs.texts(rows))
            parts = np.split(places, range(_PAIRS_AT_ONCE, len(places), _PAIRS_AT_ONCE))
            return np.concatenate(map_in_threads(compare, parts, pairs.runtime.threads))

    def _recall(self, pairs: Pairs, texts: list[str]) -> np.ndarray:
        """A run asks about a text in several shards, and again while it clusters."""
        known = self._vectors
        if new := [text for text in dict.fromkeys(texts) if hash(text) not in known]:
            known.update(zip(map(hash, new), self._encode(pairs, new), strict=True))
        if len(known) > _REMEMBERED_TEXTS:
            self._vectors = {}
        return np.array([known[hash(text)] for text in texts])

    def _encode(self, pairs: Pairs, texts: list[str]) -> np.ndarray:
        sequences, table = (Sequences.of(pairs, texts, self.weights["max_tokens"].item()), self._embeddings(pairs))

        def encode(rows: np.ndarray) -> np.ndarray:
            ids, mask = sequences.padded(rows)
            return self.forward.encode(self.weights, table[ids] * mask, mask)

        grouped = batches(sequences.lengths, _TOKENS_AT_ONCE)
        vectors = np.concatenate(map_in_threads(encode, grouped, pairs.runtime.threads))
        return vectors[np.argsort(np.concatenate(grouped))]

    def _embeddings(self, pairs: Pairs) -> np.ndarray:
        if self._table is None:
            table = pairs.encoder.token_embeddings(pairs.runtime) @ self.weights["projection"]
            table[self.weights["tokens"]] = self.weights["rows"]
            self._table = table
        return self._table
