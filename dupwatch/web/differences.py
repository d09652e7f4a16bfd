"""Splits two texts into the parts that they share and the parts that differ."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from dupwatch.db.records import Item

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}!-/:-@\[-`{{-~]+|\S")
_SHORT = 200  # Characters. In a longer text, marks help only if they leave most of it unmarked.
_MOST_MARKED = 0.4


class Part(NamedTuple):
    text: str
    differs: bool


class Side(NamedTuple):
    item: Item
    parts: list[Part]


def mark_items(one: Item, other: Item) -> tuple[Side, Side]:
    """Titles and bodies are compared apart, as two tickets often share one and not the other."""
    titles, bodies = _mark_if_helpful(one.title, other.title), _mark_if_helpful(one.body or "", other.body or "")
    first, second = (
        Side(item, [*title, Part("\n\n", False), *body] if body else title)
        for item, title, body in zip((one, other), titles, bodies, strict=True)
    )
    return first, second


def _mark_if_helpful(*texts: str) -> Sequence[list[Part]]:
    marked = mark_differences(*texts)
    differing = sum(len(part.text) for side in marked for part in side if part.differs)
    if max(map(len, texts)) <= _SHORT or differing <= _MOST_MARKED * sum(map(len, texts)):
        return marked
    return [[Part(text, False)] if text else [] for text in texts]


def mark_differences(left: str, right: str) -> tuple[list[Part], list[Part]]:
    """Word order counts, since "PDF to Word" is not "Word to PDF"."""
    left_words, right_words = list(_WORD.finditer(left)), list(_WORD.finditer(right))
    edits = LCSseq.opcodes([_key(word) for word in left_words], [_key(word) for word in right_words])
    deleted = [left_words[edit.src_start : edit.src_end] for edit in edits if edit.tag == "delete"]
    inserted = [right_words[edit.dest_start : edit.dest_end] for edit in edits if edit.tag == "insert"]
    return _parts(left, deleted), _parts(right, inserted)


def _key(match: re.Match[str]) -> str:
    """An opening capital is no difference, but "mW" and "MW" are."""
    word = match[0]
    return word.lower() if word.istitle() else word


def _parts(text: str, runs: list[list[re.Match[str]]]) -> list[Part]:
    parts, done = [], 0
    for run in runs:
        start, end = run[0].start(), run[-1].end()
        parts += [Part(text[done:start], False), Part(text[start:end], True)]
        done = end
    return [part for part in (*parts, Part(text[done:], False)) if part.text]
