"""Faults. Each strikes while the pool process `pid` is held in a step, and calls `go_on` to end the hold."""

import os
import random
import signal
from contextlib import suppress
from dataclasses import dataclass, field

import psycopg
import redis

from tests.support.fleet import Fleet
from tests.support.servers import Postgres, Redis


@dataclass
class Faults:
    fleet: Fleet
    postgres: Postgres
    redis: Redis
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def kill_pool_process(self, pid, go_on):
        os.kill(pid, signal.SIGKILL)
        go_on()

    def kill_worker(self, pid, go_on):
        worker = self._worker_of(pid)
        os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
        go_on()
        self.fleet.start(*worker.args[len(self.fleet.program) :])

    def terminate_worker(self, pid, go_on):
        worker = self._worker_of(pid)
        worker.terminate()
        assert worker.wait(120) == 0
        go_on()
        self.fleet.start(*worker.args[len(self.fleet.program) :])

    def freeze_worker(self, pid, go_on):
        """Until another worker has done its step."""
        worker = self._worker_of(pid)
        os.killpg(worker.pid, signal.SIGSTOP)
        go_on()
        self.fleet.until(lambda: not self._has_step(worker), "another worker to take over")
        os.killpg(worker.pid, signal.SIGCONT)

    def wipe_redis(self, pid, go_on):
        with redis.Redis.from_url(self.redis.url) as client:
            client.flushall()
        go_on()

    def restart_redis(self, pid, go_on):
        self.redis.stop()
        go_on()
        self.redis.start()

    def restart_postgres(self, pid, go_on):
        self.postgres.stop()
        try:
            go_on()
        finally:
            self.postgres.start()

    def cut_connections(self, pid, go_on):
        with psycopg.connect(self.fleet.settings.database_url.get_secret_value()) as conn:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            conn.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        go_on()

    def damage_cache(self, pid, go_on):
        """In turn, a copy gets a wrong byte, is cut short, becomes another's copy, or is lost."""
        copies = sorted(path for path in self.fleet.settings.cache_folder.glob("segments/*/*"))
        self.chance.shuffle(copies)
        for place, path in enumerate(copies):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                content = file.read()
                file.seek(spot := self.chance.randrange(len(content) or 1))
                match place % 4:
                    case 0:
                        file.write(bytes(byte ^ 0xFF for byte in content[spot : spot + 1]))
                    case 1:
                        file.truncate()
                    case 2:
                        path.write_bytes(copies[-1].read_bytes())
                    case 3:
                        path.unlink()
        go_on()

    def _worker_of(self, pid):
        return next(process for process in self.fleet.processes if process.pid == os.getpgid(pid))

    def _has_step(self, worker):
        rows = [row for job in self.fleet.jobs(states=["running"]) for row in self.fleet.steps(job.id)]
        return any(row.state == "running" and row.worker.endswith(f":{worker.pid}") for row in rows)
