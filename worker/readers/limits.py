"""How large an input may be. docs/input.md states these."""

from dupwatch.worker.config.errors import Refused

TEXT_CHARACTERS = 1_000_000
KEY_BYTES = 1_000  # an id and a scope together fit in one PostgreSQL index entry
ROW_CHARACTERS = 16_000_000
COLUMNS = 20_000
BLANK_LINES = 2_000_000  # in a row; a spreadsheet can leave half as many
JSON_OBJECT_BYTES = 64_000_000
ANKI_FIELDS = 1_000
XML_DEPTH = 50
XML_ROW_ELEMENTS = 100_000
WORKBOOK_BYTES = 500_000_000
SHEET_CELLS = 20_000_000
ALWAYS_UNPACKED_BYTES = 100_000_000
PACKING_RATIO = 100


def check_unpacked(packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, PACKING_RATIO * packed):
        raise Refused(
            f"the file unpacks to over {ALWAYS_UNPACKED_BYTES // 10**6} MB and over {PACKING_RATIO} times "
            "its size, which is the limit. If it is sound, save it uncompressed."
        )


def row_too_long(line: int) -> Refused:
    return Refused(f"the row at line {line} is over the limit of {ROW_CHARACTERS:,} characters. Is a quote left open?")
