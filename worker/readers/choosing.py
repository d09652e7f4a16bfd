"""A table's columns while their roles are being chosen."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers.names import ABOUT_AN_ITEM, plain, words_of
from dupwatch.worker.readers.table import Table, Unreadable

SAMPLED_ROWS = 200
_SAMPLED_CHARACTERS = 1_000


class Header:
    def __init__(self, table: Table) -> None:
        self.table, self.names = table, table.names
        self.free = {index: plain(name) for index, name in enumerate(table.names)}

    def refusal(self, problem: str, fix: str) -> Refused:
        listed = ", ".join(repr(name[:40]) for name in self.names[:60])
        return Refused(f"{problem}. The columns are {listed}. {fix}.")

    def among(self, wanted: Collection[str]) -> list[int]:
        return [index for index, name in self.free.items() if name in wanted]

    def matching(self, pattern: re.Pattern[str]) -> list[int]:
        return [index for index, name in self.free.items() if pattern.fullmatch(name)]

    def unknown(self) -> list[int]:
        """The free columns whose names do not show them to be about an item, as `author` and `topic` do."""
        return [index for index in self.free if ABOUT_AN_ITEM.isdisjoint(words_of(self.names[index]))]

    def take(self, columns: list[int]) -> list[int]:
        """The keys nested in a column go with it."""
        nested = tuple(f"{self.names[index]}." for index in columns)
        self.free = {i: name for i, name in self.free.items() if not (i in columns or self.names[i].startswith(nested))}
        return columns

    def reserve(self, name: str | None) -> None:
        self.take(self._called(name) if name else [])

    def named(self, name: str, option: str) -> int:
        found = self._called(name)
        if plain(name) == "truegroup":
            raise Refused("true_group holds the answers of a benchmark, and is never read.")
        if len(found) != 1:
            problem = f"{len(found)} columns are" if found else "no column is"
            raise self.refusal(f"{problem} named {name!r}", f"Give {option} a name that occurs once")
        return self.take(found)[0]

    def choose(self, name: str | None, usual: Sequence[Collection[str]], option: str) -> int | None:
        if name is not None:
            return self.named(name, option) if name else None
        found = next(filter(None, map(self.among, usual)), [])
        if len(found) > 1:
            raise self.ambiguity(found, option)
        return self.take(found)[0] if found else None

    def ambiguity(self, found: list[int], option: str) -> Refused:
        rivals = " or ".join(repr(self.names[index]) for index in found)
        return self.refusal(f"it is not clear whether to read {rivals}", f"Choose with {option}")

    def sample(self, column: int) -> list[Any]:
        """The filled cells of the first rows. Rows are read only where names do not settle a choice."""
        cells = (row[column] for row in self._first_rows)
        return [cell for cell in cells if cell is not None and cell == cell and cell not in ("", [], {})]

    @cached_property
    def _first_rows(self) -> list[list[Any]]:
        rows = islice(self.table.rows(range(len(self.names))), SAMPLED_ROWS)
        return [list(map(_shortened, cells)) for _, cells in rows if not isinstance(cells, Unreadable)]

    def _called(self, name: str) -> list[int]:
        exact = [index for index, other in enumerate(self.names) if other.strip() == name.strip()]
        return exact or [index for index, other in enumerate(self.names) if plain(other) == plain(name)]


def _shortened(cell: Any) -> Any:
    return cell[:_SAMPLED_CHARACTERS].strip() if isinstance(cell, str) else cell


def mostly(facts: Sequence[Any]) -> bool:
    return 2 * sum(map(bool, facts)) > len(facts)


def is_phrase(cell: Any, words: int = 2) -> bool:
    """Whether it is running text, and so no code, date or person's name."""
    if not isinstance(cell, str) or 2 * sum(map(str.isalpha, cell)) <= len(cell):
        return False
    if sum(character >= "\u0e00" and character.isalpha() for character in cell) >= 2 * words:  # may have no spaces
        return True
    parts = cell.split()
    return len(parts) >= words and (len(parts) > 3 or not all(part[0].isupper() for part in parts))
