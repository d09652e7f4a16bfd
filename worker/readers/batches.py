"""Gathers accepted and rejected rows into Arrow tables, and refuses an input that is mostly rejects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers.arrays import arrow_array

BATCH_ROWS = 50_000
BATCH_CHARACTERS = 16_000_000
EXCERPT_CHARACTERS = 200
FEW_BLANKS = 10
REJECTED = pa.schema({"line": pa.int64(), "id": pa.string(), "cause": pa.string(), "excerpt": pa.string()})


class Batch(NamedTuple):
    items: pa.Table
    rejected: pa.Table


@dataclass(frozen=True)
class Rejection:
    line: int
    id: str | None
    cause: str
    cells: Sequence[Any]
    blank: bool = False

    def row(self) -> tuple[int, str | None, str, str]:
        shown = (str(cell)[:EXCERPT_CHARACTERS] for cell in self.cells if cell is not None and cell != "")
        excerpt = " | ".join(shown)[:EXCERPT_CHARACTERS].replace("\0", "")
        return self.line, self.id, self.cause, excerpt.encode(errors="replace").decode()


# An accepted row is its size in characters, then its values.
type Outcome = tuple[Any, ...] | Rejection


def batches(outcomes: Iterable[Outcome], schema: pa.Schema) -> Iterator[Batch]:
    values: list[Any] = []  # flat, as a list of rows would keep the garbage collector busy
    rejected: list[Any] = []
    rows = size = 0
    for outcome in outcomes:
        if isinstance(outcome, Rejection):
            rejected += outcome.row()
        else:
            size += outcome[0]
            values += outcome[1:]
        rows += 1
        if rows == BATCH_ROWS or size >= BATCH_CHARACTERS:
            yield Batch(_table(values, schema), _table(rejected, REJECTED))
            values, rejected, rows, size = [], [], 0, 0
    if rows:
        yield Batch(_table(values, schema), _table(rejected, REJECTED))


def unless_mostly_rejected(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    total = bad = blank = 0
    examples = []
    for outcome in outcomes:
        total += 1
        if isinstance(outcome, Rejection):
            bad += 1
            blank += outcome.blank
            if bad <= 3:
                examples.append(f"line {outcome.line}: {outcome.cause}")
        yield outcome
    if 2 * (bad - blank if blank <= FEW_BLANKS else bad) > total:
        raise Refused(
            f"{bad:,} of {total:,} rows were rejected, so nothing was loaded ({'; '.join(examples)}). "
            "Check the file and the columns chosen."
        )


def _table(values: list[Any], schema: pa.Schema) -> pa.Table:
    width = len(schema)
    columns = [arrow_array(values[index::width], field.type) for index, field in enumerate(schema)]
    return pa.Table.from_arrays(columns, schema=schema)
