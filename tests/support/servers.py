"""Real PostgreSQL and Redis servers on free loopback ports."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


def program(name, *folders):
    """The path of an installed program. Without it the test skips, except in CI."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def bound_by_permissions():
    """What goes before a command so that it cannot write to a read-only folder, even as root."""
    return [program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


class Postgres:
    def __init__(self, parent=None):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = Path(program("initdb", *debian)).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="dupwatch-postgres-", dir=parent))
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-A", "trust", "-U", "dupwatch", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()

    def _run(self, name, *arguments):
        command = [self.programs / name, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off -c max_wal_size=96MB"
        self._run("pg_ctl", "-o", options, "-l", self.folder / "log", "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "immediate", "-w", "stop")

    def revive(self):
        """It shuts down if it cannot write its log."""
        ready = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "dupwatch"]
        if subprocess.run(ready).returncode:
            with suppress(subprocess.CalledProcessError):
                self.stop()
            self.start()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        server = f"postgresql://dupwatch@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as conn:
            conn.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"


class PgBouncer:
    """In transaction mode. With few sessions, which it takes in turn, every client meets them all."""

    def __init__(self, postgres, sessions=2):
        self.postgres, self.port = postgres, free_port()
        users, config = (postgres.folder / f"pgbouncer-{self.port}.{kind}" for kind in ("users", "ini"))
        users.write_text('"dupwatch" ""\n')
        config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {users}\n"
            f"pool_mode = transaction\ndefault_pool_size = {sessions}\nserver_round_robin = 1\n"
        )
        self.process = subprocess.Popen([program("pgbouncer", "/usr/sbin"), "-q", config], user=postgres.user)
        wait_until(lambda: listens(self.port), what="PgBouncer")

    def url_for(self, direct):
        return direct.replace(f":{self.postgres.port}/", f":{self.port}/")

    def stop(self):
        self.process.kill()
        self.process.wait()


class Redis:
    def __init__(self, tls=None):
        """`tls` is a certificate and its key."""
        self.tls = tls
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        if self.tls:
            command += ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
            command += ["--tls-cert-file", self.tls[0], "--tls-key-file", self.tls[1]]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        wait_until(lambda: listens(self.port), what="Redis")

    def stop(self):
        self.process.kill()
        self.process.wait()
