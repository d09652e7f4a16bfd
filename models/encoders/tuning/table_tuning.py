"""Tuning the `fast` encoder's table on labelled pairs."""

import numpy as np
from scipy.sparse import csr_array

from dupwatch.models.base.vectors import quantise
from dupwatch.models.encoders.terms import used_columns
from dupwatch.models.encoders.tuning.labelled import LabelledPairs, hard_batches, loss_gradient

_EPOCHS = 2
_PAIRS_PER_BATCH = 256
_RATE = 0.06
_PAIRS_FOR_FULL_RATE = 20_000  # Fewer labels teach the table their accidents, so they get smaller steps.


def tune_table(table: np.ndarray, counts: csr_array, pairs: LabelledPairs, threads: int) -> None:
    """Changes `table` by Adagrad, with one accumulator per term. `counts` has a row per text."""
    random = np.random.default_rng(0)
    groups = pairs.groups(counts.shape[0])
    rate = _RATE * min(1, len(pairs.left) / _PAIRS_FOR_FULL_RATE) ** 0.5
    squares = np.ones(len(table), dtype=np.float32)
    for _ in range(_EPOCHS):
        for batch in hard_batches(quantise(counts[pairs.left] @ table), _PAIRS_PER_BATCH, random, threads):
            rows, task = pairs.take(batch).compact()
            terms, used = used_columns(counts[rows])
            gradient = used.T @ loss_gradient(used @ table[terms], task, groups[rows])
            squares[terms] += np.einsum("ij,ij->i", gradient, gradient)
            table[terms] -= gradient * (rate / np.sqrt(squares[terms]))[:, None]
