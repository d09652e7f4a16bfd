"""Finds duplicate questions, tickets and exam items in a growing collection.

    import dupwatch
    found = dupwatch.find_duplicates(frame, text="question")
    cleaned = frame[found["duplicate_of"].isna()]

`match` looks new texts up in a reference, and `open` gives a stored collection. Other modules are not public.
"""

from typing import TYPE_CHECKING

__all__ = ["Collection", "find_duplicates", "match", "open"]

if TYPE_CHECKING:
    from dupwatch.api.collection import Collection, open
    from dupwatch.api.functions import find_duplicates, match
else:

    def __getattr__(name: str) -> object:
        """pandas and the models are loaded on first use: every command imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'dupwatch' has no attribute {name!r}")
        from dupwatch.api import collection, functions

        return getattr(collection if name in ("Collection", "open") else functions, name)

    def __dir__() -> list[str]:
        return __all__
