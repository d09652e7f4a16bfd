"""The kinds of scorer. A kind's module is imported only when it is used."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from models.scorers.base import Scorer

# Each offers what `training/lesson.py` describes.
TRAINED = {
    "xgboost": "models.scorers.boosted",
    "forest": "models.scorers.forest",
    "cnn": "models.scorers.cnn",
    "malstm": "models.scorers.malstm",
    "stack": "models.scorers.stack",
}


def learner_module(kind: str) -> ModuleType:
    return import_module(TRAINED[kind])


def restore(kind: str, files: dict[str, bytes]) -> Scorer:
    if kind == "builtin":
        return import_module("models.scorers.builtin").restore(files)
    return import_module("models.scorers.trained").restore(kind, learner_module(kind).restore(files), files)
