"""JSON, JSON Lines and lists of dictionaries."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats.lines import TextFile, cut_short
from dupwatch.worker.readers.table import Number, Row, Table, Unreadable

type Records = Iterator[tuple[int, Any]]
# Numbers stay as they were typed, so that a long id loses no digit.
DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
BETWEEN_RECORDS = re.compile(r"[\s,]*")
CHUNK_CHARACTERS = 1 << 20


def record_table(records: Callable[[], Records]) -> Table:
    """Goes through all records for the names: a scope that only late records have must not be missed."""
    found: dict[str, None] = {}
    unreadable = ""
    for line, record in records():
        if isinstance(fields := _fields(record), Unreadable):
            unreadable = unreadable or f"line {line}: {fields.cause}"
        else:
            found.update(dict.fromkeys(fields))
        if len(found) > limits.COLUMNS:
            raise Refused(f"the records have over {limits.COLUMNS:,} different keys, which is the limit.")
    if unreadable and not found:
        raise Refused(f"no record can be read ({unreadable}).")
    names = list(found)

    def rows(columns: Sequence[int]) -> Iterator[Row]:
        keys = [names[column] for column in columns]
        for line, record in records():
            fields = _fields(record)
            yield line, fields if isinstance(fields, Unreadable) else [fields.get(key) for key in keys]

    return Table(names, rows)


def json_table(file: TextFile, by_line: bool) -> Table:
    """The content decides the layout, as Spark and others write JSON Lines to `.json`."""
    start = file.start().lstrip()
    if not start:
        raise Refused("the file is empty.")
    if start.startswith("["):
        return record_table(partial(_array, file))
    if by_line or re.match(r"\{.*\}[ \t]*[\r\n]\s*\{", start):
        return record_table(partial(_lines, file))
    records = _wrapped(file)
    return record_table(lambda: enumerate(records, 1))


def _fields(record: Any) -> dict[str, Any] | Unreadable:
    if isinstance(record, dict):
        nested = {
            f"{key}.{inner}": cell
            for key, value in record.items()
            if isinstance(value, dict)
            for inner, cell in value.items()
        }
        return record | nested if nested else record
    if isinstance(record, str):
        return {"text": record}
    return record if isinstance(record, Unreadable) else Unreadable("not a JSON object", str(record))


def _lines(file: TextFile) -> Records:
    for number, line in enumerate(file.lines(), 1):
        if line.isspace():
            continue
        try:
            yield number, DECODER.decode(line.rstrip().removesuffix(","))
        except (ValueError, RecursionError) as error:
            if not line.endswith(("\n", "\r")):
                raise cut_short(number) from None
            yield number, Unreadable(f"not valid JSON: {_fault(error)}", line)


def _array(file: TextFile) -> Records:
    """Decodes a record at a time, so that the array need not fit in memory."""
    with file.open() as stream:
        text, position, number = stream.read(CHUNK_CHARACTERS).lstrip(), 1, 1
        while True:
            position = BETWEEN_RECORDS.match(text, position).end()  # type: ignore[union-attr]
            if text.startswith("]", position):
                if (text[position + 1 :] + stream.read(CHUNK_CHARACTERS)).strip():
                    raise Refused("not valid JSON: more follows the end of the array.")
                return
            try:
                record, position = DECODER.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                if len(text) - position > limits.ROW_CHARACTERS:
                    raise Refused(
                        f"record {number} is not valid JSON ({_fault(error)}), or is over the limit of "
                        f"{limits.ROW_CHARACTERS:,} characters."
                    ) from None
                if not (more := stream.read(CHUNK_CHARACTERS)):
                    raise Refused(
                        f"record {number} is not valid JSON ({_fault(error)}), or the file is truncated."
                    ) from None
                text, position = text[position:] + more, 0
            else:
                yield number, record
                number += 1


def _wrapped(file: TextFile) -> list[Any]:
    """The records of a file that is one object: `{"items": [...]}`, pandas' columns, or a single record."""
    if file.path.stat().st_size > limits.JSON_OBJECT_BYTES:
        raise Refused(
            f"a file that is one JSON object may have {limits.JSON_OBJECT_BYTES // 10**6} MB. "
            "Save the records as an array or as JSON Lines (--format jsonl)."
        )
    with file.open() as stream:
        text = stream.read()
    try:
        document = DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"not valid JSON, or truncated: {error}. JSON Lines needs --format jsonl.") from None
    if not isinstance(document, dict):
        raise Refused("the JSON holds no records: it should be an array of objects.")
    lists = [key for key, value in document.items() if isinstance(value, list)]
    tables = [key for key in lists if any(isinstance(record, dict) for record in document[key])]
    if len(tables) > 1:
        raise Refused(f"the JSON holds several lists of records, {tables}. Save the one to read as an array.")
    if tables or len(lists) == len(document) == 1:
        return document[(tables or lists)[0]]
    if document and all(isinstance(cells, dict) and "0" in cells for cells in document.values()):
        labels = next(iter(document.values()))
        return [{name: cells.get(label) for name, cells in document.items()} for label in labels]
    if lists and len(lists) == len(document):
        raise Refused("the JSON holds lists of values, not records: it should be an array of objects.")
    return [document]


def _fault(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else "nested too deeply"
