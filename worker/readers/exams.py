"""Exam items, whose stem alone does not tell them apart: their options, their passage, and what else may."""

import ast
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import names as usual
from dupwatch.worker.readers.choosing import Header, is_phrase, mostly
from dupwatch.worker.readers.names import plain, words_of
from dupwatch.worker.readers.values import as_text, is_blank

_TEXT_KEYS = ("text", "content", "option", "choice", "answer", "value", "body", "title", "html", "label")
_OWN_LETTER = re.compile(r"\s*[(\[]?([A-Za-z])\s?[)\].:]\s*")
_LETTER_KEY = re.compile(r"\(?[A-Ja-j]\)?")
_LETTERS_THAT_MODELS_KNOW = 8
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:(?:which|all|none|one) (?:\w+ )?of (?:these|the following)|which (?:statement|sentence|option)|odd one"
    r"|the (?:passage|author|extract|excerpt|poem|figure|diagram|underlined)|(?:shown|given) (?:above|below)"
    r"|(?:choose|select|pick) the (?:correct|best|right|true))\b"
)
_MEDIA = re.compile(r"\.(png|jpe?g|gif|svg|webp|mp3|wav|mp4)\b", re.IGNORECASE)
_ORDINALS = frozenset("one two three four five first second third fourth fifth".split())


def with_passage_and_options(header: Header, texts: list[int]) -> tuple[list[int], list[int]]:
    """Gives the columns of text, and those of options."""
    asks = any(header.free[at] in usual.QUESTIONS | {"text"} for at in texts)
    if nested := _nested_item(header, texts):
        return nested
    header.take(texts)
    choices = header.matching(usual.PLAIN_OPTION)
    if not choices and len(header.among(set("abc"))) == 3:
        choices = header.among(set("abcdef"))
    may_have_options = header.matching(usual.ANSWER_KEY) or (asks and not _is_help_desk(header))
    others = _other_options(header) if may_have_options and not choices else []
    has_question = any(plain(header.names[at]) in usual.QUESTIONS for at in texts)
    is_exam = choices or others or (has_question and not _is_help_desk(header))
    passages = header.among(usual.PASSAGES) if is_exam else []
    header.take(choices + others + passages)
    # Plain options need no letters, and stores hold them without.
    lists = (at for at in choices if plain(header.names[at]) in ("options", "choices"))
    if not (others or passages or any(_is_structured(cell) for at in lists for cell in header.sample(at))):
        return texts + choices, []
    return texts + passages, choices + others


def _nested_item(header: Header, texts: list[int]) -> tuple[list[int], list[int]] | None:
    """As in {"question": {"stem": ..., "choices": [...]}}."""
    parent = plain(header.names[texts[-1]])
    stems = [at for at in header.among({parent + name for name in usual.TEXTS}) if "." in header.names[at]]
    choices = header.among({parent + name for name in ("choices", "options", "answers")})
    if len(stems) != 1 or not choices:
        return None
    passages = header.among(usual.PASSAGES)
    header.take(texts + passages)
    return texts[:-1] + stems + passages, choices


def _other_options(header: Header) -> list[int]:
    found = [at for at in header.matching(usual.OPTION) if "." not in header.names[at]]
    if len(found) > 1 or any(header.free[at].endswith(("s", "en")) for at in found):
        return found
    if distractors := header.matching(usual.DISTRACTOR):
        right = [at for at in header.matching(usual.RIGHT_ANSWER) if not holds_letters(header, at)]
        return sorted(right, key=lambda at: header.free[at] == "answer")[:1] + distractors
    return [at for at in header.among({"answers"}) if _are_choices(header, at)]


def _are_choices(header: Header, column: int) -> bool:
    """`answers` may also be the replies in a forum, or the spellings of one right answer."""
    cells = header.sample(column)
    if any(isinstance(cell, dict) and "answer_start" in cell for cell in cells):
        return False
    counts = [len(set(_entries(cell))) for cell in cells]
    marked = any(re.search(r"(correct|fraction)\w*['\"]:", str(cell), re.IGNORECASE) for cell in cells)
    if marked or _has_key(header):
        return mostly([count > 1 for count in counts])
    return len(set(counts)) == 1 and counts[0] > 2


def holds_letters(header: Header, column: int) -> bool:
    cells = header.sample(column)
    return bool(cells) and all(isinstance(cell, str) and _LETTER_KEY.fullmatch(cell) for cell in cells)


def _has_key(header: Header) -> bool:
    def picks_an_option(column: int) -> bool:
        return holds_letters(header, column) or mostly([re.fullmatch(r"\d", str(c)) for c in header.sample(column)])

    keys = header.among({"answer", "ans", "key", "solution", "gold"})
    return bool(header.matching(usual.ANSWER_KEY)) or any(map(picks_an_option, keys))


def _is_help_desk(header: Header) -> bool:
    return any(usual.HELP_DESK.intersection(words_of(name)) for name in header.names)


def _is_structured(cell: Any) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(entry, dict) for entry in cell))


def lettered(cells: Iterable[Any]) -> str:
    """One option a line, in the form that models know as options, whatever their length."""
    options = [" ".join(entry.split()) for cell in cells for entry in _entries(cell) if not is_blank(entry)]
    own = [_OWN_LETTER.match(option) for option in options]
    if len(own) > 1 and all(own) and ascii_uppercase.startswith("".join(found[1] for found in own if found).upper()):
        options = [option[found.end() :] for option, found in zip(options, own, strict=True) if found]
    if len(options) > _LETTERS_THAT_MODELS_KNOW:
        return "\n".join(sorted(options))
    return "\n".join(f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False))


def _entries(cell: Any, nested: bool = False) -> list[str]:
    if isinstance(cell, str) and cell.startswith(('["', "['", "[{", '{"', "{'")) and not nested:
        cell = _decoded(as_text(cell))
    if isinstance(cell, dict):
        by_name = {plain(str(key)): value for key, value in cell.items()}
        key = next((key for end in _TEXT_KEYS for key in by_name if key.endswith(end)), None)
        cell = by_name[key] if key else list(cell.values())
    if isinstance(cell, list | tuple) and not nested:
        return [text for entry in cell for text in _entries(entry, nested=True)]
    return [as_text(cell)]


def _decoded(text: str) -> Any:
    """In a CSV file a list is JSON, or Python if pandas wrote it."""
    for decode in json.loads, ast.literal_eval:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return decode(text)
    return text


def text_options(names: Iterable[str]) -> str:
    return " ".join(f"--text-column {shlex.quote(name)}" for name in names)


class StemGuard:
    """Refuses exam items that have equal texts but differ in a column that is left out.

    True duplicates differ too, in their author or their answer, so only `columns` that may be part of an item count.
    """

    def __init__(self, header: Header, read: Sequence[int], has_options: bool) -> None:
        """`header` has the columns that are left out as its free ones."""
        self._read = [header.names[column] for column in read]
        self._telling: list[int] = []
        self.columns: list[int] = []
        names = set(map(plain, self._read))
        unknown = [at for at in header.unknown() if not usual.ANSWER_KEY.fullmatch(header.free[at])]
        unknown += header.among({"answers"})
        is_exam = has_options or (bool(unknown) and _has_key(header))
        if unknown and (is_exam or (names & (usual.QUESTIONS | {"text"}) and not _is_help_desk(header))):
            self._telling = _telling(header, unknown, is_exam, has_options)
            self.columns = self._telling if has_options else unknown
        self._names = [header.names[column] for column in self.columns]

    def check(self, seen: dict[int, tuple[int, ...]], line: int, scope: str, text: str, cells: Sequence[Any]) -> None:
        text = " ".join(text.split()).casefold()
        marks = [hash(cell.strip() if type(cell) is str else repr(cell)) for cell in cells]
        *first, first_line = seen.setdefault(hash((scope, text)), (*marks, line))
        if first == marks:
            return
        counted = self.columns if _POINTS_ELSEWHERE.search(text) else self._telling
        places = [place for place, column in enumerate(self.columns) if column in counted]
        if sorted(first[place] for place in places) != sorted(marks[place] for place in places):
            differing = ", ".join(repr(self._names[place]) for place in places if first[place] != marks[place])
            raise Refused(
                f"lines {first_line} and {line} have the same text but differ in {differing}, which would be left out."
                f" If that tells items apart, give {text_options(self._read + [self._names[at] for at in places])}."
                f" If they are duplicates, give {text_options(self._read)}."
            )


def _telling(header: Header, unknown: list[int], is_exam: bool, has_options: bool) -> list[int]:
    """The columns that look like options, a passage or a picture."""
    series = defaultdict(list)
    for column in unknown:
        *stem, last = words_of(header.names[column]) or [""]
        if last.isdigit() or last in _ORDINALS or len(last) == 1:
            series[" ".join(stem)].append(column)
    found = {column for columns in series.values() if len(columns) > 2 for column in columns}
    for column in unknown:
        cells = header.sample(column)
        listed = mostly([isinstance(cell, list) and len(cell) > 2 for cell in cells])
        shown = any(_MEDIA.search(str(cell)) for cell in cells) or mostly([is_phrase(cell, 5) for cell in cells])
        if (listed and (is_exam or header.free[column] != "answers")) or (is_exam and shown):
            found.add(column)
    # A key to options that were not found: they are among the rest.
    return sorted(found or (unknown if is_exam and not has_options else ()))
