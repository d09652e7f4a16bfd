import pytest

from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import FIRST_STEP, STEPS
from tests.support.fleet import Fleet
from tests.support.rigged import TOY_JOBS, TOY_STEPS


@pytest.fixture
def toy_jobs(monkeypatch):
    for table, additions in (STEPS, TOY_STEPS), (FIRST_STEP, TOY_JOBS):
        for name, value in additions.items():
            monkeypatch.setitem(table, name, value)


@pytest.fixture
def fleet(toy_jobs, postgres_url, redis_server, tmp_path, monkeypatch):
    variables = {
        "DATABASE_URL": postgres_url,
        "BROKER_URL": redis_server.url,
        "CACHE_FOLDER": tmp_path / "cache",
        "LEASE_SECONDS": 2,
        "RETRY_SECONDS": 0.1,
        "THREADS": 1,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"DUPWATCH_{name}", str(value))
    settings = Settings()
    fleet = Fleet(settings, settings.open_store(), tmp_path)
    yield fleet
    fleet.close()
    fleet.store.close()
    print(fleet.output()[-20_000:])
