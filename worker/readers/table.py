"""The one shape that every format is read into."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Unreadable:
    """Stands for the cells of a row that could not be split into columns."""

    cause: str
    excerpt: str


type Row = tuple[int, Sequence[Any] | Unreadable]


@dataclass(frozen=True)
class Table:
    """`rows(columns)` gives each row's line and its cells in those columns. It may be called again."""

    names: list[str]
    rows: Callable[[Sequence[int]], Iterator[Row]]
