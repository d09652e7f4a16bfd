"""An encoder that adds up one row of a table for each term of a text."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import safetensors.numpy
from tokenizers import CompiledTokenizer

from dupwatch.models.base.runtime import Runtime, map_in_threads
from dupwatch.models.base.vectors import quantise, unit
from dupwatch.models.encoders.base import MANIFEST, Encoder
from dupwatch.models.encoders.terms import count_terms
from dupwatch.models.encoders.tokens import compile_tokenizer, tokenize

_TABLE, _TOKENIZER = "table.safetensors", "tokenizer.json"
_FORMAT = b"table 1"  # Change it with anything here that changes a vector.
_TEXTS_AT_ONCE = 4096


@dataclass(frozen=True)
class TableEncoder:
    """It needs nothing but its files. A text with no tokens gets a row of zeros."""

    dimensions: int
    multilingual: bool
    tokenizer_definition: str = field(repr=False)
    stored: bytes = field(repr=False)
    imitates: bool  # It was fitted to a transformer's vectors of whole texts.
    name: str = "fast"

    @classmethod
    def from_table(
        cls, table: np.ndarray, bigrams: np.ndarray, tokenizer_definition: str, multilingual: bool, imitates: bool
    ) -> TableEncoder:
        arrays = {"levels": quantise(table), "steps": np.abs(table).max(axis=1) / 127, "bigrams": bigrams}
        return cls(table.shape[1], multilingual, tokenizer_definition, safetensors.numpy.save(arrays), imitates)

    @classmethod
    def restore(cls, files: dict[str, bytes]) -> TableEncoder:
        manifest = json.loads(files[MANIFEST])
        stored = files[_TOKENIZER].decode(), files[_TABLE]
        return cls(manifest["dimensions"], manifest["multilingual"], *stored, manifest.get("imitates", True))

    def files(self) -> dict[str, bytes]:
        manifest = {
            "kind": "table",
            "dimensions": self.dimensions,
            "multilingual": self.multilingual,
            "imitates": self.imitates,
        }
        return {
            MANIFEST: json.dumps(manifest).encode(),
            _TABLE: self.stored,
            _TOKENIZER: self.tokenizer_definition.encode(),
        }

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(_FORMAT + self.tokenizer_definition.encode() + self.stored).hexdigest()

    def encode(self, texts: Sequence[str], runtime: Runtime) -> np.ndarray:
        vectors = np.empty((len(texts), self.dimensions), dtype=np.float32)
        tokenizer, (table, bigrams) = self._tokenizer, self._table_and_bigrams

        def encode_part(start: int) -> None:
            part = slice(start, start + _TEXTS_AT_ONCE)
            tokens = tokenize(tokenizer, texts[part], runtime.threads)
            vectors[part] = unit(count_terms(tokens, len(table) - len(bigrams), bigrams) @ table)

        map_in_threads(encode_part, range(0, len(texts), _TEXTS_AT_ONCE), runtime.threads)
        return vectors

    def tokenizer(self, runtime: Runtime) -> CompiledTokenizer:
        return self._tokenizer

    def token_embeddings(self, runtime: Runtime) -> np.ndarray:
        table, bigrams = self._table_and_bigrams
        return table[: len(table) - len(bigrams)]

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return compile_tokenizer(self.tokenizer_definition)

    @cached_property
    def _table_and_bigrams(self) -> tuple[np.ndarray, np.ndarray]:
        arrays = safetensors.numpy.load(self.stored)
        return arrays["levels"] * arrays["steps"][:, None], arrays["bigrams"]


def is_untrained(encoder: Encoder) -> bool:
    return isinstance(encoder, TableEncoder) and not encoder.imitates
