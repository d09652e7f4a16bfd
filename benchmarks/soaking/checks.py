"""What must hold, however the jobs were disturbed. Each check gives what it finds wrong."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from benchmarks.soaking.users import OUTAGE, Users, pair_of
from dupwatch.db.records import Job
from dupwatch.scheduler.health import problems
from tests.support.driving import Driver
from tests.support.published import published


def stored(users: Users) -> Iterator[str]:
    """The items and labels are those of the users' own record."""
    own = "WHERE collection_id = (SELECT id FROM collections WHERE name = :name)"
    name = users.driver.collection
    items = Counter(map(tuple, users.driver.sql(f"SELECT external_id, title FROM items {own}", name=name)))
    if items != (wanted := Counter(users.items.items())):
        yield f"items lost: {list(wanted - items)}; not wanted: {list(items - wanted)}"
    rows = users.driver.sql(f"SELECT left_text, right_text, is_duplicate FROM labels {own}", name=name)
    labels = {pair_of(one, other): same for one, other, same in rows}
    if len(labels) != len(rows):
        yield "a pair has two labels"
    for pair in labels.keys() | users.labels.keys():
        if labels.get(pair) not in (allowed := users.labels.get(pair, {None})):
            yield f"the label of {set(pair)} is {labels.get(pair)}, not {allowed}"
        users.labels[pair] = {labels.get(pair)}


def as_undisturbed(driver: Driver) -> Iterator[str]:
    """The views are what a run from scratch gives in this process, which has a cache of its own."""
    disturbed = published(driver.store, driver.collection)
    driver.dedup(full=True)
    fresh = published(driver.store, driver.collection)
    for view in "flagged", "clusters":
        if differing := set(disturbed[view]) ^ set(fresh[view]):
            yield f"{view} differ from a full run: {sorted((*row, row in fresh[view]) for row in differing)}"


def reported(driver: Driver, failed: Job) -> Iterator[str]:
    with driver.store.read() as conn:
        if failed.id not in {problem.job_id for problem in problems(conn, driver.settings)}:
            yield f"status does not show that job {failed.id} failed: {failed.error}"


def unannounced(ended: list[Job], events: list[dict[str, Any]]) -> list[int]:
    heard = {(event["job_id"], event["state"], event["finished_at"]) for event in events}
    return [
        job.id for job in ended if job.finished_at and (job.id, job.state, job.finished_at.isoformat()) not in heard
    ]


@contextmanager
def reading(driver: Driver, wrong: list[str]) -> Iterator[None]:
    """An analyst who keeps querying never sees an item twice, or half a cluster."""
    stop = threading.Event()

    def read() -> None:
        while not stop.wait(0.25):
            with suppress(*OUTAGE):
                state = published(driver.store, driver.collection)
                flagged = {row[0]: row[1] for row in state["flagged"]}
                sizes = {canonical: size + 1 for canonical, size in Counter(flagged.values()).items()}
                if len(flagged) != len(state["flagged"]) or flagged.keys() & sizes or sizes != dict(state["clusters"]):
                    wrong.append("a reader saw flags and clusters that do not agree")

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    yield
    stop.set()
    thread.join()
