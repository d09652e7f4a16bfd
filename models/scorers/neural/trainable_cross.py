"""The two networks that a cross-encoder can start from, as TensorFlow trains them."""

import numpy as np
import tensorflow as tf

from dupwatch.models.encoders.bert import SEGMENTS
from dupwatch.models.encoders.transformer import as_transformer
from dupwatch.models.encoders.tuning.trainable import Packed, TrainableBert, pack
from dupwatch.models.judge import network
from dupwatch.models.judge.deberta import DISTANCES, HEAD, MOST_TOKENS
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers.neural.cross import (
    ENTAILMENT,
    MARKS,
    OUTPUT,
    OUTPUT_BIAS,
    CrossEncoder,
    Reader,
    TunedJudge,
)

_FROZEN_JUDGE_LAYERS = 6


class TrainableCross(TrainableBert):
    """From the encoder of these pairs."""

    served, rate = CrossEncoder, 1e-4

    def __init__(self, pairs: Pairs) -> None:
        bert = as_transformer(pairs.encoder).network(pairs.runtime)
        segments = bert.weights[SEGMENTS]
        added = {
            MARKS: segments[[0, 0, -1, -1]] - segments[0],
            OUTPUT: np.zeros((1, bert.width), np.float32),
            OUTPUT_BIAS: np.zeros(1, np.float32),
        }
        super().__init__(bert, pairs.runtime.threads, frozen_layers=0, added=added)

    def packed(self, pairs: Pairs) -> Packed:
        reader = Reader(self._bert, pairs, pairs.texts(pairs.rows.ravel()))
        ids, marks = zip(*map(reader.tokens, np.arange(2 * len(pairs)).reshape(-1, 2)), strict=True)
        return pack(self._bert, ids, marks)

    def outputs(self, batch: Packed) -> tf.Tensor:
        """Each pair's log-odds."""
        marks = tf.einsum("rpm,mw->rpw", tf.one_hot(batch.marks, 4), self._tuned[MARKS])
        pooled = super().outputs(batch._replace(embedded=batch.embedded + marks))
        return tf.reduce_sum(pooled * self._tuned[OUTPUT], axis=1) + self._tuned[OUTPUT_BIAS]


class TrainableJudge(TrainableBert):
    served, rate = TunedJudge, 1e-4

    def __init__(self, pairs: Pairs) -> None:
        self._judge = network.load(pairs.runtime)
        bert = self._judge.as_bert()
        super().__init__(bert, pairs.runtime.threads, _FROZEN_JUDGE_LAYERS, {name: bert.weights[name] for name in HEAD})

    def packed(self, pairs: Pairs) -> Packed:
        return pack(self._bert, self._judge.sequences(TunedJudge.as_read(pairs), threads=1))

    def outputs(self, batch: Packed) -> tf.Tensor:
        """Each pair's log-odds."""
        pooled = tf.nn.gelu(self._dense("pooler.dense", super().outputs(batch)))
        return tf.reduce_sum(self._dense("classifier", pooled) * ENTAILMENT, axis=1)

    def _scores(self, block: str, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Content meets content, and in each role the distances in the other."""
        places = tf.shape(queries)[2]
        distances = tf.constant(self._bert.weights[DISTANCES])[MOST_TOKENS - places : MOST_TOKENS + places - 1]

        def against(content: tf.Tensor, role: str, table: tf.Tensor) -> tf.Tensor:
            projected = self._by_head(f"{block}.{role}", table, 2 * places - 1)
            return _by_place(tf.matmul(content, projected, transpose_b=True))

        scores = tf.matmul(queries, keys, transpose_b=True) + against(queries, "key", distances[::-1])
        scores += tf.linalg.matrix_transpose(against(keys, "query", distances))
        return scores * (3 * queries.shape[-1]) ** -0.5


def _by_place(scores: tf.Tensor) -> tf.Tensor:
    """From [row, head, place, distance] to [row, head, place, other place]. Rewrapping is cheaper than a gather."""
    rows, heads, places = tf.unstack(tf.shape(scores)[:3])
    flat = tf.reshape(scores, (rows, heads, -1))[..., places - 1 : -1]
    return tf.reshape(flat, (rows, heads, places, -1))[..., :places]
