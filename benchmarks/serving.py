"""Times `check` and the pages of a server, idle and during a full dedup.

    python -m benchmarks.serving [--collection default] [--seconds 30] [--idle-only] [--verdicts 200]

It uses the store that the settings name, which must be loaded and have had a run. The dedup is a real
`dupwatch dedup --full`, and requests go on until a while after it has published. They are sent one at a time.
`--verdicts` gives that many random answers at the end, which stay in the store.
"""

import argparse
import random
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable

import httpx
import numpy as np

from dupwatch.db.queries import items
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import print_table
from tests.support.driving import COMMAND
from tests.support.serving import serving
from tests.support.visiting import forms

CHECKS_PER_ROUND = 10
PAUSE_SECONDS = 0.05
SAMPLE = 2_000


def measure(client: httpx.Client, collection: str, texts: list[str], goes_on: Callable[[], bool]) -> dict:
    milliseconds, chance = defaultdict(list), random.Random(0)

    def timed(name: str, path: str, body: dict | None = None, **query: str | int) -> str:
        time.sleep(PAUSE_SECONDS)
        started = time.perf_counter()
        method = "POST" if body else "GET"
        response = client.request(method, path, json=body, params={"collection": collection, **query})
        milliseconds[name].append(1000 * (time.perf_counter() - started))
        return response.raise_for_status().text

    while goes_on():
        for text in chance.choices(texts, k=CHECKS_PER_ROUND):
            timed("check", "/api/check", {"text": f"please, {text}", "collection": collection})
        timed("overview", "/")
        timed("models", "/models")
        timed("metrics", "/metrics")
        if question := dict(forms(timed("review", "/review"))).get("/review"):
            client.post("/review/skip", params={"collection": collection}, data=question)
        largest = re.findall(r'href="(/clusters/\d+)', timed("clusters", "/clusters"))
        if largest:
            timed("one of the largest clusters", chance.choice(largest))
        timed("clusters, a late page", "/clusters", page=chance.randint(1, 5_000))
        timed("cluster search", "/clusters", q=" ".join(chance.choice(texts).split()[:3])[:100])
    return milliseconds


def give_verdicts(client: httpx.Client, collection: str, count: int) -> dict:
    milliseconds, chance, where = [], random.Random(0), {"collection": collection}
    for _ in range(count):
        question = dict(forms(client.get("/review", params=where).text))["/review"]
        answer = chance.choice(["same", "different"])
        started = time.perf_counter()
        response = client.post("/review", params=where, data=question | {"answer": answer})
        milliseconds.append(1000 * (time.perf_counter() - started))
        assert response.is_redirect, response.text
    return {"a verdict": milliseconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--collection", default="default")
    parser.add_argument("--seconds", type=float, default=30, help="idle, and again after the dedup")
    parser.add_argument("--idle-only", action="store_true")
    parser.add_argument("--verdicts", type=int, default=0)
    arguments = parser.parse_args()
    name = arguments.collection
    settings, store = open_install()
    with store.read() as conn:
        collection_id = existing_collection(conn, name).id
        size, texts = items.count(conn, collection_id), items.sample_texts(conn, collection_id, SAMPLE)

    def for_a_while() -> Callable[[], bool]:
        end = time.monotonic() + arguments.seconds
        return lambda: time.monotonic() < end

    token = settings.server.token
    headers = {"authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    started = time.monotonic()
    with (
        serving("--collection", name, seconds=900) as address,
        httpx.Client(base_url=address, headers=headers, timeout=120, trust_env=False) as client,
    ):
        print(f"{size:,} items in {store.engine.name}; ready in {time.monotonic() - started:.1f} s")
        phases = {"idle": measure(client, name, texts, for_a_while())}
        if not arguments.idle_only:
            command = [str(COMMAND), "dedup", "--full", "--wait", "--collection", name]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as dedup:
                phases["during a dedup"] = measure(client, name, texts, lambda: dedup.poll() is None)
            assert dedup.returncode == 0, "the dedup failed"
            phases["just after it"] = measure(client, name, texts, for_a_while())
        if arguments.verdicts:
            phases["at the end"] = give_verdicts(client, name, arguments.verdicts)

    rows = [
        [phase, request, len(times), *(f"{value:.1f}" for value in np.percentile(times, [50, 95, 100]))]
        for phase, timings in phases.items()
        for request, times in timings.items()
    ]
    print_table(["when", "request", "count", "median ms", "p95 ms", "slowest ms"], rows)


if __name__ == "__main__":
    main()
