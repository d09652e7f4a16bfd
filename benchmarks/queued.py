"""Times a dedup inline and on workers.

    python -m benchmarks.queued DATA_FOLDER [--items qqp_dev_items] [--repeat 1] [--only inline queued]

Starts its own PostgreSQL and Redis. Each run has a new database and cache, and new workers that have not
yet loaded a model. The time is that of the whole command `dupwatch dedup --wait`.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from dupwatch.worker.config.settings import Settings
from tests.support.driving import COMMAND, dupwatch
from tests.support.fleet import Fleet
from tests.support.published import published
from tests.support.servers import Postgres, Redis

ONE_THREAD = {"DUPWATCH_THREADS": "1"}
# Each set-up's workers, by their settings.
SETUPS: dict[str, list[dict[str, str]]] = {
    "inline": [],
    "queued": [{}],
    "one_worker": [ONE_THREAD],
    "two_workers": [ONE_THREAD, ONE_THREAD],
}
RATIOS = [("queued", "inline"), ("one_worker", "two_workers")]
SECONDS_TO_CONNECT = 3


def run(items: Path, workers: list[dict[str, str]], postgres: Postgres, redis: Redis) -> tuple[dict, dict]:
    """The timings, and what was published."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ |= {
            "DUPWATCH_DATABASE_URL": postgres.new_database(),
            "DUPWATCH_CACHE_FOLDER": folder,
            "DUPWATCH_BROKER_URL": "",
        }
        dupwatch("ingest", items, cwd=folder)
        fleet = Fleet(Settings(), Settings().open_store(), folder, program=[COMMAND])
        stack.callback(fleet.store.close)
        stack.callback(fleet.close)
        if workers:
            os.environ["DUPWATCH_BROKER_URL"] = redis.url
            for variables in workers:
                fleet.start("worker", env=variables)
            fleet.until(lambda: len(fleet.alive()) == len(workers))
            time.sleep(SECONDS_TO_CONNECT)
        started = time.monotonic()
        dupwatch("dedup", "--wait", cwd=folder)
        seconds = time.monotonic() - started
        in_steps: Counter[str] = Counter()
        for row in fleet.steps(fleet.jobs("dedup")[0].id):
            in_steps[row.kind] += (row.finished_at - row.started_at).total_seconds()
        by_kind = {kind: round(total, 2) for kind, total in in_steps.items()}
        return {"seconds": round(seconds, 2), "seconds_in_steps": by_kind}, published(fleet.store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", default="qqp_dev_items")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=SETUPS, default=list(SETUPS))
    options = parser.parse_args()
    items = min(options.data.absolute().glob(f"{options.items}.*"))
    runs: dict[str, list[dict]] = {name: [] for name in options.only}
    results = []
    with ExitStack() as stack:
        stack.callback((postgres := Postgres()).remove)
        stack.callback((redis := Redis()).stop)
        for name in options.only * options.repeat:
            timing, result = run(items, SETUPS[name], postgres, redis)
            print(name, timing, file=sys.stderr)
            runs[name].append(timing)
            results.append(result)
    median = {name: statistics.median(each["seconds"] for each in timings) for name, timings in runs.items()}
    report = {
        "median_seconds": median,
        "ratios": {f"{a} / {b}": round(median[a] / median[b], 2) for a, b in RATIOS if {a, b} <= set(median)},
        "same_result": all(result == results[0] for result in results),
        "runs": runs,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
