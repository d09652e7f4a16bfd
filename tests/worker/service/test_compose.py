"""docker-compose.yml, as Compose itself reads it. No container runs: its commands run as local processes."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from dupwatch.worker.config.settings import Settings
from tests.support.driving import EXAMPLE, ROOT
from tests.support.fleet import Fleet
from tests.support.published import published
from tests.support.servers import free_port, program

SECRETS = {name: secrets.token_hex(16) for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "DUPWATCH_SERVER__TOKEN")}
PLUGIN_FOLDERS = ("/usr/libexec/docker/cli-plugins", "/usr/lib/docker/cli-plugins")


def compose_config(variables):
    compose = program("docker-compose", *PLUGIN_FOLDERS)
    command = [compose, "-f", ROOT / "docker-compose.yml", "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = compose_config(SECRETS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = compose_config({name: value for name, value in SECRETS.items() if name != missing})

    assert done.returncode != 0
    assert missing in done.stderr


def test_ports_are_on_loopback_and_workers_can_scale(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert not services["worker"].keys() & {"ports", "container_name", "hostname"}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]


def test_the_image_gets_every_file_that_it_copies_and_is_not_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    copied = {name for line in re.findall(r"^COPY (.+) \S+$", dockerfile, re.M) for name in line.split()}

    assert copied == set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.M))
    assert [name for name in copied if not (ROOT / name).exists()] == []
    assert re.findall(r"^USER (.+)$", dockerfile, re.M) == ["dupwatch"]


def test_the_listed_commands_make_a_working_service(services, postgres, postgres_url, tmp_path):
    redis_port, web_port = str(free_port()), str(free_port())
    local = {
        "postgresql://dupwatch@postgres:5432/dupwatch": postgres_url,
        "@redis:6379": f"@127.0.0.1:{redis_port}",
        "127.0.0.1:8000": f"127.0.0.1:{web_port}",
    }
    words = {"5432": str(postgres.port), "6379": redis_port, "8000": web_port, "0.0.0.0": "127.0.0.1"}
    path = os.pathsep.join([str(Path(sys.executable).parent), str(postgres.programs), os.environ["PATH"]])

    def here(text):
        for address, replacement in local.items():
            text = text.replace(address, replacement)
        return words.get(text, text)

    def environment(name):
        own = {key: here(value) for key, value in services[name]["environment"].items()}
        return own | {"PATH": path, "DUPWATCH_CACHE_FOLDER": str(tmp_path / "cache")}

    def start(name, *more):
        return fleet.start(*map(here, services[name]["command"]), *more, env=environment(name))

    def is_healthy(name):
        command = list(map(here, services[name]["healthcheck"]["test"][1:]))
        return subprocess.run(command, env=os.environ | environment(name), capture_output=True).returncode == 0

    (tmp_path / "dupwatch.toml").write_text('[collections.default.inbox]\nfolder = "inbox"\nsettle_seconds = 0.1\n')
    (tmp_path / "inbox").mkdir()
    shutil.copy(EXAMPLE, tmp_path / "inbox")
    fleet = Fleet(None, None, tmp_path, program=[])
    try:
        assert is_healthy("postgres")
        assert start("migrate").wait(120) == 0
        assert not any(map(is_healthy, ("redis", "worker", "serve")))
        fleet.store = Settings(database_url=postgres_url).open_store()
        start("redis", "--bind", "127.0.0.1", "--port", redis_port)
        running = [start(name) for name in ("scheduler", "worker", "serve")]

        fleet.until(lambda: fleet.jobs("dedup"), "the inbox's file to be ingested")
        assert fleet.ended(fleet.jobs("dedup")[0].id).state == "done"
        assert published(fleet.store)["flagged"]
        for name in ("redis", "scheduler", "worker", "serve"):
            fleet.until(lambda name=name: is_healthy(name), f"{name} to be healthy")
        assert httpx.get(f"http://127.0.0.1:{web_port}/metrics", trust_env=False).status_code == 401
        for process in running:
            process.terminate()
        assert [process.wait(120) for process in running[:2]] == [0, 0]
        assert not [secret for secret in SECRETS.values() if secret in fleet.output()]
    finally:
        fleet.close()
        print(fleet.output())
