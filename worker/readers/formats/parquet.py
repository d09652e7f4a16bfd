"""A Parquet file, or a folder of parts as Spark writes it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, repeat
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import limits
from dupwatch.worker.readers.table import Row, Table

SPARK_NULL = "__HIVE_DEFAULT_PARTITION__"


def parquet_table(path: Path) -> Table:
    parts = _parts(path) if path.is_dir() else {path: {}}
    found: dict[str, None] = {}
    for part, partition in parts.items():
        with _opened(part) as file:
            found.update(dict.fromkeys([*file.schema_arrow.names, *partition]))
    names = list(found)

    def rows(columns: Sequence[int]) -> Iterator[Row]:
        wanted, lines = [names[column] for column in columns], count(1)
        for part, partition in parts.items():
            with _opened(part) as file:
                stored = [name for name in file.schema_arrow.names if name in wanted]
                for batch in file.iter_batches(_batch_rows(file, part), columns=stored, use_threads=False):
                    cells = [
                        _values(batch[name]) if name in stored else repeat(partition.get(name), len(batch))
                        for name in wanted
                    ]
                    for row in zip(*cells, strict=True):
                        yield next(lines), row

    return Table(names, rows)


def _parts(folder: Path) -> dict[Path, dict[str, str | None]]:
    """Each part, with the column values that its folders stand for."""
    if (folder / "_temporary").exists():
        raise Refused("the folder holds _temporary: the job that writes it has not finished.")
    if (folder / "_delta_log").exists():
        raise Refused("the folder is a Delta table, whose parts include deleted rows. Write it as Parquet.")
    parts = {}
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        hidden = any(step.startswith(("_", ".")) and "=" not in step for step in steps)
        if path.is_file() and not hidden and path.suffix.lower() in (".parquet", ".parq", ".pq", ""):
            pairs = (step.split("=", 1) for step in steps[:-1] if "=" in step)
            parts[path] = {unquote(key): None if value == SPARK_NULL else unquote(value) for key, value in pairs}
    if not parts:
        raise Refused("the folder holds no Parquet parts. Name a file, or a folder that Spark wrote as Parquet.")
    return parts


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
