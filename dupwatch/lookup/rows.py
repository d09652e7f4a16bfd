"""A user's own rows: their cells as they were typed, and the item that each was read as."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dupwatch.lookup.exporting import Column
from dupwatch.worker.items.loading import incoming_rows
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.readers.table import Table, Unreadable


class Entry(NamedTuple):
    id: str
    text: str
    scope: str
    created_at: datetime | None


class Entries(NamedTuple):
    """By line. A row with no cell filled may be in none of these."""

    accepted: dict[int, Entry]
    rejected: dict[int, str]  # The reason to give.
    repeated: dict[int, str]  # The id. An earlier row has the same, with the same text.

    @classmethod
    def of(cls, stream: ItemStream) -> Entries:
        entries = cls({}, {}, stream.repeats)
        for batch in stream:
            for line, row in zip(batch.items["line"].to_pylist(), incoming_rows(batch.items), strict=True):
                entries.accepted[line] = Entry(row.id, row.text, row.scope, row.created_at)
            entries.rejected.update((row["line"], f"rejected: {row['cause']}") for row in batch.rejected.to_pylist())
        return entries

    def lines_by_id(self) -> dict[str, int]:
        return {entry.id: line for line, entry in self.accepted.items()}


class OwnRows:
    """Every row of a table, rejected or not, with every column."""

    def __init__(self, table: Table, text_column: int = 0) -> None:
        """A row that has no cells to give, such as a line of broken JSON, goes whole into `text_column`."""
        self._table, self._text_column = table, text_column
        self.places = _own_places(table)
        self.columns = [_column(table, table.names[place]) for place in self.places]

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        types = [column.type for column in self.columns]
        for line, cells in self._table.rows(self.places):
            if isinstance(cells, Unreadable):
                yield line, self._salvaged(cells)
            else:
                yield line, list(cells if self._table.is_csv else map(_as_shown, cells, types, strict=True))

    def _salvaged(self, row: Unreadable) -> list[Any]:
        width = len(self.places)
        if not row.cells:
            return [row.excerpt.rstrip("\r\n") if place == self._text_column else None for place in self.places]
        cells = [*row.cells, *[""] * (width - len(row.cells))]
        return [*cells[: width - 1], ",".join(cells[width - 1 :])]


def own_rows(stream: ItemStream) -> OwnRows:
    names = stream.table.names
    return OwnRows(stream.table, next((names.index(name) for name in stream.columns.get("title", ())), 0))


def added_columns(types: Mapping[str, pa.DataType], taken: Collection[Any]) -> list[Column]:
    """The user's columns keep their names."""
    return [Column(unused(name, taken, "dupwatch_"), kind) for name, kind in types.items()]


def unused(name: str, taken: Collection[Any], prefix: str) -> str:
    return unused(prefix + name, taken, prefix) if name in taken else name


def _column(table: Table, name: str) -> Column:
    return Column(name, pa.string() if table.is_csv else table.types.get(name), table.is_csv)


def _own_places(table: Table) -> Sequence[int]:
    """Less the columns such as `fields.summary`, which only point into a nested object that is a column too."""
    names = table.names
    parents = [place for place, name in enumerate(names) if any(other.startswith(f"{name}.") for other in names)]
    inner: set[str] = set()
    for _, cells in table.rows(parents) if parents and not table.is_csv else ():
        for place, cell in () if isinstance(cells, Unreadable) else zip(parents, cells, strict=True):
            inner.update(f"{names[place]}.{key}" for key in (cell if isinstance(cell, dict) else ()))
    return [place for place, name in enumerate(names) if name not in inner]


def _as_shown(cell: Any, kind: pa.DataType | None) -> Any:
    """A workbook holds 7 as 7.0, and a float of 32 bits holds 0.1 as 0.10000000149."""
    if type(cell) is not float:
        return cell
    if kind is not None:
        return float(str(np.float32(cell))) if pa.types.is_float32(kind) else cell
    return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
