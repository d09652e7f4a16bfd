"""XML with one element a row, read as a stream."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.formats.lines import TextFile
from dupwatch.worker.readers.formats.records import Records, record_table
from dupwatch.worker.readers.table import Table

CHUNK_CHARACTERS = 1 << 16
_STACK_EXCHANGE_QUESTION = "1"


class Located(Element):
    line = 0


class Document:
    """Gives the children of the root one at a time. Namespaces are dropped."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.root = ""

    def __iter__(self) -> Iterator[Located]:
        parser, builder = expat.ParserCreate(), TreeBuilder()
        done: list[Any] = []
        depth = elements = size = line = 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth, elements, builder
            depth, elements = depth + 1, elements + 1
            if depth == 1:
                self.root = tag.rpartition(":")[2]
                return
            if depth == 2:
                builder, elements = TreeBuilder(Located), 1
                parser.CharacterDataHandler = builder.data
            if depth > limits.XML_DEPTH or elements > limits.XML_ROW_ELEMENTS:
                raise Refused(
                    f"the XML at line {parser.CurrentLineNumber} is nested over {limits.XML_DEPTH} deep, or has"
                    f" over {limits.XML_ROW_ELEMENTS:,} elements in one row, which are the limits."
                )
            builder.start(tag.rpartition(":")[2], attributes).line = parser.CurrentLineNumber  # type: ignore[attr-defined]

        def end(tag: str) -> None:
            nonlocal depth, line
            depth -= 1
            if depth:
                element: Any = builder.end(tag.rpartition(":")[2])
            if depth == 1:
                line = element.line = max(element.line, line + 1)  # Rows may share a line.
                done.append(element)
                parser.CharacterDataHandler = None

        def refuse_entity(name: str, *_: Any) -> NoReturn:
            raise Refused(f"the XML has an entity of its own, &{name};. dupwatch neither expands nor fetches entities.")

        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
        with self._file.open() as stream:
            try:
                while chunk := stream.read(CHUNK_CHARACTERS):
                    parser.Parse(chunk)
                    size = 0 if done else size + len(chunk)
                    if size > limits.ROW_CHARACTERS:
                        raise limits.row_too_long(parser.CurrentLineNumber)
                    yield from done
                    done.clear()
                parser.Parse("", True)
            except expat.ExpatError as error:
                raise Refused(
                    f"the XML is truncated or not well formed: {error}. If it is plain text, give --format txt."
                ) from None
        yield from done


def xml_table(file: TextFile) -> Table:
    document = Document(file)
    first = next(iter(document), None)
    if document.root == "quiz" and (first is None or "type" in first.attrib):
        from dupwatch.worker.readers.formats.moodle import moodle_table

        return moodle_table(document)

    def records() -> Records:
        for row in document:
            if first is None or row.tag != first.tag:
                raise _not_rows(document, row)
            # Stack Exchange keeps its answers and tag descriptions in the same file.
            if row.get("PostTypeId", _STACK_EXCHANGE_QUESTION) == _STACK_EXCHANGE_QUESTION:
                yield row.line, _record(document, row)

    table = record_table(records)
    if first is not None and not table.names:
        raise _not_rows(document, first)
    return table


def _record(document: Document, row: Located) -> dict[str, Any]:
    fields = defaultdict(list)
    for child in row:
        # MySQL's client writes <field name="id">.
        fields[child.get("name", child.tag) if child.tag in ("field", "column") else child.tag].append(child)
        if child.attrib.keys() - {"name"} and not (len(child) or child.text or _is_null(child)):
            raise _not_rows(document, row)
    record: dict[str, Any] = dict(row.attrib)
    for name, children in fields.items():
        cells = [_cell(document, row, child) for child in children]
        record[name] = cells if len(cells) > 1 else cells[0]
        if len(cells) > 1 and name in ("option", "choice", "answer"):
            record[f"{name}s"] = record.pop(name)
    if (row.text or "").strip():
        record.setdefault("text", _text(row))
    return record


def _cell(document: Document, row: Located, element: Element) -> str | list[str]:
    """A text, or a list of texts. Anything deeper is the structure of a format that is not known."""
    if not len(element) or (element.text or "").strip():
        return _text(element)
    if len({child.tag for child in element}) > 1 or any(len(c) and not (c.text or "").strip() for c in element):
        raise _not_rows(document, row)
    return [_text(child) for child in element]


def _is_null(element: Element) -> bool:
    return any(name.endswith(("nil", "type")) for name in element.attrib)


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()


def _not_rows(document: Document, row: Located) -> Refused:
    return Refused(
        f"the file is XML of a kind that dupwatch does not read (<{document.root}>, with <{row.tag}> at line"
        f" {row.line}). It reads Moodle XML, and XML with one flat element a row. Export it as one of those, or as CSV."
    )
