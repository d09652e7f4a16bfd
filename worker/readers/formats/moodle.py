"""A question bank in Moodle XML."""

import hashlib
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from dupwatch.worker.readers.formats.xml import Document
from dupwatch.worker.readers.table import Row, Table

NAMES = ["idnumber", "name", "category", "type", "question", "options", "answer"]
# Their <answer> is the key. For other types it is shown, and so a part of the question.
_ANSWER_IS_HIDDEN = frozenset("truefalse shortanswer numerical essay calculated calculatedsimple".split())
_SHOWN = ("dragbox", "selectoption", "drag", "rows", "columns", "row", "column")


def moodle_table(document: Document) -> Table:
    def rows(columns: Sequence[int]) -> Iterator[Row]:
        category = ""
        for question in document:
            kind = question.get("type", "")
            if kind == "category":
                category = _text(question.find("category"))
            elif question.tag == "question" and kind != "description":
                answers = [_text(answer) for answer in question.findall("answer")]
                hidden = kind in _ANSWER_IS_HIDDEN
                stem = "\n".join(filter(None, [_text(question.find("questiontext")), _files(question)]))
                options = ([] if hidden else answers) + _parts(question)
                named = (_text(question.find("idnumber")), _text(question.find("name")), category, kind)
                cells = (*named, stem, options, answers if hidden else None)
                yield question.line, [cells[column] for column in columns]

    return Table(NAMES, rows, texts=["question"], options=["options"])


def _parts(question: Element) -> list[str]:
    """What there is to match, drag or select."""
    matches = [f"{_text(part)} = {_text(part.find('answer'))}" for part in question.findall("subquestion")]
    return matches + [_text(part) or "".join(part.itertext()) for part in question if part.tag in _SHOWN]


def _text(element: Element | None) -> str:
    """Many pictures are called image.png, so a picture's folder is replaced by a checksum of its content."""
    if element is None:
        return ""
    inner = element.find("text")
    text = (element.text or "") if inner is None else "".join(inner.itertext())
    return text.strip().replace("@@PLUGINFILE@@", _files(element))


def _files(element: Element) -> str:
    contents = sorted("".join((file.text or "").split()) for file in element.findall("file"))
    return hashlib.blake2b(" ".join(contents).encode(), digest_size=6).hexdigest() if contents else ""
