"""The 64-bit keys by which identical texts are one."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any

from dupwatch.models.text.folding import fold


def join_text(title: str, body: str | None) -> str:
    return title if body is None else f"{title}\n\n{body}"


def text_hash(text: str) -> int:
    return int.from_bytes(blake2b(fold(text).encode(), digest_size=8).digest(), signed=True)


@lru_cache(maxsize=4096)
def scope_key(scope: str) -> int:
    return int.from_bytes(blake2b(scope.encode(), digest_size=8, person=b"scope").digest(), signed=True)


def text_key(scope: str, text: str) -> int:
    """A text within its scope."""
    return text_hash(text) ^ scope_key(scope)


def hash_of_item(item: Any) -> int:
    return hash_of_key(item.text_key, item.scope)


def hash_of_key(key: int, scope: str) -> int:
    return key ^ scope_key(scope)
