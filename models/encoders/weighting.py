"""The `fast` encoder with no training: a transformer's input embeddings, weighted by how rare each token is.

No network is run. These rows find more duplicates than what the network makes of each token alone, and as many
as those of the published table potion-base-8M, which would be one more download.
"""

from collections.abc import Sequence

import numpy as np

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import unit
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.table import TableEncoder
from dupwatch.models.encoders.terms import count_terms
from dupwatch.models.encoders.tokens import tokenize
from dupwatch.models.encoders.transformer import as_transformer

DIMENSIONS = 128
SAMPLE_TEXTS = 20_000  # More are of no use to `weighted_table`.

_CHARACTERS_OF_A_TEXT = 500
# A small sample is read among this many imagined texts, so that the table suits the texts yet to come.
_IMAGINED_TEXTS, _TOKENS_OF_A_TEXT = 2_000, 12
_IDF_POWER = 0.7
_WHITENING_POWER = 0.15
_NO_BIGRAMS = np.empty(0, np.int64)


def weighted_table(sample: Sequence[str], transformer: Encoder, runtime: Runtime) -> TableEncoder:
    """The sample may be of any size, even empty."""
    bert, embeddings = as_transformer(transformer).network(runtime), transformer.token_embeddings(runtime)
    tokens = tokenize(bert.tokenizer, [text[:_CHARACTERS_OF_A_TEXT] for text in sample], runtime.threads)
    counts = count_terms(tokens, len(embeddings), _NO_BIGRAMS)
    counts.sum_duplicates()
    usual = _usual_shares(bert.tokenizer.get_vocab(), len(embeddings))
    texts_with_token = np.bincount(counts.indices, minlength=len(embeddings)) + _IMAGINED_TEXTS * usual
    weights = np.log((len(sample) + _IMAGINED_TEXTS + 1) / (texts_with_token + 0.5)) ** _IDF_POWER
    rows = (embeddings - embeddings.mean(axis=0)) * weights[:, None].astype(np.float32)

    drawn = np.random.default_rng(0).choice(len(rows), (_IMAGINED_TEXTS, _TOKENS_OF_A_TEXT), p=usual / usual.sum())
    vectors = unit(np.concatenate([counts @ rows, rows[drawn].sum(axis=1)]))
    table = rows @ _main_directions(vectors)
    return TableEncoder.from_table(table, _NO_BIGRAMS, bert.tokenizer_definition, transformer.multilingual, False)


def _usual_shares(vocabulary: dict[str, int], size: int) -> np.ndarray:
    """The share of all texts that hold each token, by Zipf's law: a vocabulary lists its common words first."""
    words = np.zeros(size, bool)
    words[[number for token, number in vocabulary.items() if len(token) > 1 and token.isalpha()]] = True
    return np.where(words, 1 / (np.cumsum(words) + 2), 1 / size)


def _main_directions(vectors: np.ndarray) -> np.ndarray:
    """Less the one that all texts share, and with the strongest damped: they tell topics apart, not duplicates."""
    shared = unit(vectors.mean(axis=0, keepdims=True))
    apart = np.eye(vectors.shape[1]) - shared.T @ shared
    variances, directions = np.linalg.eigh(apart @ (vectors.T @ vectors) @ apart)
    return (directions * np.maximum(variances, 1e-6) ** -_WHITENING_POWER)[:, ::-1][:, :DIMENSIONS].astype(np.float32)
