"""Times every feature through each interface, on small and large input, on both databases.

    python -m benchmarks.interfaces DATA_FOLDER [--sizes 300 30000]

It starts its own PostgreSQL and Redis, and prints a Markdown table of milliseconds. Items are a random sample
of pool_items. Commands are timed once, from a cold process; queries and requests are medians.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir
from pathlib import Path

import httpx
import pandas as pd
import sqlalchemy as sa

import dupwatch
from benchmarks.install import COLUMNS, Install
from dupwatch.worker.config.settings import Settings
from tests.support.driving import COMMAND
from tests.support.fleet import Fleet
from tests.support.servers import Postgres, Redis
from tests.support.serving import serving

REPEATS = 20
QUESTION = "How can I learn to play the guitar?"
type Timings = Iterator[tuple[str, float]]


def milliseconds(action: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action(*arguments)
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def commands(install: Install, items: pd.DataFrame, new: pd.DataFrame, pairs: pd.DataFrame) -> Timings:
    for name, table in {"items": items, "new": new, "pairs": pairs}.items():
        table.to_csv(f"{name}.csv", index=False)
    calls = {
        "--help": ["--help"],
        "ingest": ["ingest", "items.csv"],
        "dedup, first": ["dedup"],
        "ingest, the same file": ["ingest", "items.csv"],
        "dedup, no change": ["dedup"],
        "run, 1% new": ["run", "new.csv"],
        "status": ["status"],
        "check": ["check", QUESTION],
        "score, a tenth as many pairs": ["score", "pairs.csv"],
        "match --top 5, the 1%": ["match", "new.csv", "--top", "5"],
        "export": ["export", "flags.csv"],
        "delete": ["delete", items.id.iloc[0]],
        "labels import, those pairs": ["labels", "import", "pairs.csv"],
        "evaluate": ["evaluate"],
    }
    for name, arguments in calls.items():
        yield name, milliseconds(install.run, *arguments)


def python(new: pd.DataFrame) -> Timings:
    """In a process that has loaded the networks."""
    with dupwatch.open(progress=False) as collection:
        collection.check(QUESTION)
        yield "check", milliseconds(collection.check, QUESTION, repeats=REPEATS)
        yield "flagged_duplicates", milliseconds(collection.flagged_duplicates)
        yield "match, the 1%", milliseconds(lambda: dupwatch.match(new, collection, top=5, progress=False))


def views(settings: Settings) -> Timings:
    store = settings.open_store()
    with store.read() as conn:
        sample = conn.execute(sa.text("SELECT item_id, cluster_id FROM flagged_duplicates LIMIT 1")).mappings().one()
        queries = {
            "a flag by item_id": "SELECT * FROM flagged_duplicates WHERE item_id = :item_id",
            "flags by cluster_id": "SELECT * FROM flagged_duplicates WHERE cluster_id = :cluster_id",
            "all flags": "SELECT * FROM flagged_duplicates",
            "the 10 largest clusters": "SELECT * FROM duplicate_clusters ORDER BY size DESC LIMIT 10",
        }
        for name, query in queries.items():
            yield (
                name,
                milliseconds(lambda text: conn.execute(text, dict(sample)).all(), sa.text(query), repeats=REPEATS),
            )
    store.close()


def requests() -> Timings:
    with (
        serving(log=Path("server.log").open("w")) as address,
        httpx.Client(base_url=address, trust_env=False) as client,
    ):

        def send(path: str, body: dict | None = None) -> None:
            client.request("POST" if body else "GET", path, json=body).raise_for_status()

        yield "check", milliseconds(send, "/api/check", {"text": QUESTION}, repeats=REPEATS)
        for page in "/", "/review", "/clusters", "/models":
            yield f"page {page}", milliseconds(send, page, repeats=REPEATS)
        yield (
            "add an item",
            milliseconds(send, "/api/items", {"items": [{"id": "new", "text": QUESTION}], "dedup": False}),
        )


def queue(install: Install, broker: str) -> Timings:
    os.environ["DUPWATCH_BROKER_URL"] = broker
    fleet = Fleet(Settings(), Settings().open_store(), install.folder, program=[COMMAND])
    try:
        fleet.start("worker")
        fleet.until(fleet.alive)
        for name, file in ("run", "items.csv"), ("run, 1% new", "new.csv"):
            yield name, milliseconds(install.run, "run", file, "--wait", "--collection", "queued")
        yield "dedup, no change", milliseconds(install.run, "dedup", "--wait", "--collection", "queued")
    finally:
        fleet.close()
        fleet.store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", nargs="+", type=int, default=[300, 30_000])
    options = parser.parse_args()
    pool = pd.read_parquet(options.data / "pool_items.parquet").sample(frac=1, random_state=1)
    labelled = pd.read_parquet(options.data / "qqp_train_pairs.parquet")[COLUMNS]
    table: dict[str, dict[str, float]] = defaultdict(dict)
    with ExitStack() as stack:
        postgres, redis = Postgres(), Redis()
        stack.callback(postgres.remove)
        stack.callback(redis.stop)
        for size in options.sizes:
            # One copy, so that even the smallest sample has a flag to look up.
            items = pd.concat([pool[: size - 1], pool[1:2].assign(id="copy")])
            for database in "SQLite", "PostgreSQL":
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                url = postgres.new_database() if database == "PostgreSQL" else f"sqlite:///{folder}/dupwatch.db"
                os.environ |= {"DUPWATCH_DATABASE_URL": url, "DUPWATCH_BROKER_URL": "", "DUPWATCH_CACHE_FOLDER": folder}
                install = Install(Path(folder))
                interfaces = {
                    "command": commands(install, items, pool[-size // 100 :], labelled[: size // 10]),
                    "Python": python(pool[-size // 100 :]),
                    "SQL": views(Settings()),
                    "HTTP": requests(),
                    "queue": queue(install, redis.url),
                }
                with chdir(folder):
                    for interface, timings in interfaces.items():
                        for feature, taken in timings:
                            table[f"{interface} | {feature}"][f"{database}, {size:,}"] = taken

    columns = list(next(iter(table.values())))
    print(f"| Interface | Feature | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}")
    for row, cells in table.items():
        print(f"| {row} | {' | '.join(f'{taken:,.{int(taken < 10)}f}' for taken in cells.values())} |")


if __name__ == "__main__":
    main()
