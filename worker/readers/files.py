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
from dataclasses import replace
from itertools import count
from pathlib import Path

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import FORMATS, QUOTINGS, ReadOptions
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.columns import known_names
from dupwatch.worker.readers.formats import aiken, anki, others
from dupwatch.worker.readers.formats.delimited import delimited_table, find_layout, headerless_layout, line_table
from dupwatch.worker.readers.formats.folder import folder_table
from dupwatch.worker.readers.formats.header import count_known
from dupwatch.worker.readers.formats.lines import TextFile
from dupwatch.worker.readers.formats.records import json_table
from dupwatch.worker.readers.formats.xml import xml_table
from dupwatch.worker.readers.names import BODIES, TEXTS, TITLES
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
# Stores know such a file's source by its whole name.
KEPT_IN_SOURCE_NAMES = frozenset((".xml", ".aiken", ".anki"))
XML_START = re.compile(r"\s*(<\?xml\s|<!DOCTYPE\s|(<!--.*?-->\s*)?<[\w:]+(\s[^<>]*)?>\s*<(?!/?[bipu]>))", re.DOTALL)
XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']((?!utf)[\w.-]+)""", re.IGNORECASE)
JSON_START = re.compile(r'\s*(\[\s*[]{"]|\{\s*")')
BANKS = {"xml": xml_table, "aiken": aiken.aiken_table, "anki": anki.anki_table}
OTHER_PACKING = (b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"BZh9", b"Rar!")


def source_name(path: str) -> str:
    """`tickets.csv`, `tickets.xlsx` and `tickets.jsonl.gz` are one source."""
    if path == "-":
        return "stdin"
    name = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    while name.suffix.lower() in {*EXTENSIONS, ".gz"} - KEPT_IN_SOURCE_NAMES:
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
        raise Refused(f"--quoting is one of {', '.join(QUOTINGS)}, not {options.quoting!r}.")
    scratch = Path(tempfile.gettempdir()) / f"dupwatch-input-{os.urandom(8).hex()}"

    numbers = count()

    def scratch_file() -> Path:
        scratch.mkdir(mode=0o700, exist_ok=True)
        return scratch / f"input {next(numbers)}"

    def opened(name: str) -> Table:
        extension = Path(name.lower().removesuffix(".gz")).suffix
        return _table(_plain_file(name, scratch_file), extension, options)

    try:
        is_folder = path != "-" and Path(path).is_dir()
        table = folder_table(Path(path), lambda part: opened(str(part))) if is_folder else opened(path)
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError):
            raise Refused(f"cannot read {path}: {error.strerror}.") from None
        raise
    weakref.finalize(table, shutil.rmtree, scratch, ignore_errors=True)
    return table


def _plain_file(name: str, scratch_file: Callable[[], Path]) -> Path:
    """Pipes and gzip go through a temporary file, so that every reader can seek and read twice."""
    path = Path(name)
    if name == "-" or not path.is_file():
        source = sys.stdin.buffer if name == "-" else path.open("rb")
        path = scratch_file()
        with source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    if not _signature(path).startswith(b"\x1f\x8b"):
        return path
    unpacked = scratch_file()
    try:
        with gzip.open(path) as packed, unpacked.open("wb") as copy:
            while chunk := packed.read(1 << 20):
                copy.write(chunk)
                limits.check_unpacked(path.stat().st_size, copy.tell())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Refused(f"the gzip file is truncated or damaged: {error}.") from None
    return unpacked


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(200)


def _table(path: Path, extension: str, options: ReadOptions) -> Table:
    signature = _signature(path)
    if not signature:
        raise Refused("the file is empty.")
    if signature.startswith(OTHER_PACKING):
        raise Refused("the file is compressed, but not with gzip. Unpack it first.")
    others.refuse_by_signature(signature)
    kind = SIGNATURES.get(signature[:4]) or options.format or EXTENSIONS.get(extension)
    if kind == "xlsx" and signature.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):  # A tracker's "Excel" export.
        kind = None
    if kind == "parquet":
        from dupwatch.worker.readers.formats.parquet import parquet_table

        return parquet_table(path)
    if kind == "xlsx":
        from dupwatch.worker.readers.formats.workbook import workbook_table

        return workbook_table(path, options.sheet, known_names(options), options.no_header)
    declared = XML_ENCODING.match(signature)
    file = TextFile(path, options.encoding or (declared[1].decode() if declared else None))
    if options.format is None:
        kind = _by_content(file.start(), kind)
    if kind in BANKS:
        return replace(BANKS[kind](file), formerly=line_table(file))
    return _text_table(file, kind, extension, options)


def _by_content(start: str, kind: str | None) -> str | None:
    if kind not in ("json", "jsonl") or not JSON_START.match(start):
        others.refuse_by_start(start)
    if anki.HEADER.match(start):
        return "anki"
    if XML_START.match(start) and (kind not in ("csv", "tsv") or start.startswith("<?")):
        return "xml"
    if kind is None and JSON_START.match(start):
        return "json"
    return "aiken" if kind in (None, "txt") and aiken.looks_like_aiken(start) else kind


def _text_table(file: TextFile, kind: str | None, extension: str, options: ReadOptions) -> Table:
    if options.format == "txt":
        return line_table(file)
    if kind in ("json", "jsonl"):
        return json_table(file, by_line=kind == "jsonl")
    if options.no_header:
        return replace(delimited_table(file, headerless_layout(file), options.quoting), formerly=line_table(file))
    layout = find_layout(file, known_names(options))
    on_top = layout.header_line == 1
    if kind == "txt":  # Excel's "Unicode Text" is a table
        is_table = (layout.known > 1 and on_top) or (layout.known > 0 and layout.regular)
    else:
        is_table = kind is not None or layout.regular or layout.known > (0 if on_top else 1)
    if kind is None and extension[1:].isalpha() and not (is_table and len(layout.names) > 1):
        raise others.unknown_extension(extension)
    if not is_table:
        return line_table(file)
    table = delimited_table(file, layout, options.quoting)
    was_lines = kind not in ("csv", "tsv") and not count_known(layout.names, TITLES | TEXTS | BODIES)
    return replace(table, formerly=line_table(file)) if was_lines else table
