"""Asks the judge whether one text follows from another."""

from functools import cache
from hashlib import blake2b, file_digest
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from dupwatch.models.base.runtime import EncoderUnavailable, Runtime
from dupwatch.models.encoders.weights import Pretrained, downloaded
from dupwatch.models.judge.memory import Memory

if TYPE_CHECKING:
    from dupwatch.models.judge.deberta import Deberta

JUDGE = Pretrained(
    digest="4e4fc4977f8d29d2a164255c8f69b9d6c158deeb309bb5e70445b94666ccd9e9",
    repository="cross-encoder/nli-deberta-v3-xsmall",
    revision="a150876415327c80daeff35ca6f68f5ed8cf5c24",
)
FILES = ("config.json", "model.safetensors", "tokenizer.json")
_loading = Lock()


def margins(asked: list[tuple[str, str]], memory: Memory, runtime: Runtime) -> np.ndarray:
    """For each premise and hypothesis, the log-odds of entailment against contradiction, and against neutral."""
    keys = _keys(asked)
    if unread := _unread(asked, keys, memory):
        states(list(unread.values()), memory, runtime)
    return memory.recall(keys)


def probed(asked: list[tuple[str, str]], probe: np.ndarray, memory: Memory, runtime: Runtime) -> np.ndarray:
    """Each pair's state times a vector that was learnt from labels. The same reading gives its margins."""
    keys = _keys(asked) ^ int.from_bytes(blake2b(probe.tobytes(), digest_size=8).digest(), signed=True)
    if unread := _unread(asked, keys, memory):
        products = np.einsum("bw,w->b", states(list(unread.values()), memory, runtime), probe)
        memory.remember(list(unread), np.column_stack([products, products]))
    return memory.recall(keys)[:, 0]


def states(asked: list[tuple[str, str]], memory: Memory, runtime: Runtime) -> np.ndarray:
    """They are too large to keep, so only the margins are remembered."""
    network = load(runtime)
    logits, read = network.read(network.sequences(asked, runtime.threads), runtime.threads)
    memory.remember(_keys(asked).tolist(), logits[:, [1]] - logits[:, [0, 2]])
    return read


def load(runtime: Runtime) -> Deberta:
    with _loading:
        if runtime.judge_folder is not None:
            return _verified(runtime.judge_folder)
        return downloaded(JUDGE, FILES, _verified, "the judge (290 MB)", "DUPWATCH_JUDGE_FOLDER")


@cache
def _verified(folder: Path) -> Deberta:
    from dupwatch.models.judge.deberta import Deberta

    try:
        with (folder / "model.safetensors").open("rb") as weights:
            if file_digest(weights, "sha256").hexdigest() != JUDGE.digest:
                raise ValueError("it holds other weights")
        return Deberta(folder)
    except (OSError, ValueError) as error:
        raise EncoderUnavailable(f"Cannot use {folder} as {JUDGE.repository}: {error}.") from error


def _unread(asked: list[tuple[str, str]], keys: np.ndarray, memory: Memory) -> dict[int, tuple[str, str]]:
    return {int(keys[place]): asked[place] for place in np.flatnonzero(np.isnan(memory.recall(keys)[:, 0]))}


def _keys(asked: list[tuple[str, str]]) -> np.ndarray:
    return np.array([_key(*both) for both in asked], np.int64)


def _key(premise: str, hypothesis: str) -> int:
    both = f"{JUDGE.revision}\0{premise}\0{hypothesis}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(both, digest_size=8).digest(), signed=True)
