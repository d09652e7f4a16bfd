"""The kinds of scorer, and what each can do. A kind's module is imported only when it is used."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dupwatch.models.scorers.base import Scorer


class Kind(NamedTuple):
    module: str  # If it learns, it offers what `learner.py` describes.
    settings: tuple[str, ...] = ()  # Its sections of `[training]`.
    learns: bool = True
    neural: bool = False  # Training it takes TensorFlow. Scoring with it does not.
    trees: bool = False  # They take the judge's answer as a feature.
    fine_tunes: bool = False  # It tunes the judge or the encoder, and its networks serve later versions.


LABEL_FREE, LINEAR, DEFAULT_KIND, MOST_ACCURATE = "builtin", "linear", "xgboost", "stack"
KINDS = {
    "builtin": Kind("builtin", learns=False),
    "linear": Kind("builtin"),  # with a head, or a fitted ranker
    "xgboost": Kind("boosted", ("xgboost",), trees=True),
    "forest": Kind("forest", ("forest",), trees=True),
    "cnn": Kind("cnn", ("cnn",), neural=True),
    "malstm": Kind("malstm", ("malstm",), neural=True),
    "stack": Kind("stack", ("stack", "xgboost"), neural=True, trees=True, fine_tunes=True),
}
TRAINED = [name for name, kind in KINDS.items() if kind.learns]


def can_train_networks() -> bool:
    """Whether the extra `neural` is installed."""
    return find_spec("tensorflow") is not None


def module_of(kind: str) -> ModuleType:
    return import_module(f".{KINDS[kind].module}", __package__)


def restore(kind: str, files: dict[str, bytes]) -> Scorer:
    restored = module_of(kind).restore(files)
    return import_module(".trained", __package__).restore(kind, restored, files) if KINDS[kind].learns else restored
