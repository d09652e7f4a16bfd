"""Writes rows to a file or a stream, so that text stays text wherever it is opened."""

import csv
import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from dupwatch.terminal import harmless
from dupwatch.worker.config.errors import Refused

Batches = Iterable[pa.RecordBatch]
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@＝＋－＠])")  # a signed number is none
SHEET_ROWS = 1_048_576
CELL_UNITS = 32_767  # of UTF-16, of which a character takes one or two
PART_CHARACTERS = 16_000


def write_rows(path: str | Path, schema: pa.Schema, batches: Batches) -> int:
    """Writes the format that the extension names, and replaces `path` only once all is written."""
    writer = WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise Refused(f"cannot tell the format of {path}: its name should end in {', '.join(WRITERS)}.")
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise Refused(f"cannot write {path}: it is not a file.")
    draft = target.with_name(f".dupwatch-{os.urandom(8).hex()}.part")
    try:
        draft.touch()
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}.") from None
    try:
        if target.exists():
            draft.chmod(target.stat().st_mode | 0o200)
        count = writer(draft, schema, batches)
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return count


def write_csv(stream: TextIO, schema: pa.Schema, batches: Batches) -> int:
    """A text that a spreadsheet would run gets an apostrophe before it."""
    terminal = stream.isatty()

    def inert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if terminal:
            value = harmless(value)
        return f"'{value}" if FORMULA.match(value) else value

    # The writer quotes a lone carriage return only if its own line end has one.
    writer = csv.writer(_UnixLines(stream), lineterminator="\r\n")
    writer.writerow(schema.names)
    count = 0
    for row in _rows(batches):
        writer.writerow(map(inert, row))
        count += 1
    return count


class _UnixLines:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> int:
        return self._stream.write(row[:-2] + "\n")


def _rows(batches: Batches) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    values = column.to_pylist()
    if pa.types.is_floating(column.type):
        return [value if value is not None and math.isfinite(value) else None for value in values]
    return values


def _write_csv_file(path: Path, schema: pa.Schema, batches: Batches) -> int:
    # Without the byte order mark, Excel garbles every letter outside ASCII.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        return write_csv(file, schema, batches)


def _write_jsonl(path: Path, schema: pa.Schema, batches: Batches) -> int:
    encode = json.JSONEncoder(ensure_ascii=False, default=lambda moment: moment.isoformat()).encode
    names, count = schema.names, 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in _rows(batches):
            file.write(encode(dict(zip(names, row, strict=True))) + "\n")
            count += 1
    return count


def _write_parquet(path: Path, schema: pa.Schema, batches: Batches) -> int:
    import pyarrow.parquet as pq

    # Spark reads no nanoseconds, and takes a time without a zone for local time.
    stamp = pa.timestamp("us", "UTC")
    schema = pa.schema([field.with_type(stamp) if pa.types.is_timestamp(field.type) else field for field in schema])
    count = 0
    with pq.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema, safe=False))
            count += len(batch)
    return count


def _write_xlsx(path: Path, schema: pa.Schema, batches: Batches) -> int:
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    names, count = schema.names, 0
    with xlsxwriter.Workbook(path, options | {"use_zip64": True}) as book:
        sheets = _Sheets(book, "rows", names)
        sheets.start()
        long_texts = _Sheets(book, "long texts", ["record", "column", "part", "text"])
        for row in _rows(batches):
            count += 1
            cells = list(row)
            for column, text in enumerate(row):
                if isinstance(text, str) and len(text.encode("utf-16-le")) > 2 * CELL_UNITS:
                    for part, start in enumerate(range(0, len(text), PART_CHARACTERS), 1):
                        long_texts.add([count, names[column], part, text[start : start + PART_CHARACTERS]])
                    cells[column] = f"{text[:PART_CHARACTERS]} [whole in sheet 'long texts', record {count}]"
            sheets.add(cells)
    return count


class _Sheets:
    """A table that goes on in a new sheet whenever one is full."""

    def __init__(self, book: Any, name: str, header: list[str]) -> None:
        self._book, self._name, self._header = book, name, header
        self._count, self._row = 0, SHEET_ROWS

    def start(self) -> None:
        self._count += 1
        self._sheet = self._book.add_worksheet(self._name + (f" {self._count}" if self._count > 1 else ""))
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, len(self._header) - 1, 20)
        self._row = 0
        self.add(self._header)

    def add(self, cells: list[Any]) -> None:
        if self._row == SHEET_ROWS:
            self.start()
        for column, value in enumerate(cells):
            if value is None or isinstance(value, float | date) or (isinstance(value, int) and abs(value) < 1e15):
                self._sheet.write(self._row, column, value)
            elif (text := str(value)).startswith("<r>") and text.endswith("</r>"):
                # write_string would take this for its own mark-up and copy it into the XML.
                self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
            else:
                self._sheet.write_string(self._row, column, text)
        self._row += 1


WRITERS = {".csv": _write_csv_file, ".jsonl": _write_jsonl, ".parquet": _write_parquet, ".xlsx": _write_xlsx}
