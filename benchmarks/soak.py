"""Strikes every phase of every job with random faults, and checks that nothing is lost or doubled.

    python -m benchmarks.soak [--faults 100] [--seed 0] [--lease 1.5]

Starts its own PostgreSQL, Redis and two workers. Each round takes a new collection through a night,
a retrain and another night. A reader must see exactly the states of an undisturbed inline run, in order.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from dupwatch.db.states import UNFINISHED
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import STEPS
from dupwatch.worker.service.waking import wake
from tests.support.driving import Driver
from tests.support.faults import Faults
from tests.support.fleet import Fleet
from tests.support.published import polling_reader, published, two_nights
from tests.support.servers import Postgres, Redis
from tests.support.tickets import label, ticket_labels

FAULTS = [name for name in vars(Faults) if not name.startswith("_")]
PHASES = list(STEPS)
MOMENTS = ("before its commit", "inside its transaction", "just after")
SETTINGS = {"RETRY_SECONDS": 0, "MAX_ATTEMPTS": 10, "SHARD_SIZE": 40, "THREADS": 1}
COUNTS = ("added", "updated", "unchanged", "deleted", "rejected")

type Errand = Callable[[], int]


class Soak:
    def __init__(self, faults: Faults, budget: int, seed: int) -> None:
        self.faults, self.fleet, self.budget = faults, faults.fleet, budget
        self.chance = random.Random(seed)
        self.struck: list[tuple[str, str, str]] = []

    def round(self, collection: str) -> dict:
        """Half of the errands also have every message sent twice."""
        driver = Driver(self.fleet.store, self.fleet.settings, collection)
        with polling_reader(self.fleet.store, collection) as seen:
            for errand in errands(driver):
                if self.chance.random() < 0.5:
                    self.fleet.hold("send-twice")
                self._disturb(errand)
                self.fleet.let_go("send-twice")
                self.fleet.until(lambda: seen[-1] == published(self.fleet.store, collection))
        return outcome(self.fleet, collection, seen)

    def _disturb(self, errand: Errand) -> None:
        holds = {}
        for phase in PHASES:
            moment = self.chance.choice(MOMENTS)
            holds[f"{phase}.inside" if moment == MOMENTS[1] else phase] = phase, moment
        for name in holds:
            self.fleet.let_go(name)
            self.fleet.hold(name)
        errand()
        wake(self.fleet.settings, self.fleet.store)
        while (reached := self.fleet.until(lambda: self._reached(holds) or self._is_idle())) is not True:
            name, pid = reached
            self._strike(name, pid, *holds.pop(name))
        for name in holds:
            self.fleet.let_go(name)

    def _reached(self, holds: dict) -> tuple[str, int] | None:
        return next(((name, pid) for name in holds for pid in self.fleet.holders(name)), None)

    def _is_idle(self) -> bool:
        return not any(job.state in UNFINISHED for job in self.fleet.jobs())

    def _strike(self, name: str, pid: int, phase: str, moment: str) -> None:
        if len(self.struck) == self.budget:
            self.fleet.let_go(name)
            return
        if moment == MOMENTS[2]:
            self.fleet.let_go(name)
            time.sleep(self.chance.uniform(0, 0.1))
        fault = self.chance.choice(FAULTS)
        self.struck.append((fault, phase, moment))
        print(f"{len(self.struck):3} {fault} in {phase}, {moment}", file=sys.stderr)
        getattr(self.faults, fault)(pid, lambda: self.fleet.let_go(name))


def errands(driver: Driver) -> list[Errand]:
    """Each queues a job that is followed by a dedup."""
    first, second = two_nights()

    def retrain() -> int:
        label(driver, ticket_labels())
        return driver.submit("retrain", then_dedup=True)

    return [partial(driver.stage, first, then_dedup=True), retrain, partial(driver.stage, second, then_dedup=True)]


def outcome(fleet: Fleet, collection: str, states: list) -> dict:
    versions = Driver(fleet.store, fleet.settings, collection).view("model_versions")
    own = [job for job in fleet.jobs() if job.collection == collection]
    return {
        "states": states,
        "models": sorted((row.version, row.kind, row.active, row.threshold) for row in versions),
        "jobs": [(job.kind, job.state) for job in own],
        "ingests": [[job.result[name] for name in COUNTS] for job in own if job.kind == "ingest" and job.result],
    }


def undisturbed(fleet: Fleet) -> dict:
    driver = Driver(fleet.store, fleet.settings, "undisturbed")
    states = [published(fleet.store, "undisturbed")]
    for errand in errands(driver):
        driver.finish(errand())
        driver.finish(fleet.jobs("dedup")[-1].id)
        states.append(published(fleet.store, "undisturbed"))
    return outcome(fleet, "undisturbed", states)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease", type=float, default=1.5, help="seconds; raise it on a busy machine")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="dupwatch-soak-"))
    print(f"The workers' logs are in {folder}", file=sys.stderr)
    started = time.monotonic()
    with ExitStack() as stack:
        stack.callback((postgres := Postgres()).remove)
        stack.callback((redis := Redis()).stop)
        places = {"DATABASE_URL": postgres.new_database(), "BROKER_URL": redis.url, "CACHE_FOLDER": folder}
        os.environ |= {f"DUPWATCH_{name}": str(value) for name, value in (SETTINGS | places).items()}
        os.environ["DUPWATCH_LEASE_SECONDS"] = str(options.lease)
        os.chdir(folder)
        stack.callback((fleet := Fleet(Settings(), Settings().open_store(), folder)).close)
        expected = undisturbed(fleet)
        fleet.start("worker"), fleet.start("worker")
        soak = Soak(Faults(fleet, postgres, redis), options.faults, options.seed)
        rounds: list[Any] = []
        while len(soak.struck) < options.faults:
            rounds.append(soak.round(f"round {len(rounds) + 1}"))
    wrong = {number: each for number, each in enumerate(rounds, 1) if each != expected}
    (folder / "outcomes.json").write_text(json.dumps({"expected": expected, "wrong": wrong}))
    faults, phases, moments = map(Counter, zip(*soak.struck, strict=True))
    report = {
        "faults": len(soak.struck),
        "by_fault": faults,
        "by_phase": {phase: phases[phase] for phase in PHASES},
        "by_moment": moments,
        "rounds": len(rounds),
        "wrong_rounds": list(wrong),
        "seconds": round(time.monotonic() - started),
    }
    print(json.dumps(report, indent=2))
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
