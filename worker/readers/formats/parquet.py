"""A Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.table import Row, Table


def parquet_table(path: Path) -> Table:
    with _opened(path) as file:
        types = {column.name: column.type for column in file.schema_arrow}
    names = list(types)

    def rows(columns: Sequence[int]) -> Iterator[Row]:
        wanted = [names[column] for column in columns]
        with _opened(path) as file:
            stored = [name for name in names if name in wanted]
            batches = file.iter_batches(_batch_rows(file, path), columns=stored, use_threads=False)
            cells = (zip(*(_values(batch[name]) for name in wanted), strict=True) for batch in batches)
            yield from enumerate(chain.from_iterable(cells), 1)

    return Table(names, rows, types=types)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise Refused(f"{path.name} is truncated, damaged or not Parquet: {error}") from None


def _batch_rows(file: pq.ParquetFile, path: Path) -> int:
    packed = path.stat().st_size
    unpacked = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    limits.check_unpacked(packed, unpacked)
    # One huge value can stand for every row of a small file, and is copied for each when read.
    return 4 if unpacked > max(10 * packed, limits.TEXT_CHARACTERS) else 256


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"), safe=False)  # UTC, without the zone
    return column.to_pylist()
