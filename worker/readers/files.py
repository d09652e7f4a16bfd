"""Opens a path or standard input as a table, whatever its format."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import unicodedata
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import FORMATS, QUOTINGS, ReadOptions
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.columns import known_names
from dupwatch.worker.readers.formats.delimited import delimited_table, find_layout, line_table
from dupwatch.worker.readers.formats.lines import TextFile
from dupwatch.worker.readers.formats.records import json_table
from dupwatch.worker.readers.table import Table

EXTENSIONS = {f".{name}": name for name in FORMATS} | {
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".xlsm": "xlsx",
    ".xls": "xlsx",
    ".pq": "parquet",
    ".text": "txt",
}
SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
JSON_START = re.compile(r'\s*(\[\s*[]{"]|\{\s*")')
OTHER_PACKING = (b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"BZh9", b"Rar!")


def source_name(path: str) -> str:
    """`tickets.csv`, `tickets.xlsx` and `tickets.jsonl.gz` are one source."""
    if path == "-":
        return "stdin"
    name = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    while name.suffix.lower() in (*EXTENSIONS, ".gz"):
        name = name.with_suffix("")
    return _storable(name.name)


def folder_name(folder: Path) -> str:
    return _storable(os.path.abspath(folder))  # noqa: PTH100


def _storable(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def open_table(path: str, options: ReadOptions) -> Table:
    if options.format not in (None, *FORMATS):
        raise Refused(f"--format is one of {', '.join(FORMATS)}, not {options.format!r}.")
    if options.quoting not in (None, *QUOTINGS):
        raise Refused(f"--quoting is {' or '.join(QUOTINGS)}, not {options.quoting!r}.")
    scratch = Path(tempfile.gettempdir()) / f"dupwatch-input-{os.urandom(8).hex()}"

    def scratch_file(name: str) -> Path:
        scratch.mkdir(mode=0o700, exist_ok=True)
        return scratch / name

    try:
        extension = Path(path.lower().removesuffix(".gz")).suffix
        table = _table(_plain_file(path, scratch_file), EXTENSIONS.get(extension), options)
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError):
            raise Refused(f"cannot read {path}: {error.strerror}.") from None
        raise
    weakref.finalize(table, shutil.rmtree, scratch, ignore_errors=True)
    return table


def _plain_file(name: str, scratch_file: Callable[[str], Path]) -> Path:
    """Pipes and gzip go through a temporary file, so that every reader can seek and read twice."""
    path = Path(name)
    if name == "-" or not (path.is_file() or path.is_dir()):
        source = sys.stdin.buffer if name == "-" else path.open("rb")
        path = scratch_file("input")
        with source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    if not _signature(path).startswith(b"\x1f\x8b"):
        return path
    unpacked = scratch_file("unpacked input")
    try:
        with gzip.open(path) as packed, unpacked.open("wb") as copy:
            while chunk := packed.read(1 << 20):
                copy.write(chunk)
                limits.check_unpacked(path.stat().st_size, copy.tell())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Refused(f"the gzip file is truncated or damaged: {error}.") from None
    return unpacked


def _signature(path: Path) -> bytes:
    if path.is_dir():
        return b"PAR1"
    with path.open("rb") as file:
        return file.read(4)


def _table(path: Path, by_extension: str | None, options: ReadOptions) -> Table:
    signature = _signature(path)
    if not signature:
        raise Refused("the file is empty.")
    if signature in OTHER_PACKING:
        raise Refused("the file is compressed, but not with gzip. Unpack it first.")
    kind = SIGNATURES.get(signature) or options.format or by_extension
    if kind == "parquet":
        from dupwatch.worker.readers.formats.parquet import parquet_table

        return parquet_table(path)
    if kind == "xlsx":
        from dupwatch.worker.readers.formats.workbook import workbook_table

        return workbook_table(path, options.sheet, known_names(options))
    return _text_table(TextFile(path, options.encoding), kind, options)


def _text_table(file: TextFile, kind: str | None, options: ReadOptions) -> Table:
    if options.format == "txt":
        return line_table(file)
    if kind in ("json", "jsonl") or (kind is None and JSON_START.match(file.start())):
        return json_table(file, by_line=kind == "jsonl")
    layout = find_layout(file, known_names(options))
    on_top = layout.header_line == 1
    if kind == "txt":  # Excel's "Unicode Text" is a table
        is_table = (layout.known > 1 and on_top) or (layout.known > 0 and layout.regular)
    else:
        is_table = kind is not None or layout.regular or layout.known > (0 if on_top else 1)
    return delimited_table(file, layout, options.quoting) if is_table else line_table(file)
