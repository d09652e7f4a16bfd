"""Fitting the `fast` encoder: a table of terms whose sums imitate a transformer on the user's own texts."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.sparse import csr_array, diags_array
from tokenizers import CompiledTokenizer

from dupwatch.models.base import progress
from dupwatch.models.base.runtime import Runtime, map_in_threads
from dupwatch.models.base.vectors import inverse_norms, unit
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.table import TableEncoder
from dupwatch.models.encoders.terms import common_bigrams, count_terms, used_columns
from dupwatch.models.encoders.tokens import tokenize
from dupwatch.models.encoders.transformer import as_transformer
from dupwatch.models.encoders.tuning.labelled import LabelledPairs
from dupwatch.models.encoders.tuning.table_tuning import tune_table

DIMENSIONS = 192
SAMPLE_TEXTS = 60_000  # More are of no use to `fit_fast`.

_SAMPLE_CHARACTERS = 3_500_000  # What the teacher reads decides the time that a fit takes.
_CHARACTERS_OF_A_TEXT = 2_000
_FEWEST_TEXTS = 3_000
_IDF_POWER = 0.7
_BIGRAM_WEIGHT = 0.3
_WHITENING_POWER = 0.1
_RIDGE = 0.1
_ROUNDS, _SOLVER_STEPS = 2, 6
_DIMENSIONS_AT_ONCE = 32


def fit_fast(
    texts: Sequence[str],
    teacher: Encoder,
    runtime: Runtime,
    duplicate_pairs: Sequence[tuple[str, str]] | None = None,
    distinct_pairs: Sequence[tuple[str, str]] | None = None,
) -> TableEncoder:
    """Fitted to `texts`, any number of them, then tuned on any pairs labelled as duplicates or not."""
    bert = as_transformer(teacher).network(runtime)
    embeddings = teacher.token_embeddings(runtime)
    duplicates, distinct = list(duplicate_pairs or ()), list(distinct_pairs or ())
    rows = {text: row for row, text in enumerate(dict.fromkeys(chain(*duplicates, *distinct)))}

    sample = _sample(list(dict.fromkeys(texts)), list(rows))
    sample += _filler(bert.tokenizer, _FEWEST_TEXTS - len(sample))
    tokens = tokenize(bert.tokenizer, sample, runtime.threads)
    bigrams = common_bigrams(tokens)
    with progress.part(0, 0.9):
        targets = _reduce(teacher.encode(sample, runtime))
    table = _imitate(count_terms(tokens, len(embeddings), bigrams), targets, embeddings, runtime.threads)

    if duplicates:
        left, right = np.array([(rows[one], rows[other]) for one, other in duplicates + distinct]).T
        pairs = LabelledPairs(left, right, np.arange(len(left)) < len(duplicates))
        counts = count_terms(tokenize(bert.tokenizer, list(rows), runtime.threads), len(embeddings), bigrams)
        tune_table(table, counts, pairs, runtime.threads)
    return TableEncoder.from_table(table, bigrams, bert.tokenizer_definition, teacher.multilingual, imitates=True)


def _sample(*sources: list[str]) -> list[str]:
    """At random, from each source in turn, until the teacher has enough to read."""
    random = np.random.default_rng(0)
    drawn = [texts[row] for texts in sources for row in random.permutation(len(texts))[:SAMPLE_TEXTS]]
    sample = [text[:_CHARACTERS_OF_A_TEXT] for text in dict.fromkeys(drawn)][:SAMPLE_TEXTS]
    return sample[: np.searchsorted(np.cumsum([len(text) for text in sample]), _SAMPLE_CHARACTERS)]


def _filler(tokenizer: CompiledTokenizer, count: int) -> list[str]:
    """Random words, so that a small collection still gives a table that suits the texts yet to come."""
    drawn = np.random.default_rng(0).integers(tokenizer.get_vocab_size(), size=(max(0, count), 2))
    return [tokenizer.decode(ids).replace("##", "") for ids in drawn.tolist()]


def _reduce(vectors: np.ndarray) -> np.ndarray:
    """The main directions, with the strongest damped a little: they tell topics apart, not duplicates."""
    centred = vectors - vectors.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    damping = np.maximum(variances, 1e-6) ** -_WHITENING_POWER
    return unit(centred @ (directions * damping)[:, ::-1][:, :DIMENSIONS])


def _imitate(counts: csr_array, targets: np.ndarray, embeddings: np.ndarray, threads: int) -> np.ndarray:
    """A table such that counts @ table points along the targets."""
    counts.sum_duplicates()
    texts_with_term = np.bincount(counts.indices, minlength=counts.shape[1])
    weights = (np.log((len(targets) + 1) / (texts_with_term + 0.5)) ** _IDF_POWER).astype(np.float32)
    weights /= weights.max()
    weights[len(embeddings) :] = _BIGRAM_WEIGHT
    counts.data *= weights[counts.indices]

    # One linear map of the teacher's input embeddings gives every token a row, in the sample or not.
    inputs = unit(counts[:, : len(embeddings)] @ embeddings)
    gram = inputs.T @ inputs + np.eye(inputs.shape[1], dtype=np.float32)
    mapped = embeddings @ np.linalg.solve(gram, inputs.T @ targets)
    table = np.zeros((counts.shape[1], targets.shape[1]), dtype=np.float32)
    table[: len(mapped)] = mapped * np.median(inverse_norms(mapped))

    # Then each term in the sample gets a correction. Only directions count, so texts are scaled to length 1.
    terms, counts = used_columns(counts)
    prior = table[terms]
    for _ in range(_ROUNDS):
        scaled = csr_array(diags_array(inverse_norms(counts @ table[terms])) @ counts)
        table[terms] = prior + _ridge(scaled, targets - scaled @ prior, threads)
    return table * weights[:, None]


def _ridge(inputs: csr_array, targets: np.ndarray, threads: int) -> np.ndarray:
    """Ridge regression by preconditioned conjugate gradients, a cache-sized group of dimensions at a time."""
    diagonal = inputs.power(2).sum(axis=0)[:, None] + _RIDGE

    def solve(start: int) -> np.ndarray:
        residual = inputs.T @ targets[:, start : start + _DIMENSIONS_AT_ONCE]
        solution, direction, size = np.zeros_like(residual), np.zeros_like(residual), 1.0
        for _ in range(_SOLVER_STEPS):
            descent = residual / diagonal
            previous, size = size, np.einsum("ij,ij->", residual, descent)
            direction = descent + size / previous * direction
            curved = inputs.T @ (inputs @ direction) + _RIDGE * direction
            step = size / np.einsum("ij,ij->", direction, curved)
            solution += step * direction
            residual -= step * curved
        return solution

    return np.hstack(map_in_threads(solve, range(0, targets.shape[1], _DIMENSIONS_AT_ONCE), threads))
