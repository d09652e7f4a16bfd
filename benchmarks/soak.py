"""Strikes every step of every job with random faults, and checks that nothing is lost, doubled or unreported.

    python -m benchmarks.soak [--faults 1000] [--seed 0] [--lease 1.5]

Run it as root on Linux: it mounts a small disk of its own. It starts PostgreSQL, Redis, two workers and a
webhook. Each night a collection gets a snapshot and a dedup, while a reviewer answers and items are deleted.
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
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.soaking import checks, disk
from benchmarks.soaking.users import OUTAGE, Users
from dupwatch.db.states import UNFINISHED, JobState
from dupwatch.install import existing_collection
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import STEPS
from dupwatch.worker.engine.submit import retry
from dupwatch.worker.items.dropping import drop_collection
from dupwatch.worker.service.waking import wake
from tests.support.driving import Driver
from tests.support.fleet import Fleet
from tests.support.servers import Postgres, Redis
from tests.support.webhooks import receiver

# How often each is drawn. Those that cost a new process are the rarer ones.
FAULTS = {
    "fill_disk": 4,
    "damage_cache": 4,
    "cut_connections": 4,
    "wipe_redis": 3,
    "restart_postgres": 3,
    "kill_pool_process": 3,
    "restart_redis": 2,
    "kill_worker": 1,
    "terminate_worker": 1,
    "freeze_worker": 1,
}
LASTING = ("fill_disk", "freeze_worker")  # Other steps must go on meanwhile.
HOLDS = [f"{kind}{place}" for kind in STEPS for place in ("", ".inside")]
# Faults can use up a step's attempts. A job that fails for any other cause is a finding.
CAUSES = ("the database says", "each time its process died", "No space left on device")
SHARE_STRUCK = 0.6
NIGHTS_OF_A_COLLECTION = 6
SETTINGS = {"RETRY_SECONDS": 0, "SHARD_SIZE": 40, "THREADS": 1, "JUDGE": False, "SERVER__RETRAIN_AFTER": 0}


class Soak:
    def __init__(self, faults: disk.DiskFaults, webhook: Any, budget: int, own_cache: Path) -> None:
        self.faults, self.fleet, self.chance = faults, faults.fleet, faults.chance
        self.webhook, self.budget = webhook, budget
        self.settings = self.fleet.settings.model_copy(update={"cache_folder": own_cache, "lease_seconds": 30})
        self.struck: list[tuple[str, str, str]] = []
        self.done: Counter[str] = Counter()
        self.wrong: list[str] = []

    def collection(self, name: str) -> None:
        users = Users(Driver(self.fleet.store, self.settings, name), self.chance.getrandbits(32))
        with checks.reading(users.driver, self.wrong):
            for night in range(NIGHTS_OF_A_COLLECTION):
                with users.at_work():
                    if night == 2:
                        self._disturb(users, users.send_broken_snapshot, is_refused=True)
                    self._disturb(users, users.send_snapshot)
                    if night % 2:
                        self._disturb(users, users.retrain)
                # What was done during the last run is left for the next.
                self._disturb(users, lambda: users.driver.submit("dedup"))
                self._note(f"{name}, night {night}", *checks.stored(users), *self._compared(users.driver))
                self.done["nights"] += 1
                if len(self.struck) >= self.budget:
                    break
        self.done += users.done
        with self.fleet.store.read() as conn:
            collection = existing_collection(conn, name)
        self._await_webhook()
        drop_collection(self.fleet.store, self.fleet.settings, collection)

    def _compared(self, driver: Driver) -> list[str]:
        """The workers, whose cache is damaged, must take none of its steps."""
        self.fleet.hold("claim-nothing")
        found = list(checks.as_undisturbed(driver))
        self.fleet.let_go("claim-nothing")
        return found

    def _disturb(self, users: Users, errand: Callable[[], int], is_refused: bool = False) -> None:
        """Sees the job and its followers through. One that fails must be reported, and is then retried."""
        if self.chance.random() < 0.5:
            self.fleet.hold("send-twice")
        with users.turn:
            first = errand()
        self._see_through()
        while failed := [job for job in self.fleet.jobs(states=[JobState.FAILED]) if job.id >= first]:
            self._note(f"job {failed[0].id}", *checks.reported(users.driver, failed[0]))
            self._await_webhook()
            self.done["failed jobs"] += 1
            if not any(cause in (failed[0].error or "") for cause in CAUSES):
                break
            with self.fleet.store.write() as conn:
                retry(conn, failed[0].id)
            self._see_through()
        if [job.refused for job in failed] != [True] * is_refused:
            self._note(f"job {first}", f"failed: {failed[0].error}" if failed else "a broken snapshot was loaded")
        self.fleet.let_go("send-twice")
        self._await_webhook()

    def _await_webhook(self) -> None:
        ended = self.fleet.jobs()
        self.fleet.until(lambda: not checks.unannounced(ended, self.webhook.events), "the webhook to hear of each job")

    def _see_through(self) -> None:
        self._arm()
        wake(self.fleet.settings, self.fleet.store)
        while (reached := self.fleet.until(self._reached, "a step or the job's end")) is not True:
            if len(self.struck) < self.budget and self.chance.random() < SHARE_STRUCK:
                self._strike(*reached)
                self._arm()
            else:
                self.fleet.let_pass(*reached)
        self._disarm()

    def _reached(self) -> tuple[str, int] | bool:
        assert sum(worker.poll() is None for worker in self.fleet.processes) == 2, "a worker has ended by itself"
        marked = {mark.name.rpartition("@")[0] for mark in (self.fleet.folder / "hold").glob("*.*@*")}
        for name in sorted(marked):
            for pid in self.fleet.holders(name):
                return name, pid
        with suppress(*OUTAGE):
            return not self.fleet.jobs(states=UNFINISHED)
        return False

    def _strike(self, hold: str, pid: int) -> None:
        step = hold.removesuffix(".inside")
        moment = "before its commit" if step == hold else self.chance.choice(["inside its transaction", "just after"])
        (fault,) = self.chance.choices(list(FAULTS), list(FAULTS.values()))
        go_on = self._disarm if fault in LASTING else partial(self.fleet.let_pass, hold, pid)
        if moment == "just after":
            go_on()
            time.sleep(self.chance.uniform(0, 0.05))
        print(f"{len(self.struck) + 1:4} {fault} in {step}, {moment}", file=sys.stderr)
        with suppress(ProcessLookupError):  # An earlier fault has ended it.
            getattr(self.faults, fault)(pid, go_on)
            self.struck.append((fault, step, moment))

    def _arm(self) -> None:
        for name in HOLDS:
            self.fleet.hold(name)

    def _disarm(self) -> None:
        for path in (self.fleet.folder / "hold").glob("*.*"):
            path.unlink(missing_ok=True)

    def _note(self, where: str, *findings: str) -> None:
        for finding in findings:
            self.wrong.append(f"{where}: {finding}")
            print(f"WRONG {self.wrong[-1]}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease", type=float, default=1.5, help="seconds; raise it on a busy machine")
    options = parser.parse_args()
    disk.enter_own_mounts()
    folder = Path(tempfile.mkdtemp(prefix="dupwatch-soak-"))
    folder.chmod(0o755)  # PostgreSQL runs as another user.
    print(f"The workers' logs are in {folder}", file=sys.stderr)
    os.chdir(folder)
    small = disk.mount(folder / "disk")
    started = time.monotonic()
    with ExitStack() as stack:
        stack.callback((postgres := Postgres(small)).remove)
        stack.callback((redis := Redis()).stop)
        webhook = stack.enter_context(receiver())
        places = {"DATABASE_URL": postgres.new_database(), "BROKER_URL": redis.url, "WEBHOOK_URL": webhook.url}
        variables = SETTINGS | places | {"CACHE_FOLDER": small / "cache", "LEASE_SECONDS": options.lease}
        os.environ |= {f"DUPWATCH_{name}": str(value) for name, value in variables.items()} | {"TMPDIR": str(small)}
        stack.callback((fleet := Fleet(Settings(), Settings().open_store(), folder)).close)
        fleet.start("worker"), fleet.start("worker")
        faults = disk.DiskFaults(fleet, postgres, redis, random.Random(options.seed), disk=small)
        soak = Soak(faults, webhook, options.faults, folder / "cache")
        while len(soak.struck) < options.faults:
            soak.collection(f"collection {soak.done['nights']}")
    by_fault, by_step, by_moment = map(Counter, zip(*soak.struck, strict=True))
    report = {
        "faults": len(soak.struck),
        "by_fault": by_fault,
        "by_step": {kind: by_step[kind] for kind in STEPS},
        "by_moment": by_moment,
        "done": soak.done,
        "disk_full_errors": fleet.output().count("No space left on device"),
        "wrong": soak.wrong,
        "seconds": round(time.monotonic() - started),
    }
    print(json.dumps(report, indent=2))
    sys.exit(bool(soak.wrong))


if __name__ == "__main__":
    main()
