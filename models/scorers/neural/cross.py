"""The cross-encoder: the judge or the encoder's transformer, trained further on labelled pairs."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import safetensors.numpy

from dupwatch.models.encoders.bert import POSITIONS, Bert
from dupwatch.models.encoders.transformer import as_transformer
from dupwatch.models.judge import network
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers import judged
from dupwatch.models.scorers.neural.sequences import Sequences

if TYPE_CHECKING:
    from dupwatch.models.judge.deberta import Deberta

# From the judge's three logits to log-odds. Before training, the judge is surer than it should be.
ENTAILMENT = np.array([-0.15, 0.3, -0.15], np.float32)
# Beside the transformer's weights: a row for each mark, added to a token's embedding, and the output layer.
MARKS, OUTPUT, OUTPUT_BIAS = "marks", "verdict.weight", "verdict.bias"

_MOST_TOKENS = 128  # Of a pair.
_PAIRS_AT_ONCE = 8192
_REMEMBERED_PAIRS = 500_000


class Reader:
    """Turns two of these texts into the tokens of a pair."""

    def __init__(self, bert: Bert, pairs: Pairs, texts: list[str]) -> None:
        room = min(_MOST_TOKENS, len(bert.weights[POSITIONS])) - 3
        self._sequences = Sequences.of(pairs, texts, room // 2)
        self._opening, self._closing = bert.tokenizer.encode("").ids

    def lengths(self, sides: np.ndarray) -> np.ndarray:
        return self._sequences.lengths[sides].sum(axis=1) + 3

    def tokens(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ids, and marks: which text a token is in, and whether the other has it too.

        An encoder has never compared two texts, and would spend much of its budget on learning that.
        """
        one, other = (
            [*ids[:length], self._closing]
            for ids, length in zip(
                self._sequences.padded(sides)[0].tolist(), self._sequences.lengths[sides], strict=True
            )
        )
        shared = set(one) & set(other)
        marks = [0, *(token in shared for token in one), *(2 + (token in shared) for token in other)]
        return np.array([self._opening, *one, *other]), np.array(marks)


@dataclass(frozen=True, eq=False)
class CrossEncoder:
    """From the encoder."""

    FILE: ClassVar[str] = "cross.safetensors"
    weights: bytes  # As safetensors. They replace or join the pretrained ones.
    _known: dict[int, float] = field(default_factory=dict)  # By hash of the two texts.

    @staticmethod
    def as_read(pairs: Pairs) -> list[tuple[str, str]]:
        """In a fixed order, so that the result is symmetric."""
        sides = zip(pairs.texts(pairs.left), pairs.texts(pairs.right), strict=True)
        return [(min(both), max(both)) for both in sides]

    def logits(self, pairs: Pairs) -> np.ndarray:
        """A run asks about a pair from both its texts' shards, and a training many times over."""
        if len(self._known) > _REMEMBERED_PAIRS:
            self._known.clear()
        asked = self.as_read(pairs)
        logits = {both: self._known.get(hash(both)) for both in asked}
        new = [both for both, logit in logits.items() if logit is None]
        for start in range(0, len(new), _PAIRS_AT_ONCE):
            part = new[start : start + _PAIRS_AT_ONCE]
            scores = self._score(pairs, part).tolist()
            logits.update(zip(part, scores, strict=True))
            self._known.update(zip(map(hash, part), scores, strict=True))
        return np.array([logits[both] for both in asked], np.float32)

    def _score(self, pairs: Pairs, asked: list[tuple[str, str]]) -> np.ndarray:
        served = replace(as_transformer(pairs.encoder), tuned=self.weights).served(pairs.runtime)
        weights, sides = served.bert.weights, np.arange(2 * len(asked)).reshape(-1, 2)
        reader = Reader(served.bert, pairs, [text for both in asked for text in both])

        def embed(batch: np.ndarray) -> np.ndarray:
            ids, marks = np.stack([reader.tokens(pair) for pair in sides[batch]], axis=1)
            return served.bert.embed(ids) + weights[MARKS][marks]

        pooled = served.pooled(reader.lengths(sides), embed, pairs.runtime.threads)
        return (pooled * weights[OUTPUT]).sum(axis=1) + weights[OUTPUT_BIAS]


class TunedJudge(CrossEncoder):
    FILE = "judge.safetensors"

    @staticmethod
    def as_read(pairs: Pairs) -> list[tuple[str, str]]:
        return judged.as_read(pairs, np.ones(len(pairs), bool))

    def _score(self, pairs: Pairs, asked: list[tuple[str, str]]) -> np.ndarray:
        judge, threads = _served(network.load(pairs.runtime), self.weights), pairs.runtime.threads
        return (judge.read(judge.sequences(asked, threads), threads)[0] * ENTAILMENT).sum(axis=1)


@lru_cache(maxsize=4)
def _served(judge: Deberta, weights: bytes) -> Deberta:
    return judge.with_weights(safetensors.numpy.load(weights))
