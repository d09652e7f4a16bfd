"""Pairs of texts or of item ids, to learn from or to score."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers import names as usual
from dupwatch.worker.readers import values
from dupwatch.worker.readers.batches import Batch, Outcome, Rejection, batches, unless_mostly_rejected
from dupwatch.worker.readers.choosing import Header
from dupwatch.worker.readers.columns import id_columns
from dupwatch.worker.readers.files import open_table
from dupwatch.worker.readers.table import Table, Unreadable
from dupwatch.worker.readers.values import BadValue, Blank, as_joined_key, as_key, as_label, as_text, is_blank

PAIRS = pa.schema({"line": pa.int64(), "left": pa.string(), "right": pa.string(), "is_duplicate": pa.bool_()})
NO_LINK = frozenset(("", "null", "none", "nan", "na", "n/a", "<na>", "\\n", "-"))
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}", re.DOTALL)
_SPACED_IDS = re.compile(r"\S*\d( +\S*\d)+")


@dataclass(frozen=True)
class PairColumns:
    kind: str
    left: list[int]  # several for a key of several columns
    right: list[int]  # several where a tracker gives each link a column
    is_history: bool = False


class PairStream:
    """Gives batches whose `items` are pairs. Unlabelled, every row comes through or the file is refused.

    If it is `directed`, as a history of closed duplicates is, the right item of a pair is the one that was kept.
    """

    def __init__(self, table: Table, options: ReadOptions, labelled: bool) -> None:
        header = Header(table)
        self._sides = sides = _sides(header, options) if table.names else PairColumns("texts", [], [])
        self._label = _label(header, sides, options) if table.names and labelled else []
        self.kind, self.directed = sides.kind, sides.is_history
        self.table = table
        self.wanted = sides.left + sides.right + self._label
        self._labelled = labelled

    def __iter__(self) -> Iterator[Batch]:
        return batches(unless_mostly_rejected(self._outcomes()), PAIRS)

    def _outcomes(self) -> Iterator[Outcome]:
        for line, cells in self.table.rows(self.wanted):
            try:
                if isinstance(cells, Unreadable):
                    raise BadValue(cells.cause)
                for pair in self._pairs(cells):
                    yield len(pair[0]) + len(pair[1]), line, *pair
            except BadValue as fault:
                if not self._labelled:
                    raise Refused(f"line {line} cannot be scored: {fault}.") from None
                shown = [cells.excerpt] if isinstance(cells, Unreadable) else cells
                yield Rejection(line, None, str(fault), shown, isinstance(fault, Blank))

    def _pairs(self, cells: Sequence[Any]) -> list[tuple[str, str, bool | None]]:
        if self.directed and self._labelled:
            left, rights = self._links(cells)
        else:
            read = as_text if self.kind == "texts" else as_key
            left, right = ("" if is_blank(side) else side for side in map(read, cells[:2]))
            if not self._labelled:
                return [(left, right, None)]
            rights = [right] if right else []
        if left and rights:
            return [(left, right, as_label(cells[-1]) if self._label else True) for right in rights]
        # A history may also list the items that were never closed as duplicates.
        if values.is_empty_row(cells) or (self.kind == "ids" and left and not self._label):
            return []
        raise Blank("blank text" if self.kind == "texts" else "blank id")

    def _links(self, cells: Sequence[Any]) -> tuple[str, list[str]]:
        width = len(self._sides.left)
        own = as_key(cells[0]) if width == 1 else as_joined_key(cells[:width])
        others = [other for cell in cells[width : width + len(self._sides.right)] for other in _listed_ids(cell, own)]
        if width > 1:  # `7` is in the row's own repository.
            shared = cells[: width - 1]
            others = [other if values.KEY_SEPARATOR in other else as_joined_key([*shared, other]) for other in others]
        return own, others


def _listed_ids(cell: Any, own: str) -> list[str]:
    """A mark that the row's own id holds is part of the ids, and separates nothing."""
    if isinstance(cell, str):
        text = cell.strip()
        if (inner := _BRACKETED.fullmatch(text)) and not _BRACKETED.fullmatch(own):
            text = re.sub("[\"']", "", inner[1] or inner[2] or "")
        marks = [mark for mark in ";,|\n" + (" " if _SPACED_IDS.fullmatch(text) else "") if mark not in own]
        cell = re.split(f"[{''.join(marks)}]", text) if marks else [text]
    keys = map(as_key, cell if isinstance(cell, list | tuple) else [cell])
    return [key for key in keys if key.casefold() not in NO_LINK and not is_blank(key)]


def _sides(header: Header, options: ReadOptions) -> PairColumns:
    if options.text_columns:
        if len(options.text_columns) != 2:
            raise Refused("pairs need --text-column twice, once for each side.")
        return PairColumns("texts", *([header.named(name, "--text-column")] for name in options.text_columns))  # type: ignore[arg-type]
    if not options.duplicate_of_column:
        for kind, pairs in (("texts", usual.TEXT_PAIRS), ("ids", usual.ID_PAIRS)):
            for first, second in pairs:
                present = [name for name in (first, second) if header.among({name})]
                # With one text missing, Quora's qid1 and qid2 must not pass for ids of items.
                if len(present) == 2 or (present and first == "question1"):
                    left, right = (header.named(name, "--text-column") for name in (first, second))
                    return PairColumns(kind, [left], [right])
    originals = _link_columns(header, options.duplicate_of_column)
    if not (originals and (item := id_columns(header, options))):
        raise header.refusal(
            "no columns have the usual names for a pair (question1 and question2, or id and duplicate_of)",
            "Name texts with --text-column twice, or ids with --id-column and --duplicate-of-column",
        )
    return PairColumns("ids", item, originals, is_history=True)


def _link_columns(header: Header, name: str | None) -> list[int]:
    sets = usual.DUPLICATE_OF if name is None else [{usual.plain(name)}]
    found = next(filter(None, map(header.among, sets)), [])
    if len(found) > 1 and len({header.names[column] for column in found}) == 1:
        return header.take(found)
    if name is None and found and header.free[found[0]] in ("duplicate", "duplicates"):
        cells = {as_text(cell).casefold().removesuffix(".0") for cell in header.sample(found[0])} - NO_LINK
        if "0" in cells or cells & (values.LABELS.keys() - {"1"}):  # Marks or counts, and no ids.
            return []
    column = header.choose(name, usual.DUPLICATE_OF, "--duplicate-of-column")
    return [] if column is None else [column]


def _label(header: Header, sides: PairColumns, options: ReadOptions) -> list[int]:
    label = header.choose(options.label_column, usual.LABELS, "--label-column")
    all_duplicates = options.label_column == "" or sides.is_history or (sides.kind == "ids" and len(header.names) == 2)
    if label is None and not all_duplicates:
        raise header.refusal(
            "no column is named is_duplicate or label",
            'Name it with --label-column, or say that every pair is a duplicate with --label-column ""',
        )
    return [] if label is None else [label]


def read_pairs(path: str, options: ReadOptions, labelled: bool) -> PairStream:
    return PairStream(open_table(path, options), options, labelled)
