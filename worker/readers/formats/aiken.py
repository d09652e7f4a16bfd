"""A question bank in the Aiken format: a question, its lettered options, and `ANSWER: B`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats.lines import TextFile, cut_short
from dupwatch.worker.readers.table import Row, Table, Unreadable

NAMES = ["question", "options", "answer"]
_OPTION = re.compile(r"\(?([A-Za-z])[.)]\s+(.*)")
_ANSWER = re.compile(r"(?:correct )?answer\s*:\s*(.*)", re.IGNORECASE)
_REMARK = re.compile(r"(explanation|feedback|rationale|points?)\s*:", re.IGNORECASE)
_FIRST_OPTIONS = re.compile(r"\S\s*[\r\n][ \t]*\(?A[.)][ \t][^\r\n]+\s+\(?B[.)][ \t]", re.IGNORECASE)


@dataclass
class _Question:
    line: int
    stem: list[str]
    options: list[str] = field(default_factory=list)
    answer: str | None = None


def looks_like_aiken(start: str) -> bool:
    lines = [line.strip() for line in start[:20_000].splitlines() if line.strip()]
    marked = sum(bool(_OPTION.match(line) or _ANSWER.match(line)) for line in lines)
    return 3 * marked >= len(lines) and bool(_FIRST_OPTIONS.search("\n".join(lines)))


def aiken_table(file: TextFile) -> Table:
    def rows(columns: Sequence[int]) -> Iterator[Row]:
        for question in _questions(file):
            cells = ("\n".join(question.stem), question.options, question.answer)
            if len(question.options) < 2:
                yield question.line, Unreadable("no options A and B follow the question", cells[0])
            else:
                yield question.line, [cells[column] for column in columns]

    return Table(NAMES, rows, texts=["question"], options=["options"])


def _questions(file: TextFile) -> Iterator[_Question]:
    """Only the next letter tells whether loose lines continue an option or start a question."""
    question: _Question | None = None
    loose: list[str] = []
    loose_line = size = number = 0
    has_answers = False
    for number, raw in enumerate(file.lines(), 1):
        if not (line := raw.strip()) or (not loose and _REMARK.match(line)):
            continue
        if (size := size + len(line)) > limits.ROW_CHARACTERS:
            raise limits.row_too_long(loose_line)
        option, answer = _OPTION.match(line), _ANSWER.match(line)
        place = ord(option[1].upper()) - ord("A") if option else None
        if option and place == 0 and loose:
            if question:
                yield question
            question, loose, size = _Question(loose_line, loose, [option[2]]), [], 0
        elif question and (answer or place == len(question.options)):
            question.options[-1] = " ".join([question.options[-1], *loose])
            loose = []
            if option:
                question.options.append(option[2])
            elif answer:
                question.answer, has_answers = answer[1], True
                yield question
                question = None
        elif answer:
            yield _Question(loose_line if loose else number, loose)
            loose, size = [], 0
        else:
            loose_line = loose_line if loose else number
            loose.append(line)
    if has_answers and (question or loose) and not raw.endswith(("\n", "\r")):
        raise cut_short(number)
    if question:
        yield question
    if loose:
        yield _Question(loose_line, loose)
