"""Pairs of texts, with everything that a scorer may want to know of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dupwatch.models.base import progress
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import pair_cosines
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.embedding import Mix, mix_of, spelling_rows
from dupwatch.models.pairs.alignment import Alignment
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.pairs.parsing import ParsedCorpus
from dupwatch.models.text.tables import Tables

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

    def of_parts(self, part: Callable[[int], str]) -> Pairs:
        """The same pairs and vectors, with the given part of each row's text in place of the whole."""
        texts = [""] * len(self.corpus)
        for row in np.unique(self.rows).tolist():
            texts[row] = part(row)
        return replace(self, corpus=Corpus(texts, self.corpus.vectors))

    def texts(self, rows: np.ndarray) -> list[str]:
        """Cleaned and in lower case. `rows` are rows of the corpus that occur in these pairs."""
        return [text.lower() for text in self.parsed.cleaned[rows]]

    def batches(self) -> Iterator[Pairs]:
        """Runs of pairs small enough to compare word by word. There is always one."""
        batch = np.cumsum(self.parsed.length[self.rows].sum(axis=1) + 16) // _CHARACTERS_AT_ONCE
        cuts = [0, *(np.flatnonzero(np.diff(batch)) + 1), len(self)]
        for start, stop in zip(cuts, cuts[1:], strict=False):
            yield self if len(cuts) == 2 else self.take(slice(start, stop))

    def in_batches(self, compute: Callable[[Pairs], np.ndarray]) -> np.ndarray:
        return np.concatenate(self._computed(compute))

    def _computed(self, compute: Callable[[Pairs], np.ndarray]) -> list[np.ndarray]:
        results, done, total = [], 0, max(len(self), 1)
        for batch in self.batches():
            with progress.part(done / total, (done := done + len(batch)) / total, if_counted=True):
                results.append(compute(batch))
        return results

    @cached_property
    def memo(self) -> dict[str, Any]:
        """For what both the scorer and the rules work out of a batch."""
        return {}

    @cached_property
    def rows(self) -> np.ndarray:
        """rows[pair, side]"""
        return np.column_stack([self.left, self.right])

    @cached_property
    def parsed(self) -> ParsedCorpus:
        parsed = ParsedCorpus.of(self.corpus, self.tables)
        parsed.read(self.rows)
        return parsed

    @cached_property
    def alignment(self) -> Alignment:
        return Alignment(self.parsed, self.rows)

    @cached_property
    def mix(self) -> Mix:
        return mix_of(self.parsed.language[self.rows], self.parsed.length[self.rows], self.encoder, self.tables)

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
