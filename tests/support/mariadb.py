"""A real MariaDB server on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pymysql

from tests.support.servers import free_port, program, wait_until


class MariaDB:
    def __init__(self):
        server = program("mariadbd", "/usr/sbin")
        self.folder = Path(tempfile.mkdtemp(prefix="dupwatch-mariadb-"))
        self.port = free_port()
        (self.folder / "data").mkdir()
        # With no grant tables it needs no installing, and starts in a second.
        options = [f"--datadir={self.folder}/data", f"--socket={self.folder}/socket", f"--port={self.port}"]
        options += ["--bind-address=127.0.0.1", "--skip-grant-tables", "--innodb-log-file-size=8M"]
        options += ["--character-set-server=utf8mb4", *(["--user=root"] if os.geteuid() == 0 else [])]
        self.process = subprocess.Popen([server, "--no-defaults", *options], stderr=subprocess.DEVNULL)
        wait_until(self._answers, what="MariaDB")

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="dupwatch", autocommit=True)

    def _answers(self):
        assert self.process.poll() is None, "MariaDB has stopped"
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as conn:
            conn.cursor().execute(f"CREATE DATABASE {name}")
        return f"mariadb://dupwatch@127.0.0.1:{self.port}/{name}"

    def remove(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
