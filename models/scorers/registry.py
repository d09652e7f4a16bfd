"""The kinds of scorer. A kind's module is imported only when it is used."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dupwatch.models.scorers.base import Scorer

# Each offers what `training/lesson.py` describes.
TRAINED = {
    "xgboost": "dupwatch.models.scorers.boosted",
    "forest": "dupwatch.models.scorers.forest",
    "cnn": "dupwatch.models.scorers.cnn",
    "malstm": "dupwatch.models.scorers.malstm",
    "stack": "dupwatch.models.scorers.stack",
}


def learner_module(kind: str) -> ModuleType:
    return import_module(TRAINED[kind])


def restore(kind: str, files: dict[str, bytes]) -> Scorer:
    if kind == "builtin":
        return import_module("dupwatch.models.scorers.builtin").restore(files)
    return import_module("dupwatch.models.scorers.trained").restore(
        kind, learner_module(kind).restore(files), files
    )
