"""A folder of parts as Spark writes it, in Parquet, CSV or JSON."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers.table import Row, Table, Unreadable

PARQUET = (".parquet", ".parq", ".pq", "")
SPARK_NULL = "__HIVE_DEFAULT_PARTITION__"
# Only their logs say which of their files, and which rows in those, are current.
TABLE_MARKS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie*": "a Hudi",
    "schema/schema-0": "a Paimon",
}


def folder_table(folder: Path, open_text: Callable[[Path], Table]) -> Table:
    from dupwatch.worker.readers.formats.parquet import parquet_table

    parts = [
        ((parquet_table if path.suffix.lower() in PARQUET else open_text)(path), partition)
        for path, partition in _parts(folder).items()
    ]
    names = list(dict.fromkeys(name for part, partition in parts for name in (*part.names, *partition)))

    def rows(columns: Sequence[int]) -> Iterator[Row]:
        wanted, lines = [names[column] for column in columns], count(1)
        for part, partition in parts:
            stored = [name for name in wanted if name in part.names]
            for _, cells in part.rows([part.names.index(name) for name in stored] or [0]):
                if stored != wanted and not isinstance(cells, Unreadable):
                    row = partition | dict(zip(stored, cells, strict=False))
                    cells = [row.get(name) for name in wanted]
                yield next(lines), cells

    types = {name: kind for part, _ in reversed(parts) for name, kind in part.types.items()}
    return Table(names, rows, types=types)


def _parts(folder: Path) -> dict[Path, dict[str, str | None]]:
    """Each part, with the column values that its folders stand for."""
    if (folder / "_temporary").exists():
        raise Refused("the folder holds _temporary: the job that writes it has not finished.")
    _refuse_logged_table(folder.resolve())
    parquet, text = {}, {}
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(step.startswith(("_", ".")) and "=" not in step for step in steps):
            pairs = (step.split("=", 1) for step in steps[:-1] if "=" in step)
            partition = {unquote(key): None if value == SPARK_NULL else unquote(value) for key, value in pairs}
            if path.suffix.lower() in PARQUET:
                parquet[path] = partition
            elif path.name.startswith("part-") and path.stat().st_size:
                text[path] = partition
    if not (parquet or text):
        raise Refused("the folder holds no Parquet parts. Name a file, or a folder that Spark wrote.")
    return parquet or text


def _refuse_logged_table(folder: Path) -> None:
    """Also one that the folder holds, or whose data or partition it is."""
    around = [folder]
    while around[-1].name == "data" or "=" in around[-1].name:
        around.append(around[-1].parent)
    for mark, kind in TABLE_MARKS.items():
        if any(folder.rglob(mark)) or any(any(outer.glob(mark)) for outer in around):
            raise Refused(
                f"the folder has the files of {kind} table, which include deleted and superseded rows."
                " Read the table with Spark, and write it as Parquet."
            )
