"""Pairs of texts, with everything that a scorer may want to know of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.alignment import Alignment
from models.corpus import Corpus
from models.embedding import Mix, mix_of, spelling_rows
from models.encoders.base import Encoder
from models.reading import Reading
from models.runtime import Runtime
from models.tables import Tables
from models.vectors import pair_cosines

_CHARACTERS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Pairs:
    corpus: Corpus
    left: np.ndarray
    right: np.ndarray
    encoder: Encoder
    tables: Tables
    runtime: Runtime

    def __len__(self) -> int:
        return len(self.left)

    def take(self, which: np.ndarray | slice) -> Pairs:
        return replace(self, left=self.left[which], right=self.right[which])

    def texts(self, rows: np.ndarray) -> list[str]:
        """Cleaned and in lower case. `rows` are rows of the corpus that occur in these pairs."""
        return [text.lower() for text in self.reading.cleaned[rows]]

    def batches(self) -> Iterator[Pairs]:
        """Runs of pairs small enough to compare word by word. There is always one."""
        batch = np.cumsum(self.reading.length[self.rows].sum(axis=1) + 16) // _CHARACTERS_AT_ONCE
        cuts = [0, *(np.flatnonzero(np.diff(batch)) + 1), len(self)]
        for start, stop in zip(cuts, cuts[1:], strict=False):
            yield self if len(cuts) == 2 else self.take(slice(start, stop))

    def in_batches(self, compute: Callable[[Pairs], np.ndarray]) -> np.ndarray:
        return np.concatenate([compute(batch) for batch in self.batches()])

    @cached_property
    def rows(self) -> np.ndarray:
        """rows[pair, side]"""
        return np.column_stack([self.left, self.right])

    @cached_property
    def reading(self) -> Reading:
        reading = Reading.of(self.corpus, self.tables)
        reading.read(self.rows)
        return reading

    @cached_property
    def alignment(self) -> Alignment:
        return Alignment(self.reading, self.rows)

    @cached_property
    def mix(self) -> Mix:
        return mix_of(
            self.reading.language[self.rows], self.reading.length[self.rows], self.encoder.multilingual
        )

    @cached_property
    def cosines(self) -> np.ndarray:
        return pair_cosines(self.corpus.vectors, self.left, self.right)

    @cached_property
    def ngram_cosines(self) -> np.ndarray:
        if not len(self):
            return np.empty(0, np.float32)
        distinct, places = np.unique(self.rows, return_inverse=True)
        rows = spelling_rows(self.texts(distinct), self.tables)
        return rows[places[:, 0]].multiply(rows[places[:, 1]]).sum(axis=1)

    @cached_property
    def neighbour_similarities(self) -> np.ndarray:
        """[pair, side, rank], NaN where unknown."""
        if self.corpus.similarities is None:
            return np.full((len(self), 2, 1), np.nan, np.float32)
        return self.corpus.similarities[self.rows].astype(np.float32, copy=False)
