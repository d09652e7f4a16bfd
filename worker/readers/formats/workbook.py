"""One sheet of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats.header import SEARCHED_ROWS, count_known, find_header, header_names, numbered
from dupwatch.worker.readers.table import Row, Table

DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
OTHER_ARCHIVES = {
    "word/document.xml": "a Word document",
    "content.xml": "an OpenDocument file",
    "collection.anki2": "an Anki package",
    "imsmanifest.xml": "a QTI or IMS package",
}
FILLED_CELL = re.compile(rb'c [^<>]{0,40}?\br="([A-Z]{1,3})(\d{1,9})"[^<>/]{0,80}>')


class _Sheet(NamedTuple):
    cells: CalamineSheet
    header_line: int
    names: list[str]


def workbook_table(path: Path, sheet_name: str | None, known: Collection[str], no_header: bool) -> Table:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose(book, sheet_name, known)
    except DAMAGE as error:
        raise Refused(f"the workbook is truncated, damaged or locked by a password: {error}.") from None
    if no_header:
        sheet = _Sheet(sheet.cells, 0, numbered(len(next(sheet.cells.iter_rows()))))

    def rows(columns: Sequence[int]) -> Iterator[Row]:
        for line, cells in islice(enumerate(sheet.cells.iter_rows(), 1), sheet.header_line, None):
            yield line, [cells[column] for column in columns]

    return Table(sheet.names, rows)


def _choose(book: CalamineWorkbook, name: str | None, known: Collection[str]) -> _Sheet:
    sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    if name is None:
        names = [about.name for about in sheets if about.visible == SheetVisibleEnum.Visible]
    elif not (names := [about.name for about in sheets if about.name.casefold() == name.casefold()]):
        raise Refused(f"no sheet is named {name!r}. The sheets are {book.sheet_names}.")
    filled = [sheet for name in names if (sheet := _sheet(book, name, known))]
    if not filled:
        raise Refused("the sheet is empty: it has no header row.")
    likely = [sheet for sheet in filled if count_known(sheet.names, known)] or filled
    if len(likely) > 1:
        rivals = " or ".join(repr(sheet.cells.name) for sheet in likely)
        raise Refused(f"it is not clear whether to read sheet {rivals}. Choose with --sheet.")
    return likely[0]


def _sheet(book: CalamineWorkbook, name: str, known: Collection[str]) -> _Sheet | None:
    cells = book.get_sheet_by_name(name, load_merged_cells=False)
    if not cells.height:
        return None
    top = [[str(cell) for cell in row] for row in islice(cells.iter_rows(), SEARCHED_ROWS)]
    index = find_header(top, known)
    return None if index is None else _Sheet(cells, index + 1, header_names(top[index]))


def _check_size(path: Path) -> None:
    """The reader holds each sheet as a full grid, so one far-off cell in a tiny file could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            kind = next((name for part, name in OTHER_ARCHIVES.items() if part in archive.namelist()), "a zip archive")
            raise Refused(f"the file is {kind}, not an xlsx workbook. Unpack it, or export it as xlsx or text.")
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        unpacked = sum(part.file_size for part in parts)
        limits.check_unpacked(path.stat().st_size, unpacked)
        if unpacked > limits.WORKBOOK_BYTES:
            raise Refused(f"the workbook unpacks to over {limits.WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")
        cells = 0
        for part in parts:
            with archive.open(part) as xml:
                cells += _grid_size(xml)
    if cells > limits.SHEET_CELLS:
        raise Refused(
            f"the sheets span {cells:,} cells, over the limit of {limits.SHEET_CELLS:,}. "
            "Clear any stray cell far from the table, or save it as CSV."
        )


def _grid_size(xml: IO[bytes]) -> int:
    height = width = 0
    tail = b""
    while chunk := xml.read(1 << 20):
        if found := FILLED_CELL.findall(tail + chunk):
            columns, rows = map(set, zip(*found, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *map(_column_number, columns))
        tail = chunk[-200:]
    return height * width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
