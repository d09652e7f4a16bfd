"""Turns a cell of any format into a text, an id or a label."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits

WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")
ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
INVISIBLE = re.compile(r"[\s\u200b-\u200f\u2060\ufeff\x1a]*")
SPELLED_BYTES = re.compile(rb"([!-\[\]-~]+( +[!-\[\]-~]+)*)?")
BINARY = "\\x"  # before hexadecimal digits, as PostgreSQL writes bytes
KEY_SEPARATOR = ":"
LABELS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "duplicate", "dup", "same"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "not duplicate", "not a duplicate", "different"), False),
    "non duplicate": False,
}


class BadValue(Exception):
    """Rejects a row. The message is the cause."""


class Blank(BadValue):
    """A row with nothing to compare, which is no sign of a damaged file."""


def as_text(cell: Any) -> str:
    text = cell if type(cell) is str else _spelled(cell)
    if len(text) > limits.TEXT_CHARACTERS:
        if len(text) > limits.ROW_CHARACTERS:
            raise Refused(f"a row is over the limit of {limits.ROW_CHARACTERS:,} characters.")
        raise BadValue(f"a text of {len(text):,} characters is over the limit of {limits.TEXT_CHARACTERS:,}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeError:
            raise BadValue("the text is not valid Unicode") from None
    return text.replace("\0", "")


def is_blank(text: str) -> bool:
    return not text[:1].isalnum() and INVISIBLE.fullmatch(text) is not None


def is_empty_row(cells: Any) -> bool:
    return all(cell is None or (isinstance(cell, str) and is_blank(cell.strip("\0"))) for cell in cells)


def as_key(cell: Any, role: str = "id") -> str:
    """An id or scope as typed, less padding and the `.0` that a spreadsheet adds."""
    if type(cell) is int:
        return str(cell)
    if type(cell) is bytes and not SPELLED_BYTES.fullmatch(cell):
        return within_key_limit(f"{BINARY}{cell.hex()}", role)
    key = as_text(cell).strip()
    if "." in key and (whole := WHOLE_WITH_POINT.fullmatch(key)):
        return whole[1]
    if ("+" in key and ROUNDED.fullmatch(key)) or (type(cell) is float and abs(cell) >= 2**53):
        raise BadValue(f"the {role} {key} was stored as a rounded number and has lost digits")
    return within_key_limit(key, role)


def as_joined_key(cells: Sequence[Any]) -> str:
    """A key of several columns, blank if a part is. Escapes keep ("a:b", "c") apart from ("a", "b:c")."""
    parts = [as_key(cell).replace("\\", "\\\\").replace(KEY_SEPARATOR, f"\\{KEY_SEPARATOR}") for cell in cells]
    return within_key_limit(KEY_SEPARATOR.join(parts)) if all(parts) else ""


def within_key_limit(key: str, role: str = "id") -> str:
    if len(key.encode()) > limits.KEY_BYTES:
        raise BadValue(f"the {role} is over the limit of {limits.KEY_BYTES:,} bytes")
    return key


def as_scope(cell: Any) -> str:
    return unicodedata.normalize("NFC", as_key(cell, "scope"))


def as_label(cell: Any) -> bool:
    typed = as_key(cell, "label")
    word = re.sub(r"[\s_-]+(?=\D)", " ", unicodedata.normalize("NFKC", typed).casefold())
    word = re.sub(r"[.,]0*$", "", word)
    if word not in LABELS:
        raise BadValue(f"the label {typed[:40]!r} is not 1/0, yes/no or true/false")
    return LABELS[word]


def _spelled(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, dict):
        cell = list(cell.values())
    if isinstance(cell, list | tuple):
        try:
            return "\n".join(filter(None, map(_spelled, cell)))
        except RecursionError:
            raise BadValue("the value is nested too deeply") from None
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    return str(cell)
