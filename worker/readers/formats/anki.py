"""Anki's export "Notes in Plain Text": lines such as `#guid column:1`, then a note a row."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats.lines import TextFile
from dupwatch.worker.readers.table import Row, Table

HEADER = re.compile(r"#(separator|html|columns|(guid|notetype|deck|tags) column):", re.IGNORECASE)
_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|", "colon": ":"}


def anki_table(file: TextFile) -> Table:
    lines = takewhile(lambda line: line.startswith("#"), io.StringIO(file.start(), newline=""))
    said = {key.lower(): value.rstrip("\r\n") for key, _, value in (line[1:].partition(":") for line in lines)}
    # A spreadsheet pads these lines with separators.
    named = said.get("separator", "tab")
    separator = _SEPARATORS.get(re.sub(r"\W", "", named).lower(), named[:1])
    if not separator or separator.isalnum() or separator == '"':
        raise Refused(f"Anki's #separator:{named} is none of {', '.join(_SEPARATORS)}.")
    places = {
        int(found[0]) - 1: role
        for role in ("guid", "notetype", "deck", "tags")
        if (found := re.search(r"[1-9]\d{0,3}", said.get(f"{role} column", "")))
    }
    # Each type of note has its own number of fields.
    width = max([len(cells) for _, cells in _notes(file, separator)] + [len(places) + 1, *(at + 1 for at in places)])
    fields = (("front", "back")[number - 1] if number < 3 else f"field {number}" for number in count(1))
    names = [places.get(place) or next(fields) for place in range(width)]

    def rows(columns: Sequence[int]) -> Iterator[Row]:
        for line, cells in _notes(file, separator):
            yield line, [cells[column] if column < len(cells) else "" for column in columns]

    return Table(names, rows, texts=[name for name in names if name not in places.values()])


def _notes(file: TextFile, separator: str) -> Iterator[tuple[int, list[str]]]:
    start = size = 0

    def lines() -> Iterator[str]:
        nonlocal start, size
        for number, line in enumerate(file.lines(), 1):
            if size or not line.startswith("#"):  # Between notes it is a comment.
                start, size = start if size else number, size + len(line)
                if size > limits.ROW_CHARACTERS:
                    raise limits.row_too_long(start)
                yield line

    csv.field_size_limit(2 * limits.ROW_CHARACTERS)
    try:
        for cells in csv.reader(lines(), delimiter=separator, strict=True):
            if len(cells) > limits.ANKI_FIELDS:
                raise Refused(f"the note at line {start} has over {limits.ANKI_FIELDS:,} fields, which is the limit.")
            yield start, cells
            size = 0
    except csv.Error as error:
        raise Refused(f"the note at line {start} has a stray quote, or the file is truncated: {error}.") from None
