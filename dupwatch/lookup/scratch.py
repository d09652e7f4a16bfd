"""A store that lasts for one call, so that work which stores nothing takes the same path as the rest."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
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
        (path := Path(folder, "scratch.db")).write_bytes(_empty_store())
        settings = on_its_own(settings, sqlite_url(path))
        with closing(settings.open_store()) as store:
            yield settings, store


@cache
def _empty_store() -> bytes:
    """The migrations would be a tenth of every small call."""
    with tempfile.TemporaryDirectory(prefix="dupwatch-") as folder:
        Store(sqlite_url(path := Path(folder, "empty.db"))).close()
        return path.read_bytes()
