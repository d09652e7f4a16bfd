"""Texts as the padded rows of token ids that a network reads."""

from dataclasses import dataclass

import numpy as np

from dupwatch.models.encoders.tokens import tokenize
from dupwatch.models.pairs.batch import Pairs


@dataclass(frozen=True, eq=False)
class Sequences:
    ids: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray  # After the cut: a long text loses its middle.

    @classmethod
    def of(cls, pairs: Pairs, texts: list[str], max_tokens: int) -> Sequences:
        ids, offsets = tokenize(pairs.encoder.tokenizer(pairs.runtime), texts, pairs.runtime.threads)
        # A text with no tokens still needs something to point at.
        return cls(np.pad(ids, (0, 1)), offsets, np.minimum(np.diff(offsets), max_tokens))

    def padded(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ids[row, place], and mask[row, place, 1], which is 0 where the text has ended."""
        lengths, starts, ends = (a[rows, None] for a in (self.lengths, self.offsets, self.offsets[1:]))
        places = np.arange(lengths.max(initial=1))
        sources = np.where(places < lengths * 3 // 4, starts, ends - lengths) + places
        mask = places < lengths
        return self.ids[np.where(mask, sources, -1)], mask[..., None].astype(np.float32)
