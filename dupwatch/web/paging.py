"""Cuts a list into pages."""

from math import ceil
from typing import NamedTuple

PAGE_SIZE = 25


class Page(NamedTuple):
    number: int
    last: int

    @classmethod
    def of(cls, wanted: int, rows: int) -> Page:
        last = max(ceil(rows / PAGE_SIZE), 1)
        return cls(min(wanted, last), last)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * PAGE_SIZE, self.number * PAGE_SIZE)
