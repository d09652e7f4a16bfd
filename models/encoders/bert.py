"""A BERT or MPNet network, as read from a sentence-transformers folder."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import CompiledTokenizer

from dupwatch.models.base.runtime import EncoderUnavailable
from dupwatch.models.encoders.tokens import compile_tokenizer

FILES = ("config.json", "model.safetensors", "tokenizer.json", "1_Pooling/config.json")
WORDS = "embeddings.word_embeddings.weight"
POSITIONS = "embeddings.position_embeddings.weight"
SEGMENTS = "embeddings.token_type_embeddings.weight"
DISTANCES = "encoder.relative_attention_bias.weight"  # Only MPNet has it.

_MPNET_NAMES = {
    "attention.self.query": "attention.attn.q",
    "attention.self.key": "attention.attn.k",
    "attention.self.value": "attention.attn.v",
    "attention.output.dense": "attention.attn.o",
    "attention.output.LayerNorm": "attention.LayerNorm",
}


@dataclass(frozen=True, eq=False)
class Bert:
    weights: dict[str, np.ndarray]  # float32, under the names that transformers gives BERT's
    layers: int
    heads: int
    epsilon: float
    mean_pooled: bool  # Otherwise the first token stands for the text.
    tokenizer_definition: str

    @property
    def width(self) -> int:
        return self.weights[WORDS].shape[1]

    @cached_property
    def tokenizer(self) -> CompiledTokenizer:
        return compile_tokenizer(self.tokenizer_definition)

    @cached_property
    def digest(self) -> str:
        """Of the numbers, not the files, so that a folder saved again by another library still matches."""
        digest = hashlib.sha256(f"{self.layers} {self.heads} {self.epsilon} {self.mean_pooled}".encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].data)
        return digest.hexdigest()

    def embed(self, ids: np.ndarray) -> np.ndarray:
        """The input of the first layer norm, for ids[texts, tokens]."""
        embedded = self.weights[WORDS][ids]
        embedded += self.weights[POSITIONS][: ids.shape[1]] + self.weights[SEGMENTS][0]
        return embedded

    def distance_bias(self, tokens: int) -> np.ndarray:
        """[1, head, query, key]. Each direction has 16 buckets: 8 exact ones, then 8 that widen up to 128."""
        ahead = np.arange(tokens) - np.arange(tokens)[:, None]
        distance = np.abs(ahead)
        far = np.minimum(8 + (2 * np.log2(np.maximum(distance, 8) / 8)).astype(int), 15)
        buckets = 16 * (ahead > 0) + np.where(distance < 8, distance, far)
        return np.ascontiguousarray(self.weights[DISTANCES].T[None, :, buckets])


def read_bert(folder: Path) -> Bert:
    try:
        return _read(folder)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise EncoderUnavailable(
            f"Cannot use {folder} as an encoder: {error}. It must be the folder of a BERT or MPNet "
            f"sentence-transformers model, with {', '.join(FILES)}."
        ) from error


def _read(folder: Path) -> Bert:
    if not folder.is_dir():
        raise ValueError("there is no such folder")
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    config = json.loads((folder / "config.json").read_bytes())
    for setting, supported in (("model_type", ("bert", "mpnet")), ("hidden_act", ("gelu",))):
        if config.get(setting) not in supported:
            raise ValueError(f"its {setting} is {config.get(setting)!r}, not {' or '.join(supported)}")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise ValueError("its position embeddings are not absolute")
    if any(folder.glob("*_Dense")):
        raise ValueError("it has a dense layer after the pooling")
    names = [WORDS, POSITIONS, *layer_weight_names(config["num_hidden_layers"])]
    if config["model_type"] == "bert":
        weights = read_weights(folder, [*names, SEGMENTS])
    else:
        weights = read_weights(folder, [*names, DISTANCES], _MPNET_NAMES)
        # Its positions count on from the padding token's id, and it has no segments.
        weights |= {POSITIONS: weights[POSITIONS][2:], SEGMENTS: np.zeros_like(weights[POSITIONS][:1])}
    bert = Bert(
        weights=weights,
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config["layer_norm_eps"],
        mean_pooled=_is_mean_pooled(json.loads((folder / "1_Pooling/config.json").read_bytes())),
        tokenizer_definition=(folder / "tokenizer.json").read_text(encoding="utf-8"),
    )
    if bert.tokenizer.get_vocab_size() > len(weights[WORDS]) or len(bert.tokenizer.encode("")) != 2:
        raise ValueError("its tokenizer does not fit its weights")
    return bert


def read_weights(
    folder: Path, names: list[str], renamed: dict[str, str] | None = None, prefix: str = ""
) -> dict[str, np.ndarray]:
    """As float32. `renamed` has the parts of BERT's names that this kind of network spells otherwise."""

    def stored_name(name: str) -> str:
        for part, own in (renamed or {}).items():
            name = name.replace(part, own)
        return prefix + name

    with safe_open(folder / "model.safetensors", "np") as stored:
        return {name: stored.get_tensor(stored_name(name)).astype(np.float32, copy=False) for name in names}


def layer_weight_names(layers: int) -> list[str]:
    parts = [f"attention.self.{role}" for role in ("query", "key", "value")]
    parts += ["attention.output.dense", "attention.output.LayerNorm"]
    parts += ["intermediate.dense", "output.dense", "output.LayerNorm"]
    modules = ["embeddings.LayerNorm", *(f"encoder.layer.{n}.{part}" for n in range(layers) for part in parts)]
    return [f"{name}.{end}" for name in modules for end in ("weight", "bias")]


def _is_mean_pooled(pooling: dict) -> bool:
    # sentence-transformers has written both {"pooling_mode": "mean"} and {"pooling_mode_mean_tokens": true}.
    modes = [on if key == "pooling_mode" else key.split("_")[2] for key, on in pooling.items()
             if key.startswith("pooling_mode") and on]  # fmt: skip
    if modes not in (["mean"], ["cls"]):
        raise ValueError(f"it pools by {modes}, not by the mean or the first token")
    return modes == ["mean"]
