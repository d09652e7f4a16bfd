"""Opens a text file, and reads it by lines of bounded length."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits

# UTF-32's mark begins with UTF-16's, so it comes first.
MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
ENCODING_ADVICE = "Name its encoding with --encoding (such as cp1252, cp949 or utf-16-le), or save it as UTF-8."


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        with path.open("rb") as file:
            start = file.read(4)
        marked = next((name for mark, name in MARKS.items() if start.startswith(mark)), None)
        if b"\0" in start and not (marked or encoding):
            raise Refused(f"the file is not UTF-8 text. {ENCODING_ADVICE}")
        self.path = path
        self.encoding = marked or encoding or "utf-8"
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise Refused(f"{encoding!r} is not an encoding. {ENCODING_ADVICE}") from None

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                yield file
        except UnicodeError as error:
            raise Refused(f"the file is not {self.encoding} text{_near(error)}. {ENCODING_ADVICE}") from None

    def start(self) -> str:
        with self.open() as file:
            return file.read(256_000)

    def lines(self) -> Iterator[str]:
        number = last_filled = 0
        with self.open() as file:
            while line := file.readline(limits.ROW_CHARACTERS + 1):
                number += 1
                if len(line) > limits.ROW_CHARACTERS:
                    raise limits.row_too_long(number)
                if not line.isspace():
                    last_filled = number
                elif number - last_filled > limits.BLANK_LINES:
                    raise Refused(f"over {limits.BLANK_LINES:,} blank lines follow line {last_filled}.")
                yield line


def cut_short(line: int) -> Refused:
    return Refused(f"the file ends in the middle of line {line}: it looks truncated. Export it again.")


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    truncated = ", or is truncated," if "end of data" in error.reason or "truncated" in error.reason else ""
    return f"{truncated} near {error.object[max(error.start - 20, 0) : error.end + 10]!r}"
