"""What identical texts share. Runs on every ingested row, so it needs only the standard library."""

import re
import unicodedata

_WIDE_OR_NARROW = re.compile("[\uff01-\uffee]+")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")


def fold(text: str) -> str:
    """The key under which identical texts collapse. Empty for a blank text."""
    return " ".join(fold_characters(text).split())


def fold_characters(text: str) -> str:
    """NFC and width only: full NFKC would make 10² equal 102, and case folding mW equal MW."""
    if text.isascii():
        return text
    text = _WIDE_OR_NARROW.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
