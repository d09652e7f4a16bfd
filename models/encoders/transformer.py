"""The transformer encoders: `accurate`, `multilingual`, the user's own, and any of them fine-tuned."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from dupwatch.models.base import progress
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import unit
from dupwatch.models.encoders.base import MANIFEST, Encoder
from dupwatch.models.encoders.bert import WORDS, Bert
from dupwatch.models.encoders.weights import Pretrained, load
from dupwatch.models.encoders.windows import split_into_windows

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

    from dupwatch.models.encoders.int8 import Int8Bert

_TUNED = "tuned.safetensors"
_FORMAT = b"int8 windows 1"  # Change it with anything here that changes a vector.
_TEXTS_AT_ONCE = 16_384
_building = Lock()


@dataclass(frozen=True)
class TransformerEncoder:
    name: str
    source: Pretrained
    dimensions: int
    multilingual: bool
    tuned: bytes = field(default=b"", repr=False)  # The weights that replace the source's, as safetensors.

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(_FORMAT + self.source.digest.encode() + self.tuned).hexdigest()

    def encode(self, texts: Sequence[str], runtime: Runtime) -> np.ndarray:
        vectors = np.empty((len(texts), self.dimensions), dtype=np.float32)

        def encode_from(start: int) -> None:
            part = slice(start, start + _TEXTS_AT_ONCE)
            vectors[part] = self._encode_part(texts[part], runtime)

        progress.each(encode_from, range(0, len(texts), _TEXTS_AT_ONCE))
        return vectors

    def _encode_part(self, texts: Sequence[str], runtime: Runtime) -> np.ndarray:
        served = self.served(runtime)
        windows = split_into_windows(served.bert, texts, runtime.threads)
        pooled = served.pooled(
            windows.lengths + 2, lambda batch: served.bert.embed(windows.ids(batch)), runtime.threads
        )
        return unit(windows.sum_by_text(pooled))

    def served(self, runtime: Runtime) -> Int8Bert:
        bert = load(self.source, runtime)
        with _building:
            return _served(bert, self.tuned)

    def network(self, runtime: Runtime) -> Bert:
        return _with_tuned(load(self.source, runtime), self.tuned)

    def tokenizer(self, runtime: Runtime) -> CompiledTokenizer:
        return load(self.source, runtime).tokenizer

    def token_embeddings(self, runtime: Runtime) -> np.ndarray:
        return load(self.source, runtime).weights[WORDS]

    def files(self) -> dict[str, bytes]:
        manifest = {
            "kind": "transformer",
            "name": self.name,
            "source": asdict(self.source),
            "dimensions": self.dimensions,
            "multilingual": self.multilingual,
        }
        return {MANIFEST: json.dumps(manifest).encode()} | ({_TUNED: self.tuned} if self.tuned else {})

    @classmethod
    def restore(cls, files: dict[str, bytes]) -> TransformerEncoder:
        manifest = json.loads(files[MANIFEST])
        return cls(
            name=manifest["name"],
            source=Pretrained(**manifest["source"]),
            dimensions=manifest["dimensions"],
            multilingual=manifest["multilingual"],
            tuned=files.get(_TUNED, b""),
        )


def is_pretrained(encoder: Encoder) -> bool:
    return isinstance(encoder, TransformerEncoder) and not encoder.tuned


def as_transformer(encoder: Encoder) -> TransformerEncoder:
    if not isinstance(encoder, TransformerEncoder):
        raise ValueError(f"This needs a transformer, such as `accurate`, not the encoder `{encoder.name}`.")
    return encoder


def _with_tuned(bert: Bert, tuned: bytes) -> Bert:
    if not tuned:
        return bert
    changed = {name: weight.astype(np.float32) for name, weight in safetensors.numpy.load(tuned).items()}
    return replace(bert, weights=bert.weights | changed)


@lru_cache(maxsize=8)  # A stack has two.
def _served(bert: Bert, tuned: bytes) -> Int8Bert:
    from dupwatch.models.encoders.int8 import Int8Bert

    return Int8Bert(_with_tuned(bert, tuned))
