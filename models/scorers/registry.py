"""The kinds of scorer. Each module offers `restore(files)`, and is imported only when it is used."""

from importlib import import_module

from models.scorers.base import Scorer

MODULES = {
    "builtin": "models.scorers.builtin",
}


def restore(kind: str, files: dict[str, bytes]) -> Scorer:
    return import_module(MODULES[kind]).restore(files)
