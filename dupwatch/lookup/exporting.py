"""Writes rows to a file or a stream, so that text stays text wherever it is opened."""

import csv
import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from dupwatch.terminal import harmless
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers.table import Number

type Rows = Iterable[Sequence[Any]]
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@＝＋－＠])")  # a signed number is none
SHEET_ROWS = 1_048_576
CELL_UNITS = 32_767  # of UTF-16, of which a character takes one or two
PART_CHARACTERS = 16_000
GROUP_ROWS = 20_000


class Column(NamedTuple):
    name: str
    type: pa.DataType | None = None  # None: as its values turn out.
    verbatim: bool = False  # It comes from the user's own CSV, and goes into a CSV as it was.


def write_rows(path: str | Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """For dupwatch's own tables, whose times are all UTC."""
    # Spark takes a time without a zone for local time.
    stamp = pa.timestamp("us", "UTC")
    columns = [Column(field.name, stamp if pa.types.is_timestamp(field.type) else field.type) for field in schema]
    rows = (row for batch in batches for row in zip(*(cells.to_pylist() for cells in batch.columns), strict=True))
    return write_table(path, columns, rows)


def write_table(path: str | Path, columns: Sequence[Column], rows: Rows) -> int:
    """Writes the format that the extension names, and replaces `path` only once all is written."""
    target, draft = _draft_for(path)
    try:
        if target.exists():
            draft.chmod(target.stat().st_mode | 0o200)
        count = WRITERS[Path(path).suffix.lower()](draft, columns, rows)
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return count


def check_target(path: str | Path, *inputs: str) -> None:
    """Refuses now what would fail after long work, and a path that is one of the inputs or a part of one."""
    target, draft = _draft_for(path)
    draft.unlink()
    for name in inputs:
        with suppress(OSError):  # A missing input is for its reader to report.
            read = os.fstat(0) if name == "-" else Path(name).stat()
            places = [target, *target.parents] if target.exists() else target.parents
            if any(os.path.samestat(read, place.stat()) for place in places):
                raise Refused(f"cannot write {path}: that would change the input. Choose another path.")


def _draft_for(path: str | Path) -> tuple[Path, Path]:
    if Path(path).suffix.lower() not in WRITERS:
        raise Refused(f"cannot tell the format of {path}: its name should end in {', '.join(WRITERS)}.")
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise Refused(f"cannot write {path}: it is not a file.")
    draft = target.with_name(f".dupwatch-{os.urandom(8).hex()}.part")
    try:
        draft.touch()
    except OSError as error:
        raise Refused(
            f"cannot write {path}: no file can be created in the folder {target.parent} ({error.strerror})."
        ) from None
    return target, draft


def write_csv(stream: TextIO, columns: Sequence[Column], rows: Rows) -> int:
    """A text that a spreadsheet would run gets an apostrophe before it."""
    terminal = stream.isatty()

    def inert(value: Any, column: Column) -> Any:
        if type(value := _flat(value)) is not str:
            return value
        if terminal:
            value = harmless(value)
        return f"'{value}" if not column.verbatim and FORMULA.match(value) else value

    # The writer quotes a lone carriage return only if its own line end has one.
    writer = csv.writer(_UnixLines(stream), lineterminator="\r\n")
    writer.writerow(inert(column.name, column) for column in columns)
    count = 0
    for row in rows:
        writer.writerow(map(inert, row, columns, strict=True))
        count += 1
    return count


class _UnixLines:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> int:
        return self._stream.write(row[:-2] + "\n")


def _flat(value: Any) -> Any:
    """For a format whose cells hold one plain value."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case list() | tuple() | dict():
            return _json(value)
        case bytes():
            return value.decode(errors="backslashreplace")
        case str() if not value.isascii():  # JSON may hold half a character. It is written as its escape.
            return value.encode(errors="backslashreplace").decode()
    return value


def _json(value: Any) -> str:
    """`json.dumps` has no way to keep a number's digits."""
    match value := value if isinstance(value, list | tuple | dict) else _flat(value):
        case Number():
            return value
        case Decimal():
            return str(value)
        case dict():
            return "{" + ", ".join(f"{_json(str(key))}: {_json(cell)}" for key, cell in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_json, value)) + "]"
        case date() | time():
            value = value.isoformat()
    return _encode(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def _keys(columns: Sequence[Column]) -> list[str]:
    """For formats that take a name once. A second `Labels` becomes `Labels.1`, as in pandas."""
    taken, keys = {column.name for column in columns}, dict[str, None]()
    for column in columns:
        key, number = column.name, 0
        while key in keys or (number and key in taken):
            key = f"{column.name}.{(number := number + 1)}"
        keys[key] = None
    return list(keys)


def _write_csv_file(path: Path, columns: Sequence[Column], rows: Rows) -> int:
    # Without the byte order mark, Excel garbles every letter outside ASCII.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        return write_csv(file, columns, rows)


def _write_jsonl(path: Path, columns: Sequence[Column], rows: Rows) -> int:
    keys, count = [_json(key) for key in _keys(columns)], 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in rows:
            file.write("{" + ", ".join(f"{key}: {_json(cell)}" for key, cell in zip(keys, row, strict=True)) + "}\n")
            count += 1
    return count


def _write_parquet(path: Path, columns: Sequence[Column], rows: Rows) -> int:
    import pyarrow.parquet as pq

    keys, count = _keys(columns), 0
    if any(column.type is None for column in columns):  # The last row may yet change a column's type.
        rows = list(rows)
        arrays = [_array([row[place] for row in rows], column.type) for place, column in enumerate(columns)]
        pq.write_table(pa.table(arrays, keys), path)
        return len(rows)
    schema = pa.schema(zip(keys, (column.type for column in columns), strict=True))
    with pq.ParquetWriter(path, schema) as writer:
        for group in batched(rows, GROUP_ROWS, strict=False):
            writer.write_table(pa.table(list(map(_array, zip(*group, strict=True), schema.types, strict=True)), keys))
            count += len(group)
    return count


def _array(values: Sequence[Any], kind: pa.DataType | None) -> pa.Array:
    """Values that share no type become text."""
    if kind is not None:
        return pa.array(values, kind)
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        cells = [json.loads(_json(cell)) if isinstance(cell, Number | list | dict) else cell for cell in values]
        if not any(isinstance(cell, str) and cell for cell in cells):  # A workbook's empty cell is "".
            cells = [None if cell == "" else cell for cell in cells]
        array = pa.array(cells)
        if "struct<>" not in str(array.type):  # Parquet has no such type.
            return array
    return pa.array([None if (flat := _flat(value)) is None else str(flat) for value in values], pa.string())


def _write_xlsx(path: Path, columns: Sequence[Column], rows: Rows) -> int:
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    names, count = [column.name for column in columns], 0
    with xlsxwriter.Workbook(path, options | {"use_zip64": True}) as book:
        sheets = _Sheets(book, "rows", names)
        sheets.start()
        long_texts = _Sheets(book, "long texts", ["record", "column", "part", "text"])
        for row in rows:
            count += 1
            cells = list(map(_flat, row))
            for column, text in enumerate(cells):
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
        shown = {date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
        self._formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in shown.items()}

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
            # A sheet keeps 15 digits, so a longer number stays text.
            if isinstance(value, Number | Decimal | int) and not isinstance(value, bool):
                value = float(value) if Decimal(f"{float(value):.15g}") == Decimal(value) else str(value)
            if isinstance(value, date) and value.year < 1900:  # It has no such days.
                value = str(value)
            if value in (None, "") or isinstance(value, bool | float | date | time | timedelta):
                self._sheet.write(self._row, column, value, self._formats.get(type(value)))
            elif (text := str(value)).startswith("<r>") and text.endswith("</r>"):
                # write_string would take this for its own mark-up and copy it into the XML.
                self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
            else:
                self._sheet.write_string(self._row, column, text)
        self._row += 1


WRITERS = {".csv": _write_csv_file, ".jsonl": _write_jsonl, ".parquet": _write_parquet, ".xlsx": _write_xlsx}
