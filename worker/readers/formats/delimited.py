"""CSV, TSV and plain text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from statistics import mode

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats.header import SEARCHED_ROWS, count_known, find_header, header_names, numbered
from dupwatch.worker.readers.formats.lines import TextFile, cut_short
from dupwatch.worker.readers.table import Row, Table, Unreadable

# Under a header of one name, a comma is part of the text.
NO_SEPARATOR = "\uffff"
SEPARATORS = (NO_SEPARATOR, ",", "\t", ";", "|")
_CODE = re.compile(r"\S*\d\S*( \d\S*)?")
_LONGEST_CODE = 100
_ESCAPE = re.compile(r'\\(["\\])')


@dataclass(frozen=True)
class Layout:
    separator: str
    padded: bool  # a space follows each separator
    header_line: int
    names: list[str]
    known: int
    regular: bool  # its first lines all have the same few fields
    quoted_lines: set[int]  # those that go on with a text of several lines


def find_layout(file: TextFile, known: Collection[str]) -> Layout:
    lines = list(islice(io.StringIO(file.start(), newline=""), SEARCHED_ROWS))
    csv.field_size_limit(2 * limits.ROW_CHARACTERS)
    layouts = [layout for separator in SEPARATORS if (layout := _layout(lines, separator, known))]
    if not layouts:
        raise Refused("the file is empty, or starts with blank lines only: it has no header row.")
    # A table pasted into a ticket is not the file's header.
    quoted = set().union(*(layout.quoted_lines for layout in layouts if layout.known))
    layouts = [layout for layout in layouts if layout.header_line not in quoted] or layouts
    return max(layouts, key=lambda it: (it.known, it.regular, -it.header_line, len(it.names)))


def headerless_layout(file: TextFile) -> Layout:
    """The separator is the one that gives most of the first rows the same number of fields."""
    lines = list(islice(io.StringIO(file.start(), newline=""), SEARCHED_ROWS))
    csv.field_size_limit(2 * limits.ROW_CHARACTERS)
    best, found = (0, False, 0), (NO_SEPARATOR, 1)
    for separator in SEPARATORS[1:]:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator) if "".join(row).strip()]
        width = mode(widths or [1])
        merit = (widths.count(width), separator == "\t", width)
        if width > 1 and 2 * merit[0] > len(widths) and merit > best:
            best, found = merit, (separator, width)
    return Layout(found[0], False, 0, numbered(found[1]), 0, True, set())


def delimited_table(file: TextFile, layout: Layout, quoting: str | None) -> Table:
    table = Table(layout.names, partial(_rows, file, layout, quoting), is_csv=layout.separator != "\t")
    if quoting == "backslash" or (quoting is None and _escapes_with_backslash(file, layout)):
        as_standard = replace(table, rows=partial(_rows, file, layout, None))
        return replace(table, rows=partial(_rows, file, layout, "backslash"), formerly=as_standard)
    return table


def _escapes_with_backslash(file: TextFile, layout: Layout) -> bool:
    """A standard file may hold a backslash before a quote too, so the reading with fewer broken rows wins."""
    with file.open() as stream:
        if not any('\\"' in chunk for chunk in iter(lambda: stream.read(1 << 20) + stream.readline(1 << 20), "")):
            return False

    def faults(lines: Iterable[str]) -> int:
        reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=layout.padded, strict=True)
        found = 0
        while True:
            try:
                for row in reader:
                    found += bool(row) and len(row) != len(layout.names)
                return found
            except csv.Error:
                found += 1

    standard = faults(file.lines())
    return standard > 0 and faults(_with_doubled_quotes(file.lines(), layout.separator)) < standard


def _with_doubled_quotes(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Spark escapes only within quotes. The parser's own `escapechar` would also strip a bare `C:\\dir`."""
    quoted = re.compile(rf'(?<![^{re.escape(separator)}])"((?:[^"\\]++|\\.?|"")*+)("?)', re.DOTALL)
    is_open = False

    def standard(field: re.Match[str]) -> str:
        nonlocal is_open
        is_open = not field[2]
        return '"' + _ESCAPE.sub(lambda found: '""' if found[1] == '"' else "\\", field[1]) + field[2]

    for line in lines:
        yield quoted.sub(standard, f'"{line}')[1:] if is_open else quoted.sub(standard, line)


def line_table(file: TextFile) -> Table:
    def rows(columns: Sequence[int]) -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            yield number, [line.rstrip("\r\n")] * len(columns)

    return Table(["text"], rows)


def _layout(lines: list[str], separator: str, known: Collection[str]) -> Layout | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ended = [(reader.line_num, row) for row in reader]
    rows = [row for _, row in ended]
    index = find_header(rows, known)
    if index is None:
        return None
    line, header = ended[index]
    regular = len(header) > 1 and {len(row) for row in rows[index + 1 :] if row} == {len(header)}
    quoted = set(range(line + 1, len(lines) + 1)) - {end + 1 for end, _ in ended}
    padded = f"{separator} " in lines[line - 1]
    return Layout(separator, padded, line, header_names(header), count_known(header, known), regular, quoted)


class _Feed:
    """Hands lines to the CSV parser, keeping those of the row so far and their size."""

    def __init__(self, file: TextFile, skipped: int) -> None:
        self.lines = islice(file.lines(), skipped, None)
        self.last = ""
        self.earlier: list[str] = []
        self.row_size = 0
        self.row_line = skipped + 1

    def __iter__(self) -> Iterator[str]:
        for line in self.lines:
            if self.row_size:
                self.earlier.append(self.last)
            self.last = line
            self.row_size += len(line)
            if self.row_size > limits.ROW_CHARACTERS:
                raise limits.row_too_long(self.row_line)
            yield line


def _rows(file: TextFile, layout: Layout, quoting: str | None, columns: Sequence[int]) -> Iterator[Row]:
    feed = _Feed(file, layout.header_line)
    reader = csv.reader(
        _with_doubled_quotes(feed, layout.separator) if quoting == "backslash" else feed,
        delimiter=layout.separator,
        skipinitialspace=layout.padded,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        strict=True,
    )
    width = len(layout.names)
    while True:
        line = feed.row_line
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if feed.row_size > len(feed.last) or "end of data" in str(error):
                raise Refused(
                    f"a quote in the row at line {line} is never closed. Close it, or if the file is "
                    "truncated, export it again. If its quotes are only text, give --quoting none."
                ) from None
            # As in `"Save" is grey`, from a writer that quotes nothing.
            cells = feed.last.rstrip("\r\n").split(layout.separator)
        if feed.earlier:
            if quoting is None and _are_rows([*feed.earlier, feed.last], layout):
                raise Refused(
                    f"a quote at line {line} runs on to line {line + len(feed.earlier)}, over lines that"
                    " look like rows. Give --quoting none if they are rows, or --quoting standard if they"
                    " are one text."
                )
            feed.earlier.clear()
        feed.row_size, feed.row_line = 0, layout.header_line + reader.line_num + 1
        if len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
            # Files that were joined end to end repeat their header.
            if cells[-1] != layout.names[-1] or width == 1 or [cells[0].lstrip("\ufeff"), *cells[1:]] != layout.names:
                yield line, [cells[column] for column in columns]
        elif "".join(cells).strip("\0\x1a \t\xa0"):
            if len(cells) < width and not feed.last.endswith(("\n", "\r")):
                raise cut_short(line)
            cause = f"{len(cells)} fields where the header has {width}"
            yield line, Unreadable(cause, layout.separator.join(cells[:50]), cells)


def _are_rows(lines: list[str], layout: Layout) -> bool:
    """Whether each line of a quoted row would be a row of its own, but for a stray quote."""
    separator, width = layout.separator, len(layout.names)
    if width == 1 or not all(line.count(separator) >= width - 1 or line.isspace() for line in lines):
        return False
    rows = [line.rstrip("\r\n").split(separator) for line in lines if not line.isspace()]
    # Ids and dates keep their form from row to row. A text may hold separators, so both ends are tried.
    codes = [[_code_form(row[place]) for row in rows] for place in range(-width, width)]
    if codes := [forms for forms in codes if forms[0]]:
        return any(len(set(forms)) == 1 for forms in codes)
    is_prose = not layout.padded and any(f"{separator} " in line for line in lines)
    return not is_prose and all(len(row) == width and row[0] and row[-1] for row in rows)


def _code_form(cell: str) -> str:
    """`Q-7` and `Q-12` have one form. Words have none."""
    cell = cell.strip(' "')
    is_code = len(cell) <= _LONGEST_CODE and _CODE.fullmatch(cell)
    return re.sub(r"\w+", "0", cell) if is_code else ""
