"""What every encoder offers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from dupwatch.models.base.runtime import Runtime

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

MANIFEST = "encoder.json"


class Encoder(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str:
        """A hash of all that decides the output: equal digests mean that stored vectors can be reused."""

    @property
    def dimensions(self) -> int: ...

    @property
    def multilingual(self) -> bool:
        """Whether its cosines mean anything outside English."""

    def encode(self, texts: Sequence[str], runtime: Runtime) -> np.ndarray:
        """One float32 unit row per text. No row depends on the other texts."""

    def tokenizer(self, runtime: Runtime) -> CompiledTokenizer:
        """It neither pads nor truncates."""

    def token_embeddings(self, runtime: Runtime) -> np.ndarray:
        """One float32 row per token id."""

    def files(self) -> dict[str, bytes]:
        """What `registry.restore` needs: the manifest and any fitted weights, but no pretrained ones."""
