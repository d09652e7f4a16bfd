"""Pairs of texts or of item ids, to learn from or to score."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.batches import Batch, Outcome, Rejection, batches, unless_mostly_rejected
from dupwatch.worker.readers.columns import PairColumns, pair_columns
from dupwatch.worker.readers.files import open_table
from dupwatch.worker.readers.table import Table, Unreadable
from dupwatch.worker.readers.values import BadValue, Blank, as_key, as_label, as_text, is_blank, is_empty_row

PAIRS = pa.schema({"line": pa.int64(), "left": pa.string(), "right": pa.string(), "is_duplicate": pa.bool_()})


class PairStream:
    """Gives batches whose `items` are pairs. Unlabelled, every row comes through or the file is refused."""

    def __init__(self, table: Table, options: ReadOptions, labelled: bool) -> None:
        chosen = pair_columns(table.names, options, labelled) if table.names else PairColumns("texts", 0, 0, None)
        self.kind = chosen.kind
        self._wanted = [at for at in (chosen.left, chosen.right, chosen.label) if table.names and at is not None]
        self._table = table
        self._labelled = labelled

    def __iter__(self) -> Iterator[Batch]:
        return batches(unless_mostly_rejected(self._outcomes()), PAIRS)

    def _outcomes(self) -> Iterator[Outcome]:
        for line, cells in self._table.rows(self._wanted):
            try:
                if isinstance(cells, Unreadable):
                    raise BadValue(cells.cause)
                if pair := self._pair(cells):
                    yield len(pair[0]) + len(pair[1]), line, *pair
            except BadValue as fault:
                if not self._labelled:
                    raise Refused(f"line {line} cannot be scored: {fault}.") from None
                shown = [cells.excerpt] if isinstance(cells, Unreadable) else cells
                yield Rejection(line, None, str(fault), shown, isinstance(fault, Blank))

    def _pair(self, cells: Sequence[Any]) -> tuple[str, str, bool | None] | None:
        read = as_text if self.kind == "texts" else as_key
        left, right = ("" if is_blank(side) else side for side in map(read, cells[:2]))
        if not self._labelled:
            return left, right, None
        has_label = len(cells) == 3
        if left and right:
            return left, right, as_label(cells[2]) if has_label else True
        # A history may also list the items that were never closed as duplicates.
        if is_empty_row(cells) or (self.kind == "ids" and left and not has_label):
            return None
        raise Blank("blank text" if self.kind == "texts" else "blank id")


def read_pairs(path: str, options: ReadOptions, labelled: bool) -> PairStream:
    return PairStream(open_table(path, options), options, labelled)
