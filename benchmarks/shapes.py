"""Times large inputs of awkward shapes.

    python -m benchmarks.shapes DATA_FOLDER [ingest copies scopes]

`ingest` loads pool_items as CSV into both databases, `copies` runs on identical rows, and `scopes` on the
same items in one scope and in scopes of ten. Each result is a line of JSON.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.install import Install, Result
from tests.support.servers import Postgres


def ingest(pool: pd.DataFrame, folder: Path) -> Iterator[Result]:
    pool.to_csv(folder / "pool.csv", index=False)
    postgres = Postgres()
    try:
        for database, url in ("SQLite", ""), ("PostgreSQL", postgres.new_database()):
            os.environ["DUPWATCH_DATABASE_URL"] = url
            for load in "first", "again":
                cost = Install(folder).timed("ingest", "pool.csv")
                yield {"database": database, "load": load, "rows_per_second": len(pool) / cost["seconds"], **cost}
    finally:
        del os.environ["DUPWATCH_DATABASE_URL"]
        postgres.remove()


def copies(pool: pd.DataFrame, folder: Path) -> Iterator[Result]:
    for rows in 10_000, 100_000:
        install = Install(folder / str(rows))
        yield install.timed("run", install.file(pd.DataFrame({"id": range(rows), "text": pool.text[0]})))


def scopes(pool: pd.DataFrame, folder: Path) -> Iterator[Result]:
    for name, scope in ("one", ""), ("of ten", (np.arange(len(pool)) // 10).astype(str)):
        install = Install(folder / name)
        yield {"scopes": name, **install.timed("run", install.file(pool.assign(scope=scope)), "--encoder", "fast")}


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (ingest, copies, scopes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=benchmarks)
    options = parser.parse_args()
    pool = pd.read_parquet(options.data / "pool_items.parquet")
    for name in options.benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            for result in benchmarks[name](pool, Path(folder)):
                result.pop("ingest", None)
                print(json.dumps({"benchmark": name, **result}), flush=True)


if __name__ == "__main__":
    main()
