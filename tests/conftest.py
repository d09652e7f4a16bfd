import os

import pytest

from dupwatch.worker.config.settings import Settings
from tests.support.driving import Driver
from tests.support.servers import Postgres, Redis
from tests.support.webhooks import receiver

pytest_plugins = ["tests.support.queues", "tests.support.reading"]


@pytest.fixture(autouse=True)
def clean_environment(tmp_path, monkeypatch):
    """Each test starts in an empty folder, untouched by the developer's own settings."""
    for name in list(os.environ):
        if name.startswith("DUPWATCH_") and name not in ("DUPWATCH_ENCODER_FOLDER", "DUPWATCH_JUDGE_FOLDER"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture
def redis_server():
    server = Redis()
    yield server
    server.stop()


@pytest.fixture
def webhook():
    with receiver() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'dupwatch.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def without_judge(clean_environment, monkeypatch):
    """For tests that are not about it. It takes most of their time."""
    monkeypatch.setenv("DUPWATCH_JUDGE", "false")


@pytest.fixture
def settings(database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("DUPWATCH_DATABASE_URL", database_url)
    monkeypatch.setenv("DUPWATCH_CACHE_FOLDER", str(tmp_path / "cache"))
    monkeypatch.setenv("DUPWATCH_RETRY_SECONDS", "0")
    return Settings()


@pytest.fixture
def store(settings):
    store = settings.open_store()
    yield store
    store.close()


@pytest.fixture
def driver(store, settings):
    return Driver(store, settings)
