"""Texts cut into windows that a transformer can read, and windows grouped into batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dupwatch.models.encoders.bert import POSITIONS, Bert
from dupwatch.models.encoders.tokens import tokenize

WINDOW_TOKENS = 256
MOST_WINDOWS = 4


@dataclass(frozen=True)
class Windows:
    """Each text has one window or more, in order."""

    tokens: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    first_of_text: np.ndarray
    marks: list[int]  # The tokens that open and close a window: [CLS] and [SEP].

    def ids(self, batch: np.ndarray) -> np.ndarray:
        """ids[windows, tokens] for windows of one length."""
        length = self.lengths[batch[0]]
        ids = np.empty((len(batch), length + 2), dtype=np.int32)
        ids[:, 0], ids[:, -1] = self.marks
        ids[:, 1:-1] = self.tokens[self.starts[batch, None] + np.arange(length)]
        return ids

    def sum_by_text(self, rows: np.ndarray) -> np.ndarray:
        """Each window counts by its length."""
        weighted = rows * (self.lengths[:, None] + 2).astype(np.float32)
        if len(rows) == len(self.first_of_text):
            return weighted
        return np.add.reduceat(weighted, self.first_of_text)


def split_into_windows(bert: Bert, texts: Sequence[str], threads: int) -> Windows:
    """A text too long to read whole is sampled evenly, from its very start to its very end."""
    size = min(WINDOW_TOKENS, len(bert.weights[POSITIONS])) - 2
    tokens, offsets = tokenize(bert.tokenizer, texts, threads)
    text_lengths = np.diff(offsets)
    counts = np.clip(-(-text_lengths // size), 1, MOST_WINDOWS)
    first_of_text = np.cumsum(counts) - counts
    text = np.repeat(np.arange(len(texts)), counts)
    place = np.arange(len(text)) - first_of_text[text]
    skipped = place * np.maximum(text_lengths[text] - size, size * (MOST_WINDOWS - 1)) // (MOST_WINDOWS - 1)
    lengths = np.minimum(size, text_lengths[text] - skipped)
    return Windows(tokens, offsets[text] + skipped, lengths, first_of_text, bert.tokenizer.encode("").ids)


def batches(lengths: np.ndarray, tokens_per_batch: int) -> list[np.ndarray]:
    """Rows grouped so that each batch has one length."""
    order = np.argsort(lengths, kind="stable")
    grouped = []
    for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else ():
        size = max(1, tokens_per_batch // max(1, int(lengths[rows[0]])))
        grouped += [rows[start : start + size] for start in range(0, len(rows), size)]
    return grouped
