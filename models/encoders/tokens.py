"""Texts as token ids."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import tokenizers


class Tokens(NamedTuple):
    """Text i is ids[offsets[i] : offsets[i + 1]]."""

    ids: np.ndarray
    offsets: np.ndarray


def compile_tokenizer(definition: str) -> tokenizers.CompiledTokenizer:
    tokenizer = tokenizers.Tokenizer.from_str(definition)
    tokenizer.padding = None
    tokenizer.truncation = None
    return tokenizer.compile()


def tokenize(tokenizer: tokenizers.CompiledTokenizer, texts: Sequence[str], threads: int = 1) -> Tokens:
    """Every token of every text, and no others: "[SEP]" typed in a text is only text."""
    if tokenizers.get_max_threads() != threads:
        tokenizers.set_max_threads(threads)
    encodings = tokenizer.encode_batch(list(texts), add_special_tokens=False, encode_special_tokens=True)
    offsets = np.zeros(len(encodings) + 1, dtype=np.int64)
    np.cumsum(np.fromiter(map(len, encodings), np.int64, len(encodings)), out=offsets[1:])
    ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32, offsets[-1])
    return Tokens(ids, offsets)
