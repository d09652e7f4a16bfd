"""What workers and schedulers do over and over, each in a thread so that none holds up another."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from dupwatch.db.ledger import presence
from dupwatch.db.store import Store
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.service.waking import wake
from dupwatch.worker.service.webhook import announce

STARTING_SECONDS = 30


def await_store(settings: Settings) -> Store:
    """A service may start while its database restarts. A wrong address still ends it, so that someone sees."""
    deadline = time.monotonic() + STARTING_SECONDS
    while time.monotonic() < deadline:
        try:
            return settings.open_store()
        except sa.exc.OperationalError as error:
            log.warning("starting: the database cannot be reached", extra={"error": error.orig})
            time.sleep(1)
    return settings.open_store()


@contextmanager
def surviving(what: str) -> Iterator[None]:
    """Log a failure and go on: the next tick tries again."""
    try:
        yield
    except sa.exc.OperationalError as error:
        log.warning(f"{what}: the database cannot be reached", extra={"error": error.orig})
    except Exception:
        log.exception(f"{what} failed")


def keep_doing(what: str, chore: Callable[[], object], seconds: float, delay: float = 0) -> None:
    time.sleep(delay)
    while True:
        with surviving(what):
            chore()
        time.sleep(seconds)


def repeat(what: str, chore: Callable[[], object], seconds: float, delay: float = 0) -> None:
    threading.Thread(target=keep_doing, args=(what, chore, seconds, delay), name=what, daemon=True).start()


@contextmanager
def on_duty(settings: Settings, store: Store, name: str, role: str, queues: list[str]) -> Iterator[None]:
    """Show as alive, replace lost wake-ups, and call the webhook."""
    leaving = threading.Event()

    def check_in() -> None:
        reaches_broker = wake(settings, store) is None
        with store.write() as conn:
            if not leaving.is_set():
                presence.renew(conn, name, role, queues, reaches_broker, settings.lease_seconds)

    repeat("checking in", check_in, settings.tick_seconds)
    repeat("calling the webhook", lambda: announce(settings, store), settings.tick_seconds)
    try:
        yield
    finally:
        leaving.set()
        with surviving("checking out"), store.write() as conn:
            presence.remove(conn, name)
