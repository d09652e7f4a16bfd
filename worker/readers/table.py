"""The one shape that every format is read into."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Unreadable:
    """Stands for the cells of a row that could not be split into columns."""

    cause: str
    excerpt: str
    cells: Sequence[str] = ()  # if it has too many or too few


class Number(str):
    """A JSON number, as it was typed."""

    __slots__ = ()


type Row = tuple[int, Sequence[Any] | Unreadable]


@dataclass(frozen=True)
class Table:
    """`rows(columns)` gives each row's line, always rising, and its cells in those columns. It may be called again."""

    names: list[str]
    rows: Callable[[Sequence[int]], Iterator[Row]]
    is_csv: bool = False
    types: Mapping[str, Any] = field(default_factory=dict)  # Arrow's, where the format has types
    # A format that knows its own fields names them, so that nothing is guessed.
    texts: Sequence[str] = ()
    options: Sequence[str] = ()
    # The same file as version 0.1.0 split it, where that differs. Stores still hold items that were read so.
    formerly: Table | None = None
