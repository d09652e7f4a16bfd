"""A store that lasts for one call, so that work which stores nothing takes the same path as the rest."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from pydantic import SecretStr

from dupwatch.db.store import Store
from dupwatch.worker.config.settings import Settings


def on_its_own(settings: Settings, url: str) -> Settings:
    """For another store than the configured one, whose workers and webhook know nothing of it."""
    return settings.model_copy(update={"database_url": SecretStr(url), "broker_url": None, "webhook_url": None})


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path.expanduser().absolute())).render_as_string()


@contextmanager
def scratch_store(settings: Settings) -> Iterator[tuple[Settings, Store]]:
    with tempfile.TemporaryDirectory(prefix="dupwatch-") as folder:
        settings = on_its_own(settings, sqlite_url(Path(folder, "scratch.db")))
        with closing(settings.open_store()) as store:
            yield settings, store
