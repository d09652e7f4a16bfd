"""The installed `dupwatch serve`, on a free loopback port."""

import os
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.driving import COMMAND
from tests.support.servers import free_port, wait_until


@contextmanager
def serving(*arguments, log=None, seconds=120, port=None, **variables):
    """Gives the server's address."""
    port = port or free_port()
    command = [COMMAND, "serve", "--port", str(port), *arguments]
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log) as process:

        def answers():
            assert process.poll() is None, "the server has ended"
            try:
                return httpx.get(f"{address}/healthz", trust_env=False).status_code == 200
            except httpx.TransportError:
                return False

        try:
            wait_until(answers, seconds, "the server")
            yield address
        finally:
            process.terminate()
