"""Formats that dupwatch does not read. Taken one item a line, they would load as nonsense."""

import re

from dupwatch.worker.config.errors import Refused

_SIGNATURES = {
    b"%PDF-": "a PDF document",
    b"SQLite format 3": "a SQLite database (give it as sqlite:///PATH, with --query)",
    b"Obj\x01": "Avro",
    b"ORC\n": "ORC",
    b"ORC\x11": "ORC",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"PGDMP": "a PostgreSQL dump",
}
_STARTS = {
    r"\A\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body|meta|table)[\s>][^\n]*\s*<": "HTML",
    r"\A\{\\rtf": "RTF",
    r"\A(%.*\n\s*+)*+\\document(class|style)": "LaTeX",
    r"\A(--\s+)+(MySQL|MariaDB|PostgreSQL database) dump|\APRAGMA foreign_keys=|\ACREATE TABLE .*\(\s*$": "a SQL dump",
    r"\AFrom \S+ .*\d{4}\s+[\w-]+: ": "a mailbox",
    r"\A(%YAML|(---\s+|\w+:\s+)?- \w+: .*\n +\w+:)": "YAML",
    r"\A(//.*\n\s*+)*+(\$CATEGORY:|::[^:\n]*::"
    r"|[^{}\n]++\s*\{\s*+([=~][^{}]*+|T|F|TRUE|FALSE)\}.*\n\s*\n)": "Moodle's GIFT",
}
_EXTENSIONS = {".htm": "HTML", ".html": "HTML", ".yml": "YAML", ".md": "Markdown", ".gift": "Moodle's GIFT"}
_LOOKED_AT = 2_000


def refuse_by_signature(signature: bytes) -> None:
    for start, name in _SIGNATURES.items():
        if signature.startswith(start):
            raise _unknown(name, "")


def refuse_by_start(text: str) -> None:
    for pattern, name in _STARTS.items():
        if re.match(pattern, text[:_LOOKED_AT].replace("\r\n", "\n"), re.IGNORECASE | re.MULTILINE):
            raise _unknown(name, " If each line is an item, give --format txt.")


def unknown_extension(extension: str) -> Refused:
    name = _EXTENSIONS.get(extension, extension[1:].upper())
    return _unknown(f"{name} ({extension})", " If it is CSV, or each line is an item, give --format csv or txt.")


def _unknown(name: str, advice: str) -> Refused:
    return Refused(
        f"the file is {name}, a format that dupwatch does not read."
        f" Export it as CSV, JSON, xlsx, Parquet or Moodle XML.{advice}"
    )
